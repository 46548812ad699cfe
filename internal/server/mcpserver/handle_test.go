package mcpserver_test

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// noSession drops the session's header, which the Go SDK sends back although protocol 2026-07-28 has none.
type noSession string

func (key noSession) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := bearer(key).RoundTrip(request)
	if err == nil {
		response.Header.Del("Mcp-Session-Id")
	}
	return response, err
}

func shellIn(handle any, command string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: "run_shell", Arguments: map[string]any{"command": command, "space": handle}}
}

func handleIn(t *testing.T, text string) string {
	t.Helper()
	found := regexp.MustCompile(`"space": "(.+)"`).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("no handle in %q", text)
	}
	return found[1]
}

func TestClientsWithoutSessionsAreKeptApartByHandles(t *testing.T) {
	server := resttest.Start(t)
	open := func(key string) host { return connectThrough(t, noSession(key), server.URL+"/mcp", sessionless, nil) }
	one, two, stranger := open(server.AdminKey), open(server.AdminKey), open(server.NewKey(t, "other"))
	first := one.says(shell("echo mine >a"), "began a new", false)
	second := two.says(shell("cat a"), "No such file", true)
	handle := handleIn(t, first)
	if again := handleIn(t, one.says(shellIn(handle, "cat a"), "mine", false)); again != handle {
		t.Errorf("the handle %s became %s", handle, again)
	}
	two.says(shellIn(handleIn(t, second), "cat a"), "No such file", true)
	two.says(shellIn(handle, "cat a"), "mine", false)

	stranger.says(shellIn(handle, "cat a"), "no space has the handle", true)
	one.says(shellIn("default", "true"), "no space has the handle", true)
	one.says(shellIn(7, "true"), "must be a string", true)
	got := send(t, server, "DELETE /mcp", "", "Mcp-Session-Id", handle)
	if got.status != http.StatusNoContent || server.Service.Stats().Spaces != 1 {
		t.Errorf("got %+v, and %d spaces", got, server.Service.Stats().Spaces)
	}
	one.says(shellIn(handle, "cat a"), "its files are gone", true)
}

func TestOnlyAClientThatNeedsAHandleIsOfferedOne(t *testing.T) {
	server := resttest.Start(t)
	_, given := askingSpace(t, server)
	key := server.AdminKey
	for _, c := range []struct {
		link          http.RoundTripper
		path, version string
		offered       bool
	}{
		{noSession(key), "/mcp", sessionless, true}, {noSession(key), "/mcp?client=n", sessionless, false},
		{noSession(key), given, sessionless, false},
		{bearer(key), "/mcp", sessionless, false}, {bearer(key), "/mcp", withSessions, false},
	} {
		list, err := connectThrough(t, c.link, server.URL+c.path, c.version, nil).ListTools(t.Context(), nil)
		must(t, err)
		text, err := json.Marshal(list.Tools)
		must(t, err)
		if n := strings.Count(string(text), `"space":{`); c.offered && n != len(list.Tools) || !c.offered && n != 0 {
			t.Errorf("%T at %s: %d of %d tools take a handle", c.link, c.path, n, len(list.Tools))
		}
	}
}

func TestClientsWithOneKeyAndNameShareASpace(t *testing.T) {
	server := resttest.Start(t)
	key, other := server.AdminKey, server.NewKey(t, "other")
	for _, c := range [][3]string{
		{"n", key, "began a new"}, {"n", key, "xx"}, {"m", key, "began a new"}, {"n", other, "began a new"},
	} {
		connectThrough(t, bearer(c[1]), server.URL+"/mcp?client="+c[0], sessionless, nil).
			says(shell("printf x >>a; cat a"), c[2], false)
	}
	got := send(t, server, "DELETE /mcp?client=n", "")
	if got.status != http.StatusNoContent || server.Service.Stats().Spaces != 2 {
		t.Errorf("got %+v, and %d spaces", got, server.Service.Stats().Spaces)
	}
}

func TestAnApprovalInAFirstCallFindsItsSpaceWithNoHandle(t *testing.T) {
	catalog, err := policy.NewCatalog(nil, protocol.PolicyOverrides{
		Shell: protocol.ShellPolicy{ApprovalRequired: []string{"rm"}},
	})
	must(t, err)
	server := resttest.Start(t, resttest.WithService(func(o *space.Options) { o.Rules.Policies = catalog }))
	h := connectThrough(t, noSession(server.AdminKey), server.URL+"/mcp",
		sessionless, answering(func(context.Context) string { return "accept" }))
	handle := handleIn(t, h.says(shell("rm -f b; echo mine >a"), "exit code 0", false))
	h.says(shellIn(handle, "cat a; rm a"), "mine", false)
}
