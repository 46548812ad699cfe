package module

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// install writes the modules and testdata to a directory.
func install(t *testing.T) string {
	t.Helper()
	all := []protocol.Capability{crm(t), odd(), {Name: "empty"}}
	for _, name := range []string{"class", "my-crm", "json", "then", "exports", "os", "typing", "call"} {
		all = append(all, protocol.Capability{Name: name, Tools: []protocol.Tool{{Name: "ping"}}})
	}
	var tools []string
	for _, tool := range odd().Tools {
		tools = append(tools, tool.Name)
	}
	dir, files := t.TempDir(), Files(all)
	files["odd.json"] = encode(map[string]any{
		"tools": tools, "arguments": oddNames, "parameters": identifiers(oddNames, pythonParameter),
	})
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	return dir
}

// serve plays the guest. It holds calls of "meet" until eight have come, which only calls side by side can do.
func serve(t *testing.T) (socket string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "module") // t.TempDir is too long for a socket on macOS
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	t.Cleanup(func() { listener.Close(); group.Wait(); os.RemoveAll(dir) })
	var arrived atomic.Int32
	met := make(chan struct{})
	answer := func(connection net.Conn) {
		defer connection.Close()
		line, _ := bufio.NewReader(connection).ReadBytes('\n')
		var call struct{ Tool string }
		if err := json.Unmarshal(line, &call); err != nil {
			t.Errorf("a call is no line of JSON: %v", err)
		}
		reply := fmt.Sprintf(`{"result":%s}`, line[:max(len(line)-1, 0)])
		switch call.Tool {
		case "hang-up":
			fmt.Fprint(connection, `{"result":1}`)
			return
		case "fail":
			reply = `{"error":{"code":"NOT_FOUND","message":"no such lead"}}`
		case "nothing":
			reply = "{}"
		case "meet":
			if arrived.Add(1) == 8 {
				close(met)
			}
			select {
			case <-met:
			case <-t.Context().Done():
			}
		}
		fmt.Fprintln(connection, reply)
	}
	group.Go(func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			group.Go(func() { answer(connection) })
		}
	})
	return listener.Addr().String()
}

func TestGeneratedCodeCallsEveryTool(t *testing.T) {
	t.Parallel()
	dir := install(t)
	for _, command := range [][]string{
		{"python3", "-S", "-W", "error", "calls.py"}, {"node", "calls.mjs"}, {"bun", "calls.mjs"},
	} {
		t.Run(command[0], func(t *testing.T) {
			if _, err := exec.LookPath(command[0]); err != nil {
				t.Skipf("needs %s on PATH", command[0])
			}
			run := exec.CommandContext(t.Context(), command[0], command[1:]...)
			run.Dir = dir
			run.Env = append(os.Environ(), "PYTHONPATH=python", "AGENT_SPACES_CAPABILITY_SOCKET="+serve(t))
			if output, err := run.CombinedOutput(); err != nil || string(output) != "done\n" {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

func TestTypeCheckersObjectToWrongCallsAlone(t *testing.T) {
	t.Parallel()
	tools := os.Getenv("SPACES_TEST_TOOLS")
	if tools == "" {
		t.Skip("needs SPACES_TEST_TOOLS, which make test-all provides")
	}
	dir := install(t)
	declarations, _ := filepath.Glob(dir + "/node_modules/@capabilities/*/index.d.*")
	for file, command := range map[string][]string{
		"typed.mts": append([]string{
			"node_modules/.bin/tsc", "--strict", "--noEmit", "--module", "nodenext", "--lib", "es2020",
		}, declarations...),
		"typed.py": {"venv/bin/mypy", "--strict", "--cache-dir", os.DevNull, "python/capabilities"},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			source, err := os.ReadFile(filepath.Join(dir, file))
			if err != nil {
				t.Fatal(err)
			}
			var want, got []string
			for i, line := range strings.Split(string(source), "\n") {
				if strings.HasSuffix(line, " wrong") {
					want = append(want, fmt.Sprint(file, ":", i+1))
				}
			}
			run := exec.CommandContext(t.Context(), filepath.Join(tools, command[0]), append(command[1:], file)...)
			run.Dir = dir
			output, _ := run.CombinedOutput()
			for _, match := range regexp.MustCompile(`(?m)^(\S+?)[:(](\d+)\S*: error`).
				FindAllStringSubmatch(string(output), -1) {
				got = append(got, match[1]+":"+match[2])
			}
			got = slices.Compact(got)
			if len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("want errors at %v, got:\n%.4000s", want, output)
			}
		})
	}
}
