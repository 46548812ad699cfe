package space_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A secretAPI is a service, and a server that tells whose token it got. The operator vouches for its names,
// so it needs no TLS.
type secretAPI struct {
	*fixture
	port int
}

func startSecretAPI(t *testing.T) secretAPI {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		owner, isValue := strings.CutPrefix(r.Header.Get("X-Token"), "token-of-")
		if !isValue {
			owner = "nobody"
		}
		fmt.Fprint(w, owner)
	}))
	t.Cleanup(server.Close)
	var options space.Options
	options.Secrets.Key = strings.Repeat("k", 32)
	options.Rules.Network.Hosts = map[string]netip.Addr{}
	for _, name := range []string{"api.test", "other.test", "banned.test"} {
		options.Rules.Network.Hosts[name] = netip.MustParseAddr("127.0.0.1")
	}
	var err error
	options.Rules.Policies, err = policy.NewCatalog(nil,
		protocol.PolicyOverrides{Network: protocol.NetworkPolicy{BlockedDomains: []string{"banned.test"}}})
	must(t, err)
	return secretAPI{start(t, options), server.Listener.Addr().(*net.TCPAddr).Port}
}

func (a secretAPI) put(caller space.Caller, value, header string, hosts ...string) {
	a.t.Helper()
	options := protocol.SecretOptions{Value: "token-of-" + value, Header: header}
	for _, host := range hosts {
		options.Hosts = append(options.Hosts, fmt.Sprint(host, ":", a.port))
	}
	must(a.t, errOf(a.Secrets().Put(a.t.Context(), caller, "api", options)))
}

// answers checks whose token a host gets from a space, or else the rule that blocks it.
func (a secretAPI) answers(sp space.Space, host, want string) {
	a.t.Helper()
	run, err := sp.Run(a.t.Context(), script(fmt.Sprintf(
		`curl -sS -x 127.0.0.1:61080 -H "X-Token: %s" http://%s:%d`, egress.Placeholder("api"), host, a.port)),
		space.Observer{})
	must(a.t, err)
	if got := run.Events[0].Stdout; !strings.Contains(got, want) {
		a.t.Errorf("%s answered %q, want %q", host, got+run.Events[0].Stderr, want)
	}
}

func withToken() protocol.SpaceOptions {
	return protocol.SpaceOptions{Secrets: map[string]string{"TOKEN": "api"}}
}

func TestOnlyAKeysOwnSecretCanBeGranted(t *testing.T) {
	a := startSecretAPI(t)
	a.put(alice, "alice", "", "api.test")
	for _, caller := range []space.Caller{bob, admin} {
		refused(t, errOf(a.Create(t.Context(), caller, withToken())), protocol.CodeValidation, `"api" not found`)
	}
	oneShot := protocol.OneShot{Message: script("true"), Space: new(withToken())}
	refused(t, errOf(a.RunOnce(t.Context(), bob, oneShot, space.Observer{})), protocol.CodeValidation, "space.secrets.TOKEN")
	both := withToken()
	both.Env = map[string]string{"TOKEN": "x"}
	refused(t, errOf(a.Create(t.Context(), alice, both)), protocol.CodeValidation, "secrets.TOKEN")

	// A placeholder is worth nothing in a space that was not granted its secret.
	var open protocol.SpaceOptions
	open.PolicyOverrides.Network.AllowedDomains = []string{"*:*"}
	a.answers(a.space(a.create(open)), "api.test", "nobody")
}

func TestASecretAllowsItsHostsUnlessAPolicyBlocksThem(t *testing.T) {
	a := startSecretAPI(t)
	a.put(alice, "alice", "", "api.test", "banned.test")
	sp := a.space(a.create(withToken()))
	a.answers(sp, "api.test", "alice")
	a.answers(sp, "other.test", "network.allowedDomains")
	a.answers(sp, "banned.test", "network.blockedDomains")
	for _, c := range []struct {
		network protocol.NetworkPolicy
		want    string
	}{
		{protocol.NetworkPolicy{AllowedDomains: []string{"other.test"}}, "alice"},
		{protocol.NetworkPolicy{BlockedDomains: []string{"api.test"}}, "network.blockedDomains"},
		{protocol.NetworkPolicy{BlockedDomains: []string{}, Enabled: new(false)}, "network.enabled"},
	} {
		update := protocol.SpaceUpdate{PolicyOverrides: protocol.PolicyOverrides{Network: c.network}}
		must(t, errOf(sp.Update(t.Context(), update)))
		a.answers(sp, "api.test", c.want)
	}
}

func TestReplacingOrDeletingASecretAppliesToALiveSpace(t *testing.T) {
	a := startSecretAPI(t)
	a.put(alice, "alice", "", "api.test")
	sp := a.space(a.create(withToken()))
	a.prints(sp.ID(), "echo $TOKEN", egress.Placeholder("api")+"\n")
	a.answers(sp, "api.test", "alice")

	a.put(alice, "later", "X-Token: {}", "other.test")
	a.answers(sp, "other.test", "later")
	a.answers(sp, "api.test", "network.allowedDomains")
	info := sp.Info()
	got := []any{info.Secrets, info.SecretHosts, info.SecretHeaders}
	if !reflect.DeepEqual(got, []any{
		withToken().Secrets, map[string][]string{"TOKEN": {fmt.Sprint("other.test:", a.port)}},
		map[string]string{"TOKEN": "X-Token"},
	}) {
		t.Errorf("the space is described with %v", got)
	}

	must(t, a.Secrets().Delete(t.Context(), alice, "api"))
	a.answers(sp, "other.test", "network.enabled")

	entries, _, err := a.Runs(alice).ListAudit(t.Context(), sp.ID(), protocol.AuditSecret, space.Query{})
	must(t, err)
	if len(entries) != 2 || entries[1].Secret != "api" || entries[1].Target != fmt.Sprint("api.test:", a.port) {
		t.Errorf("the audit log has %+v", entries)
	}
}

func TestSecretsOutlastARestartAndAForkByTheirKeyAlone(t *testing.T) {
	a := startSecretAPI(t)
	a.put(alice, "alice", "", "api.test")
	a.put(admin, "admin", "", "api.test")
	id := a.create(withToken())
	a.restart()
	a.answers(a.spaceAs(admin, id), "api.test", "alice")
	for caller, want := range map[space.Caller]string{alice: "alice", admin: "network.enabled"} {
		fork, err := a.spaceAs(caller, id).Fork(t.Context(), protocol.ForkOptions{})
		must(t, err)
		a.answers(fork, "api.test", want)
	}
}

func TestTheHTTPCapabilityUsesASpacesSecrets(t *testing.T) {
	a := startSecretAPI(t)
	a.put(alice, "alice", "", "api.test")
	options := withToken()
	options.Capabilities = []string{"http"}
	a.prints(a.create(options), fmt.Sprintf(`python3 -c 'import os; from capabilities import http
print(http.get(url="http://api.test:%d", headers={"X-Token": os.environ["TOKEN"]})["body"])'`, a.port), "alice\n")
}
