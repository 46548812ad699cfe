package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startMCP returns a server that has answered initialize.
func (u *user) startMCP(flags ...string) *process {
	u.Helper()
	want := "agent-spaces"
	if slices.Contains(flags, "--capability") {
		want = "from capabilities import http"
	}
	p := u.start(append([]string{"mcp"}, flags...)...)
	p.request("initialize",
		`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}`, want)
	return p
}

// request checks that the next line on stdout is a result that holds want.
func (p *process) request(method, params, want string) {
	p.Helper()
	fmt.Fprintf(p.stdin, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`+"\n", method, params)
	var reply struct{ Result json.RawMessage }
	line := p.readLine()
	if err := json.Unmarshal([]byte(line), &reply); err != nil || !strings.Contains(string(reply.Result), want) {
		p.Fatalf("%s %s: got %s, want %q", method, params, line, want)
	}
}

func (p *process) callShell(command, want string) {
	p.Helper()
	p.request("tools/call", fmt.Sprintf(`{"name":"run_shell","arguments":{"command":%q}}`, command), want)
}

func TestTheOfficialTypeScriptClientWorksOverStdio(t *testing.T) {
	if os.Getenv("SPACES_TEST_TOOLS") == "" {
		t.Skip("needs SPACES_TEST_TOOLS, which make test-all provides")
	}
	u := newUser(t)
	u.write("ask.yaml", "shell: {approvalRequired: [rm]}")
	node := exec.CommandContext(t.Context(), "node", "../server/mcpserver/testdata/client.mjs",
		"stdio", u.program, "mcp", "--policy", filepath.Join(u.dir, "ask.yaml"))
	node.Env = u.env
	if output, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	u.wantNoOwners()
}

func TestMCPCopiesInAndOutAndLeavesNothingHoweverItEnds(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("in/a", "given")
		u.write("in/.env", "KEY=secret")
		for name, end := range map[string]func(*process) int{
			"eof": func(p *process) int { p.must(p.stdin.Close()); return p.wait() },
			"signals": func(p *process) int {
				go func() {
					for pace := time.Tick(time.Millisecond); p.cmd.Process.Signal(syscall.SIGTERM) == nil; {
						<-pace
					}
				}()
				return p.wait()
			},
		} {
			p := u.startMCP(place, "--copy", "in", "--out", name, "--capability", "http")
			p.callShell("cp in/a b; ls -A in", `"a\n[exit code 0]"`)
			p.request("tools/call", `{"name":"list_files"}`, "b (5 bytes)")
			if code := end(p); code != 0 {
				u.Errorf("%s: exit code %d: %s", name, code, &p.stderr)
			}
			u.wantFile(name+"/b", "given")
		}
	})
}

func TestMCPTellsTheModelWhatBecameOfItsSpace(t *testing.T) {
	u := newUser(t)
	u.run("mcp", "--space", "spc_1", "--memory", "1g").exits(2, "--memory").prints("")
	u.startMCP("--backend", "docker").callShell("true", "there is no space to run this in")

	u.serve()
	own := u.startMCP("--remote")
	u.run("ls", "-q").exits(0).prints("")
	own.callShell("touch a", "exit code 0")
	u.run("rm", u.run("ls", "-q").line()).exits(0)
	own.callShell("cat a", "The next call gets a new, empty space")
	own.callShell("cat a", "because the earlier one was lost")

	id := u.run("create").line()
	given := u.startMCP("--space", id)
	given.callShell("echo kept >a", "exit code 0")
	given.end(syscall.SIGINT)
	u.run("exec", "--space", id, "--", "cat", "a").exits(0).prints("kept\n")
}
