package mcpserver_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

const withSessions, sessionless = "2025-11-25", "2026-07-28"

var admin = space.Caller{KeyID: rest.AdminKeyID, Admin: true}

func eachVersion(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range []string{withSessions, sessionless} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

var must, eventually = expecttest.Must, expecttest.Eventually

// askingSpace returns the MCP path of a new space in which rm needs approval.
func askingSpace(t *testing.T, server *resttest.Server) (id, path string) {
	t.Helper()
	var options protocol.SpaceOptions
	options.PolicyOverrides.Shell.ApprovalRequired = []string{"rm"}
	created, err := server.Service.Create(t.Context(), admin, options)
	must(t, err)
	return created.ID(), "/v1/spaces/" + created.ID() + "/mcp"
}

type bearer string

func (key bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(request)
}

// A host is the Go SDK's client.
type host struct {
	*mcp.ClientSession
	t *testing.T
}

func connect(t *testing.T, server *resttest.Server, path, version string, options *mcp.ClientOptions) host {
	t.Helper()
	return connectThrough(t, bearer(server.AdminKey), server.URL+path, version, options)
}

func connectThrough(t *testing.T, link http.RoundTripper, url, version string, options *mcp.ClientOptions) host {
	t.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: link}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).
		Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != version {
		t.Fatalf("connected with %s, want %s", got, version)
	}
	return host{session, t}
}

func shell(command string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: "run_shell", Arguments: map[string]any{"command": command, "timeout": 300}}
}

// says makes a call, and checks that the result's text holds want.
func (h host) says(call *mcp.CallToolParams, want string, failed bool) (text string) {
	h.t.Helper()
	result, err := h.CallTool(h.t.Context(), call)
	must(h.t, err)
	for _, content := range result.Content {
		text += content.(*mcp.TextContent).Text + "\n"
	}
	if !strings.Contains(text, want) || result.IsError != failed {
		h.t.Fatalf("%v: got %q, failed %t; want %q, failed %t", call.Arguments, text, result.IsError, want, failed)
	}
	return text
}

var yes = map[string]any{"approve": true}

func answering(answer func(context.Context) string) *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(
		ctx context.Context, _ *mcp.ElicitRequest,
	) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: answer(ctx), Content: yes}, nil
	}}
}

type answer struct {
	status        int
	session, body string
}

// send makes a request as the admin. line is a method and a path, and headers are names and values in turn.
func send(t *testing.T, server *resttest.Server, line, body string, headers ...string) answer {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, strings.NewReader(body))
	must(t, err)
	headers = append([]string{
		"Authorization", "Bearer " + server.AdminKey, "Content-Type",
		"application/json", "Accept", "application/json, text/event-stream",
	}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return answer{response.StatusCode, response.Header.Get("Mcp-Session-Id"), string(text)}
}
