package sandboxtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// Mirror offers a capability whose tools answer with their arguments, until
// withdraw is called or the test ends. Its tool guarded needs approval.
func Mirror(t *testing.T, service *space.Service, by space.Caller, name string) (withdraw func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	ready, ended := make(chan struct{}), make(chan struct{})
	offer := protocol.CapabilityOffer{
		Name: name, Tools: []protocol.Tool{{Name: "reflect"}, {Name: "guarded", RequireApproval: true}},
	}
	var err error
	go func() {
		defer close(ended)
		err = service.Capabilities(by).Serve(ctx, offer, capability.Program{
			Ready: func(protocol.Capability) { close(ready) },
			Call: func(call protocol.ToolCall) {
				// Its caller may have left.
				_ = service.Capabilities(by).Answer(name, call.ID, protocol.ToolAnswer{Result: call.Arguments})
			},
			Cancel: func(string) {},
		})
	}()
	select {
	case <-ready:
	case <-ended:
		t.Fatal(err)
	}
	return func() {
		cancel()
		<-ended
	}
}

func (s *suite) capabilities(t *testing.T) {
	defer Mirror(t, s.service, caller, "mirror")()
	const call, answer = `cd /tmp && python3 -c 'from capabilities import mirror; ` +
		`print(mirror.call("reflect", {"n": 1}))'`, "{'n': 1}"
	const linked = "test -f /node_modules/@capabilities/mirror/package.json"
	granted := protocol.SpaceOptions{Capabilities: []string{"mirror"}, Env: map[string]string{"PYTHONPATH": "/own"}}

	s.test(t, "GrantsFollowASpaceAndNotItsSnapshots", granted, func(source subject) {
		source.expect(linked+" && ls -A /workspace /tmp | wc -w && echo ${PYTHONPATH%%:*} && "+call, "2\n/own\n"+answer)
		source.expectValue(cell(`from capabilities import mirror; mirror.call("reflect", {"n": 2})`), "{'n': 2}")
		asked := source.observe(shell(strings.Replace(call, "reflect", "guarded", 1)), space.Observer{
			Approve: func(context.Context, protocol.PendingApproval) protocol.Approval {
				return protocol.Approval{Decision: protocol.Approved}
			},
		})
		if asked.Stdout != answer+"\n" {
			source.Errorf("an approved call gave %+v", asked)
		}
		if !s.backend.Traits().NoSnapshots {
			s.newSpace(source.T, source.snapshot("granted")).expect(
				`test ! -e /node_modules && ls -A /dev/shm && echo "[$AGENT_SPACES_CAPABILITY_SOCKET]"`, "[]")
		}
		source.pause()
		source.expect(linked+" && "+call, answer)
	})

	// Both names lead to this server, and the policy allows only the first.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Seen", r.Header.Get("X-Sent"))
		fmt.Fprintf(w, "%s %s", r.Method, body)
	}))
	defer server.Close()
	port := server.URL[strings.LastIndex(server.URL, ":"):]
	fetching := protocol.SpaceOptions{Capabilities: []string{"http"}}
	fetching.PolicyOverrides.Network.AllowedDomains = []string{loopbackHosts[0] + port}
	fetching.PolicyOverrides.Filesystem.ReadOnly = new(true)
	s.test(t, "HTTPObeysThePolicyFromAReadOnlyWorkspace", fetching, func(s subject) {
		event := s.succeed(s.python("capability_http.py", loopbackHosts[0]+port, loopbackHosts[1]+port))
		want := "200 POST hi yes\nPOLICY_DENIED\nPOLICY_DENIED\nVALIDATION_ERROR\n"
		if event.Stdout != want || len(event.BlockedHosts) != 1 {
			s.Errorf("printed %q and was kept from %q, want %q and one host", event.Stdout, event.BlockedHosts, want)
		}
	})
}
