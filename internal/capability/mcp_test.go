package capability

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAServerIsListedWholeFollowedRestartedAndEnded(t *testing.T) {
	t.Setenv("AGENT_SPACES_API_KEY", "the server's own")
	server := playing(t, "sound")
	server.RequireApproval = []string{"wait", "wiat"}
	var log strings.Builder
	r := open(t, Options{
		Servers: config.MCPServers{"s": server}, ListTimeout: time.Minute,
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	list := func() *Listing { return r.Listings(t.Context(), "alice", []string{"s"})[0] }
	got := list()
	if len(got.Tools) != 8 || got.Error != "" || !got.Tools[7].RequireApproval || got.Tools[0].RequireApproval {
		t.Fatalf("got %+v", got.Capability)
	}
	if env := succeeds(t, r, "s.env"); !strings.Contains(env, "API_TOKEN=[hidden]") ||
		!strings.Contains(env, "PATH=") || strings.Contains(env, "AGENT_SPACES") {
		t.Errorf("the server's environment is %s", env)
	}
	if got := succeeds(t, r, "s.id"); got != largeID {
		t.Errorf("a large integer came as %s", got)
	}
	fails(t, r, "s.grown", protocol.CodeNotFound, "die, env, grow")
	succeeds(t, r, "s.grow")
	eventually(t, "the new tool is listed", func() bool { return len(list().Tools) == 9 })
	succeeds(t, r, "s.grown")

	first := succeeds(t, r, "s.pid")
	fails(t, r, "s.die", protocol.CodeUnavailable, "may have run")
	var second string
	eventually(t, "it is back", func() bool {
		second, _ = invoke(t.Context(), r, "s.pid", "")
		return second != ""
	})
	if deaths, _ := os.ReadFile(filepath.Join(server.Cwd, "died")); second == first || len(deaths) != 1 {
		t.Errorf("pids %s and %s, and the fatal call ran %d times", first, second, len(deaths))
	}
	r.Close()
	if pid, _ := strconv.Atoi(second); syscall.Kill(pid, 0) == nil {
		t.Error("the server outlived the registry")
	}
	if !strings.Contains(log.String(), "wiat") {
		t.Errorf("no warning of the stray name in %s", &log)
	}
}

func TestServersThatAreDownFailOnlyTheirOwnCalls(t *testing.T) {
	broken := playing(t, "broken")
	var log strings.Builder
	r := open(t,
		Options{ListTimeout: time.Millisecond,
			Logger: slog.New(slog.NewTextHandler(&log, nil)), Servers: config.MCPServers{
				"broken": broken, "mute": playing(t, "mute"),
				"sound": playing(t, "sound"), "missing": {Command: "no-such-program"},
				"unset": {Command: "true", Env: map[string]string{"A": "${NO_SUCH_VARIABLE}"}},
			}})
	got := r.Listings(t.Context(), "alice", []string{"mute", "http"})
	if !strings.Contains(got[0].Error, "starting") || len(got[1].Tools) == 0 {
		t.Errorf("got %+v and %+v", got[0].Capability, got[1].Capability)
	}
	fails(t, r, "missing.x", protocol.CodeUnavailable, "no-such-program")
	fails(t, r, "unset.x", protocol.CodeUnavailable, "${NO_SUCH_VARIABLE}")
	const calls = 30
	for range calls {
		fails(t, r, "broken.x", protocol.CodeUnavailable, "is down")
	}
	if starts, _ := os.ReadFile(filepath.Join(broken.Cwd, "started")); len(starts) < 2 || len(starts) > calls/2 {
		t.Errorf("%d calls made %d starts", calls, len(starts))
	}
	fails(t, r, "sound.huge", protocol.CodeTooLarge, "16 MiB")
	succeeds(t, r, "sound.pid")
	r.Close()
	if !strings.Contains(log.String(), "bad token [hidden]") || !strings.Contains(log.String(), "exit status 3") {
		t.Errorf("logged %s", &log)
	}
}

func TestVariablesAreFilledInAsHostsWriteThem(t *testing.T) {
	t.Setenv("SET", "a")
	server, err := expandVariables(config.MCPServer{
		Env: map[string]string{"X": "${SET} ${env:SET} ${SET:-b} ${NO_SUCH_VARIABLE:-c} $SET"},
	})
	if got := server.Env["X"]; err != nil || got != "a a a c $SET" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAServerOverHTTPGetsItsHeadersAndSurvivesARestart(t *testing.T) {
	var handler atomic.Pointer[mcp.StreamableHTTPHandler]
	restart := func() {
		server := testServer()
		handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	}
	restart()
	remote := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.Load().ServeHTTP(w, r) }))
	t.Cleanup(remote.Close)
	moved := httptest.NewServer(http.RedirectHandler(remote.URL, http.StatusTemporaryRedirect))
	t.Cleanup(moved.Close)
	t.Setenv("CRM_KEY", "hunter2hunter2")
	headers := map[string]string{"Authorization": "Bearer ${CRM_KEY}"}
	r := open(t, Options{
		Servers: config.MCPServers{
			"s": {URL: remote.URL, Headers: headers}, "moved": {URL: moved.URL + "/?key=in-the-url", Headers: headers},
		},
	})

	fails(t, r, "s.refuse", CodeToolError, "refused [hidden]")
	_, err := invoke(t.Context(), r, "moved.pid", "")
	refused(t, err, protocol.CodeUnavailable, "another host")
	if strings.Contains(err.Error(), "in-the-url") {
		t.Errorf("the URL shows in %v", err)
	}
	call, err := r.Prepare(t.Context(), "alice", "s", "wait", nil)
	must(t, err)
	call.timeout = time.Millisecond
	_, err = call.Invoke(t.Context(), Caller{})
	refused(t, err, CodeTimeout, "s.wait")

	restart()
	eventually(t, "calls work again", func() bool {
		_, err := invoke(t.Context(), r, "s.pid", "")
		return err == nil
	})
}
