package mcpserver_test

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`

func TestTheOfficialTypeScriptClientWorksOverHTTP(t *testing.T) {
	if os.Getenv("SPACES_TEST_TOOLS") == "" {
		t.Skip("needs SPACES_TEST_TOOLS, which make test-all provides")
	}
	server := resttest.Start(t)
	id, path := askingSpace(t, server)
	output, err := exec.CommandContext(t.Context(), "node", "testdata/client.mjs",
		"http", server.URL+path, server.AdminKey).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if left, err := server.Service.Get(t.Context(), admin, id); err != nil || left.DestroyedAt != nil {
		t.Errorf("the given space was not left: %+v, %v", left, err)
	}
}

func TestEachClientHasASpaceFromItsFirstCallUntilItLeaves(t *testing.T) {
	server := resttest.Start(t, resttest.WithService(func(o *space.Options) { o.Quotas.MaxSpaces = 2 }))
	eachVersion(t, func(t *testing.T, version string) {
		one := connect(t, server, "/mcp", version, nil)
		two := connect(t, server, "/mcp", version, nil)
		three := connect(t, server, "/mcp", version, nil)
		if n := server.Service.Stats().Spaces; n != 0 {
			t.Fatalf("%d spaces before any call", n)
		}
		one.says(shell("echo mine >a"), "exit code 0", false)
		one.says(shell("cat a"), "mine", false)
		two.says(shell("cat a"), "No such file", true)
		three.says(shell("true"), "--max-spaces", true)
		must(t, one.Close())
		three.says(shell("true"), "exit code 0", false)
	})
	if n := server.Service.Stats().Spaces; n != 0 {
		t.Errorf("%d spaces are left", n)
	}
}

func TestAnIdleClientLosesItsSpaceAndTheModelIsTold(t *testing.T) {
	server := resttest.Start(t, resttest.WithAPI(func(o *rest.Options) { o.MCPIdle = 30 * time.Millisecond }))
	eachVersion(t, func(t *testing.T, version string) {
		h := connect(t, server, "/mcp", version, nil)
		h.says(shell("touch a; sleep 0.2"), "exit code 0", false) // a call is not idleness
		eventually(t, "the space is destroyed", func() bool { return server.Service.Stats().Spaces == 0 })
		h.says(shell("cat a"), "new, empty space, because the earlier one was destroyed after going unused", true)
	})
}

func TestAGivenSpaceThatIsGoneIsNotReplaced(t *testing.T) {
	server := resttest.Start(t)
	id, path := askingSpace(t, server)
	h := connect(t, server, path, withSessions, nil)
	h.says(shell("true"), "exit code 0", false)
	_, err := server.Service.Destroy(t.Context(), admin, id)
	must(t, err)
	for range 2 {
		h.says(shell("true"), id+" was destroyed", true)
	}
}

func TestLeavingEndsACallInFlight(t *testing.T) {
	server := resttest.Start(t)
	h := connect(t, server, "/mcp", withSessions, nil)
	go h.CallTool(t.Context(), shell("sleep 300")) //nolint:errcheck // it is cut off
	eventually(t, "the command runs", func() bool { return server.Service.Stats().ActiveRuns == 1 })
	got := send(t, server, "DELETE /mcp", "", "Mcp-Session-Id", h.ID())
	stats := server.Service.Stats()
	if got.status != http.StatusNoContent || stats.Spaces != 0 || stats.ActiveRuns != 0 {
		t.Errorf("got %+v, and %+v", got, stats)
	}
}

func TestRequestsThatAreRefused(t *testing.T) {
	server := resttest.Start(t)
	_, given := askingSpace(t, server)
	session, other := send(t, server, "POST /mcp", initialize).session, "Bearer "+server.NewKey(t, "other")
	const ping = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
	for _, c := range []struct {
		status     int
		line, body string
		headers    []string
	}{
		{401, "POST /mcp", initialize, []string{"Authorization", ""}},
		{401, "GET /mcp", "", []string{"Authorization", ""}},
		{401, "POST /mcp", ping, []string{"Authorization", "Bearer wrong", "Mcp-Session-Id", session}},
		{404, "POST /mcp", ping, []string{"Authorization", other, "Mcp-Session-Id", session}},
		{404, "DELETE /mcp", "", []string{"Authorization", other, "Mcp-Session-Id", session}},
		{404, "POST " + given, ping, []string{"Mcp-Session-Id", session}},
		{404, "POST " + given, initialize, []string{"Authorization", other}},
		{403, "POST /mcp", initialize, []string{"Origin", "https://elsewhere.example"}},
		{403, "POST /mcp", initialize, []string{"Origin", "null"}},
		{405, "GET /mcp", "", []string{"Mcp-Session-Id", session}},
		{400, "POST /mcp?policy=restrictive", initialize, nil},
		{400, "POST /mcp", strings.Repeat("[", 1<<20), nil},
		{413, "POST /mcp", strings.Repeat(" ", protocol.MaxMessageBytes+1), nil},
		{200, "POST /mcp", ping, []string{"Mcp-Session-Id", session, "Origin", server.URL}},
	} {
		if got := send(t, server, c.line, c.body, c.headers...); got.status != c.status {
			t.Errorf("%s with %q: got %d %.300s, want %d", c.line, c.headers, got.status, got.body, c.status)
		}
	}
}

func TestSessionsThatWereAbandonedMakeRoomButOneWithASpaceStays(t *testing.T) {
	server := resttest.Start(t)
	h := connect(t, server, "/mcp", withSessions, nil)
	h.says(shell("touch a"), "exit code 0", false)
	first := send(t, server, "POST /mcp", initialize).session
	for range 256 {
		if got := send(t, server, "POST /mcp", initialize); !strings.Contains(got.body, "serverInfo") {
			t.Fatalf("got %+v", got)
		}
	}
	if got := send(t, server, "DELETE /mcp", "", "Mcp-Session-Id", first); got.status != http.StatusNotFound {
		t.Errorf("the oldest empty session is still there: %+v", got)
	}
	h.says(shell("cat a"), "exit code 0", false)
}

func TestWhatNeedsApprovalIsDeniedWithTheReason(t *testing.T) {
	server := resttest.Start(t)
	_, path := askingSpace(t, server)
	eachVersion(t, func(t *testing.T, version string) {
		mute := connect(t, server, path, version, nil)
		mute.says(shell("touch a"), "exit code 0", false)
		mute.says(shell("rm a"), "does not support elicitation", true)
		connect(t, server, path, version, answering(func(context.Context) string { return "cancel" })).
			says(shell("rm a"), "dismissed", true)
		mute.says(shell("cat a"), "exit code 0", false)
	})
}

func TestOnlyAnExplicitYesApproves(t *testing.T) {
	server := resttest.Start(t)
	_, path := askingSpace(t, server)
	eachVersion(t, func(t *testing.T, version string) {
		var reply mcp.ElicitResult
		h := connect(t, server, path, version, &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &reply, nil
			},
			// which would check the answer before it is sent.
			MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
		})
		answer := func(given mcp.ElicitResult, want string, failed bool) {
			t.Helper()
			call := shell("rm a")
			reply = given
			if version == sessionless {
				asked, err := h.CallTool(t.Context(), call)
				must(t, err)
				call.RequestState, call.InputResponses = asked.RequestState, mcp.InputResponseMap{"approval": &given}
			}
			h.says(call, want, failed)
		}
		h.says(shell("touch a"), "exit code 0", false)
		for _, content := range []map[string]any{
			nil, {}, {"approve": false}, {"approve": "false"}, {"approve": 1}, {"other": true},
		} {
			answer(mcp.ElicitResult{Action: "accept", Content: content}, "approve", true)
		}
		answer(mcp.ElicitResult{Action: "decline", Content: yes}, "said no", true)
		answer(mcp.ElicitResult{Action: "accept", Content: yes}, "exit code 0", false)
	})
}

func TestRevokingAKeyEndsItsSessionsWithTheirCallsAndSpaces(t *testing.T) {
	server := resttest.Start(t)
	other := connect(t, server, "/mcp", withSessions, nil)
	other.says(shell("touch a"), "exit code 0", false)
	eachVersion(t, func(t *testing.T, version string) {
		key := bearer(server.NewKey(t, version))
		connectThrough(t, key, server.URL+"/mcp", version, nil).says(shell("true"), "exit code 0", false)
		busy, ended := connectThrough(t, key, server.URL+"/mcp", version, nil), make(chan bool, 1)
		go func() {
			result, err := busy.CallTool(t.Context(), shell("sleep 300"))
			ended <- err != nil || result.IsError
		}()
		eventually(t, "the command runs", func() bool { return server.Service.Stats().ActiveRuns == 1 })
		_, err := server.Store.RevokeKey(t.Context(), version)
		must(t, err)
		eventually(t, "its call and its spaces are gone", func() bool {
			return len(ended) == 1 && server.Service.Stats().Spaces == 1
		})
		if !<-ended {
			t.Error("the call passed for a success")
		}
	})
	other.says(shell("cat a"), "exit code 0", false)
}

func TestAnAnswerCountsOnceAndForTheCallThatWasShown(t *testing.T) {
	server := resttest.Start(t)
	_, path := askingSpace(t, server)
	options := answering(nil)
	options.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
	h := connect(t, server, path, sessionless, options)
	asked, err := h.CallTool(t.Context(), shell("rm -f a; echo shown"))
	must(t, err)
	again := shell("rm -f b; echo swapped")
	again.RequestState = asked.RequestState
	again.InputResponses = mcp.InputResponseMap{"approval": &mcp.ElicitResult{Action: "accept", Content: yes}}
	h.says(again, "shown", false)
	h.says(again, "answered already", true)
}

func TestAnOpenQuestionDoesNotHoldUpAShutdown(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		stopping := make(chan struct{})
		server := resttest.Start(t, resttest.WithAPI(func(o *rest.Options) { o.Stopping = stopping }))
		_, path := askingSpace(t, server)
		connect(t, server, "/mcp", version, nil).says(shell("true"), "exit code 0", false)
		h := connect(t, server, path, version, answering(func(context.Context) string {
			close(stopping)
			if err := server.Service.Close(t.Context()); err != nil { // it waits for every run
				t.Error(err)
			}
			return "accept"
		}))
		h.says(shell("rm a"), "the server is shutting down", true)
		server.Restart(t)
		if n := server.Service.Stats().Spaces; n != 1 {
			t.Errorf("%d spaces after a restart, want the given one alone", n)
		}
	})
}
