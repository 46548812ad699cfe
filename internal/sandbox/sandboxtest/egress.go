package sandboxtest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// loopbackHosts all lead to the test's loopback.
var loopbackHosts = []string{"one.test", "two.test", "forbidden.test"}

func allowing(domains ...string) protocol.SpaceOptions {
	return protocol.SpaceOptions{
		PolicyOverrides: protocol.PolicyOverrides{Network: protocol.NetworkPolicy{AllowedDomains: domains}},
	}
}

// client runs one of the checks in egress.py, and compares the hosts that its event lists as blocked.
func (s subject) client(arguments string, blocked ...string) {
	s.Helper()
	if event := s.succeed(s.python("egress.py", arguments)); !slices.Equal(event.BlockedHosts, blocked) {
		s.Errorf("%s: the blocked hosts are %q, want %q", arguments, event.BlockedHosts, blocked)
	}
}

func (s subject) setNetwork(network protocol.NetworkPolicy) {
	s.Helper()
	_, err := s.space().Update(s.Context(), protocol.SpaceUpdate{
		PolicyOverrides: protocol.PolicyOverrides{Network: network},
	})
	must(s, err)
}

func (s subject) expectAudited(outcome protocol.Outcome, action, target, rule string) {
	s.Helper()
	log, _, err := s.service.Runs(caller).ListAudit(s.Context(), s.id, protocol.AuditConnection, space.Query{})
	must(s, err)
	if !slices.ContainsFunc(log, func(entry protocol.AuditEntry) bool {
		return entry.Outcome == outcome && entry.Action == action && entry.Target == target && entry.Rule == rule
	}) {
		s.Errorf("the audit log lacks %s %s %s %s: %+v", outcome, action, target, rule, log)
	}
}

func (s *suite) egress(t *testing.T) {
	s.egressStreams(t)
	s.egressRules(t)

	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = http.NewResponseController(w).Flush() // so that the answer is chunked
		fmt.Fprintf(w, "%s %s %s", r.Host, r.RequestURI, body)
	}))
	defer web.Close()
	port := strconv.Itoa(web.Listener.Addr().(*net.TCPAddr).Port)
	s.test(t, "EachRequestToTheProxyIsJudgedByItself", allowing("one.test:"+port, "two.test:"+port), func(s subject) {
		s.client("kept_alive "+port, "forbidden.test:"+port)
		s.expectAudited(protocol.OutcomeAllowed, "connect", "two.test:"+port, "")
		s.client("bad_requests")
	})
}

func (s *suite) egressStreams(t *testing.T) {
	port := serveTCP(t, echoAtEnd)
	s.test(t, "AClientThatHalfClosesGetsItsAnswer", allowing("one.test:"+port), func(s subject) {
		s.client("half_close direct " + port)
		s.client("half_close tunnel " + port)
		s.expectAudited(protocol.OutcomeAllowed, "connect", "one.test:"+port, "")
	})

	heard := make(chan string, 1)
	port = serveTCP(t, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "greeting")
		_ = conn.CloseWrite()
		all, _ := io.ReadAll(conn)
		heard <- string(all)
	})
	s.test(t, "AServerThatHalfClosesStillHears", allowing("one.test:"+port), func(s subject) {
		s.client("answer_after_end " + port)
		if got := <-heard; got != "farewell" {
			s.Errorf("the server heard %q", got)
		}
	})

	port = serveTCP(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	s.test(t, "AResetDoesNotPassForAnEnd", allowing("one.test:"+port), func(s subject) { s.client("reset " + port) })

	ended := make(chan struct{})
	port = serveTCP(t, func(conn *net.TCPConn) {
		defer close(ended)
		for err := error(nil); err == nil; {
			_, err = conn.Write(make([]byte, 4096))
		}
	})
	s.test(t, "AClientThatLeavesEndsItsDownload", allowing("one.test:"+port), func(s subject) {
		s.expect("head -c 100000 </dev/tcp/one.test/"+port+" | wc -c", "100000")
		<-ended
	})

	port = serveTCP(t, echo)
	s.test(t, "ConnectionsAreGivenBack", allowing("one.test:"+port), func(s subject) { s.client("many " + port) })
}

func (s *suite) egressRules(t *testing.T) {
	port := serveTCP(t, echo)
	one, two := "one.test:"+port, "two.test:"+port

	s.test(t, "WithTheNetworkOffTheEventNamesTheHost", plain, func(s subject) {
		s.expect("echo $HTTPS_PROXY$http_proxy", "")
		s.client("unknown one.test", "one.test")
		s.expectAudited(protocol.OutcomeDenied, "lookup", "one.test", "network.enabled")
		event, err := s.space().Exec(s.Context(), space.Command{
			Argv: []string{"bash", "-c", ": </dev/tcp/two.test/80"},
		})
		if err != nil || event.Success || !slices.Equal(event.BlockedHosts, []string{"two.test"}) {
			s.Errorf("got %+v, %v", event, err)
		}
		s.client("localhost")
	})
	s.test(t, "OnlyAnAllowedNameIsEverResolved", allowing("unvouched.test", one), func(sub subject) {
		before := s.queries.Load()
		sub.client("unknown secret.example.test", "secret.example.test")
		sub.client("refused secret.example.test:443 403 network.allowedDomains", "secret.example.test")
		sub.client("refused forbidden.test:"+port+" 403 network.allowedDomains", "forbidden.test:"+port)
		sub.expectAudited(protocol.OutcomeDenied, "connect", "forbidden.test:"+port, "network.allowedDomains")
		if sent := s.queries.Load() - before; sent != 0 {
			sub.Errorf("%d DNS queries left for names that are not allowed", sent)
		}
		sub.client("refused unvouched.test:443 502 resolve")
		sub.expectAudited(protocol.OutcomeFailed, "connect", "unvouched.test:443", "")
		if s.queries.Load() == before {
			sub.Error("an allowed name was not resolved")
		}
	})
	s.test(t, "AChangeOfPolicyAppliesAtOnce", plain, func(s subject) {
		s.setNetwork(protocol.NetworkPolicy{AllowedDomains: []string{one, two}})
		for _, host := range []string{"one", "two"} {
			s.output(
				fmt.Sprintf(
					"exec 3<>/dev/tcp/%s.test/%s; echo hi >&3; read <&3; { cat <&3; touch %[1]s-cut; } &>/dev/null &",
					host, port))
		}
		s.setNetwork(protocol.NetworkPolicy{AllowedDomains: []string{two}})
		eventually(s, "the forbidden connection is cut", func() bool { return s.output("ls") != "" })
		s.client("unknown one.test", "one.test")
		s.expect("ls", "one-cut")
		s.expectAudited(protocol.OutcomeDenied, "disconnect", one, "network.allowedDomains")

		s.setNetwork(protocol.NetworkPolicy{Enabled: new(false)})
		eventually(s, "the other is cut", func() bool { return s.output("ls") == "one-cut\ntwo-cut\n" })
		s.client("bind_wildcard " + port)
	})
	other, wildcard := serveTCP(t, echo), "wildcard_held "
	if s.backend.Traits().OwnKernel {
		wildcard = "wildcard_shared " // there the guest can listen beside the workload
	}
	s.test(t, "AWorkloadsOwnServerIsNotTakenForTheHost", allowing(one, two, "two.test:"+other), func(s subject) {
		s.client(wildcard + port + " " + other)
	})
}
