package cli_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestACallIsApprovedAtATerminalAndEndsWithAKilledServer(t *testing.T) {
	tools := os.Getenv("SPACES_TEST_TOOLS")
	if tools == "" {
		t.Skip("needs SPACES_TEST_TOOLS, which make test-all provides")
	}
	u := newUser(t)
	u.write("mcp.yaml", fmt.Sprintf("mcpServers: {Demo: {command: node, args: [%q], requireApproval: [echo]}}",
		tools+"/node_modules/@modelcontextprotocol/server-everything/dist/index.js"))
	const call = `from capabilities import demo; print(demo.call("echo", {"message": "hi"}))`
	// The answer must reach the question, and the next line the command.
	u.atTerminal("y\ntyped\n", "exec", "--config", "mcp.yaml", "--capability",
		"demo", "--", "python3", "-c", call+"; print(input().upper())").
		exits(0, "demo.echo needs approval", "Echo: hi", "TYPED")
	u.run("exec", "--config", "mcp.yaml", "--capability", "dmeo", "true").exits(125, "demo, http")

	s := u.serve("--config", "mcp.yaml")
	id := u.run("create", "--capability", "Demo").line()
	waiting, err := s.client().Run(t.Context(), id, shell("python3 -c '"+call+"'"))
	u.must(err)
	s.end(syscall.SIGKILL)
	ended, err := u.serve().client().GetRun(t.Context(), id, waiting.ID)
	if err != nil || waiting.Status != protocol.RunAwaitingApproval || ended.Status != protocol.RunError {
		t.Errorf("got %+v, and then %+v, %v", waiting, ended, err)
	}
}
