package capability

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

// roleVariable makes the test program an MCP server.
const roleVariable = "CAPABILITY_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "":
		m.Run()
	case "sound":
		_ = testServer().Run(context.Background(), &mcp.StdioTransport{})
	case "mute":
		_, _ = io.Copy(io.Discard, os.Stdin)
	case "broken":
		note("started")
		fmt.Fprintln(os.Stderr, "bad token", os.Getenv("API_TOKEN"))
		os.Exit(3)
	}
}

// note adds a line to a file in the server's directory.
func note(name string) {
	if file, err := os.OpenFile(name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(file)
		file.Close()
	}
}

// testServer lists its tools two to a page.
func testServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, &mcp.ServerOptions{PageSize: 2})
	text := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	add := func(name string, run func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return run(ctx, request), nil
			})
	}
	plain := func(name string, run func() *mcp.CallToolResult) {
		add(name, func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return run() })
	}
	plain("pid", func() *mcp.CallToolResult { return &mcp.CallToolResult{StructuredContent: os.Getpid()} })
	plain("id", func() *mcp.CallToolResult {
		result := text(largeID)
		result.StructuredContent = json.RawMessage(largeID)
		return result
	})
	plain("env", func() *mcp.CallToolResult { return text(strings.Join(os.Environ(), " ")) })
	plain("huge", func() *mcp.CallToolResult { return text(strings.Repeat("x", MaxResultBytes)) })
	plain("die", func() *mcp.CallToolResult {
		note("died")
		os.Exit(7)
		return nil
	})
	plain("grow", func() *mcp.CallToolResult {
		plain("grown", func() *mcp.CallToolResult { return text("new") })
		return text("")
	})
	add("wait", func(ctx context.Context, _ *mcp.CallToolRequest) *mcp.CallToolResult {
		<-ctx.Done()
		return text("")
	})
	add("refuse", func(_ context.Context, request *mcp.CallToolRequest) *mcp.CallToolResult {
		result := text("refused " + request.Extra.Header.Get("Authorization"))
		result.IsError = true
		return result
	})
	return server
}

func playing(t *testing.T, role string) config.MCPServer {
	program, err := os.Executable()
	must(t, err)
	return config.MCPServer{
		Command: program, Cwd: t.TempDir(), Env: map[string]string{roleVariable: role, "API_TOKEN": "hunter2hunter2"},
	}
}

func open(t *testing.T, options Options) *Registry {
	r := NewRegistry(options)
	t.Cleanup(r.Close)
	return r
}

// invoke calls NAME.TOOL as the key alice.
func invoke(ctx context.Context, r *Registry, target, arguments string) (string, error) {
	name, tool, _ := strings.Cut(target, ".")
	call, err := r.Prepare(ctx, "alice", name, tool, json.RawMessage(arguments))
	if err != nil {
		return "", err
	}
	result, err := call.Invoke(ctx, Caller{SpaceID: "spc_1"})
	return string(result), err
}

func succeeds(t *testing.T, r *Registry, target string) string {
	t.Helper()
	result, err := invoke(t.Context(), r, target, "{}")
	must(t, err)
	return result
}

func fails(t *testing.T, r *Registry, target string, code protocol.Code, mention string) {
	t.Helper()
	_, err := invoke(t.Context(), r, target, "{}")
	refused(t, err, code, mention)
}

func refused(t *testing.T, err error, code protocol.Code, mention string) {
	t.Helper()
	failure, ok := errors.AsType[*protocol.Error](err)
	if !ok || failure.Code != code || !strings.Contains(failure.Message, mention) {
		t.Errorf("got %#v, want %s that mentions %q", err, code, mention)
	}
}

var must, eventually = expecttest.Must, expecttest.Eventually

const largeID = `{"id":1234567890123456789}`
