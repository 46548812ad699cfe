package rest_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/vault"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	secretValue = "Zq7SecretValue"
	secretBody  = `{"value": "` + secretValue + `", "hosts": ["example.com"], "header": "Authorization: Bearer {}"}`
)

func TestASecretIsStoredListedAndDeletedByItsKeyAloneAndNeverShown(t *testing.T) {
	t.Parallel()
	u := start(t)
	stored := u.expect(200, "PUT /v1/secrets/github", secretBody, "Idempotency-Key", "first")
	secret := parse[protocol.Secret](u, stored.Data)
	if secret.Name != "github" || !slices.Equal(secret.Hosts, []string{"example.com"}) ||
		secret.Header != "Authorization: Bearer {}" {
		t.Errorf("got %s", stored.text)
	}
	u.expect(200, "PUT /v1/secrets/npm", secretBody)
	u.server.Restart(t)
	listed := u.expect(200, "GET /v1/secrets?limit=1", "")
	if string(listed.Data) != "["+string(stored.Data)+"]" || !listed.Meta.HasMore {
		t.Errorf("stored %s, listed %s", stored.text, listed.text)
	}
	for _, key := range []string{u.server.NewKey(t, "second"), u.server.AdminKey} {
		other := u.withKey(key)
		if seen := other.expect(200, "GET /v1/secrets", ""); string(seen.Data) != "[]" {
			t.Errorf("another key sees %s", seen.text)
		}
		other.refused(protocol.CodeNotFound, "github", "DELETE /v1/secrets/github", "")
	}
	database, _ := os.ReadFile(u.server.Dir.Path("spaces.db")) // there is none on PostgreSQL
	log, _ := os.ReadFile(u.server.Dir.Path("spaces.db-wal"))
	if bytes.Contains(slices.Concat(database, log, []byte(stored.text+u.server.Log())), []byte(secretValue)) {
		t.Error("the value is in an answer, the log or the database")
	}
	u.expect(200, "DELETE /v1/secrets/github", "")
	u.refused(protocol.CodeNotFound, "github", "DELETE /v1/secrets/github", "")
}

func TestReplicasShareTheAuthorityAndAChangeAtOneAppliesAtOnceAtTheOther(t *testing.T) {
	t.Parallel()
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, strings.ToUpper(r.Header.Get("X-Token"))) // or the value would be hidden
	}))
	defer host.Close()
	address := strings.Replace(host.Listener.Addr().String(), "127.0.0.1", "api.test", 1)
	a, b := startTwo(t, resttest.WithService(func(options *space.Options) {
		options.Rules.Network.Hosts = map[string]netip.Addr{"api.test": netip.MustParseAddr("127.0.0.1")}
	}))
	set := func(at user, value string) {
		at.expect(200, "PUT /v1/secrets/api", fmt.Sprintf(`{"value": %q, "hosts": [%q]}`, value, address))
	}
	// newSpace returns what runs a command in a space that the replica holds.
	newSpace := func(at user) func(command string) string {
		id := parse[protocol.Space](at, at.expect(201, "POST /v1/spaces", `{"secrets": {"TOKEN": "api"}}`).Data).ID
		return func(command string) string { return at.run("/v1/spaces/"+id, shell(command)).Events[0].Stdout }
	}
	set(a, "first-value")
	atA, atB := newSpace(a), newSpace(b)
	const authority = `cat "$` + wire.AuthorityVariable + `"`
	if trusted := atA(authority); !strings.Contains(trusted, "CERTIFICATE") || trusted != atB(authority) {
		t.Errorf("the replicas' spaces trust different authorities, or none: %.200q", trusted)
	}
	wantBothToGet := func(want string) {
		t.Helper()
		fetch := `curl -sS -H "X-Token: $TOKEN" http://` + address
		if got := []string{atA(fetch), atB(fetch)}; !strings.Contains(got[0], want) || !strings.Contains(got[1], want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	wantBothToGet("FIRST-VALUE")
	set(b, "second-value")
	wantBothToGet("SECOND-VALUE")
	a.expect(200, "DELETE /v1/secrets/api", "")
	wantBothToGet("network.enabled")
}

func TestABadSecretIsRefusedWithoutAnyPartOfItsValue(t *testing.T) {
	t.Parallel()
	u := start(t)
	withValue := func(value string) string { return `{"value": "` + value + `", "hosts": ["example.com"]}` }
	withHosts := func(hosts string) string { return `{"value": "Zq7", "hosts": [` + hosts + `]}` }
	withHeader := func(header string) string {
		return `{"value": "Zq7", "hosts": ["a.test"], "header": "` + header + `"}`
	}
	for body, says := range map[string]string{
		withValue(""):                               "value: is empty",
		withValue(`Zq7\n`):                          "value: holds a line break",
		withValue(`Zq7\r\nHost: other`):             "value: holds a line break",
		withValue(`Zq7\u0000`):                      "value: holds a control character",
		withValue(`Zq7\u007f`):                      "value: holds a control character",
		withValue("Zq7 "):                           "value: starts or ends with white space",
		withValue(strings.Repeat("Z", 16<<10+1)):    "value: is over the limit of 16 KiB",
		withValue(`Zq7\ud800`):                      "surrogate",
		withValue("Zq7\xff"):                        "invalid JSON at line 1",
		withValue(`a"Zq7`):                          "invalid JSON at line 1, column 14",
		withValue(`a\Zq7`):                          "invalid JSON at line 1",
		withValue(`a","Zq7":"b`):                    "unknown field",
		`Zq7`:                                       "invalid JSON at line 1, column 1",
		`"Zq7"`:                                     "must be an object",
		`{"value": ["Zq7"], "hosts": []}`:           "value: must be a string",
		`{"value": "Zq7"}`:                          "hosts: is required",
		withHosts(""):                               "hosts: must name 1 to 64",
		withHosts(`"a.test", "*"`):                  `hosts[1]: "*" matches every host`,
		withHosts(`"*:443"`):                        `"*:443" matches every host`,
		withHosts(`"*:*"`):                          `"*:*" matches every host`,
		withHosts(`"*.com"`):                        `"*.com" matches hosts that anyone can register`,
		withHosts(`"https://x:Zq7@github.com"`):     "hosts[0]: give the host alone",
		withHosts(strings.Repeat(`"a",`, 64) + `1`): "hosts",
		withHeader("Authorization: Bearer Zq7"):     "header: must be a name, a colon and text with one {}",
		withHeader("Bearer {}"):                     "header: must be a name",
		withHeader("X Token: {}"):                   "header: must be a name",
		withHeader("X-Token: {} {}"):                "header: must be a name",
		withHeader(`X-Token: {}\r\nHost: a`):        "header: holds a line break",
		withHeader("host: {}"):                      "cannot set host",
		withHeader("Transfer-Encoding: {}"):         "cannot set Transfer-Encoding",
		withHeader("Proxy-Authorization: {}"):       "cannot set Proxy-Authorization",
	} {
		refusal := u.refused(protocol.CodeValidation, says, "PUT /v1/secrets/github", body)
		if strings.Contains(fmt.Sprint(refusal.Error.Message, refusal.Error.Details), "Z") {
			t.Errorf("%.80s: the answer quotes the value: %.200s", body, refusal.text)
		}
	}
	for _, name := range []string{"env:TOKEN", "a%2Fb", "a=b", "-a", "%2E%2E", "%C3%A9", strings.Repeat("a", 65)} {
		u.refused(protocol.CodeValidation, "name: ", "PUT /v1/secrets/"+name, secretBody)
	}
	if listed := u.expect(200, "GET /v1/secrets", ""); string(listed.Data) != "[]" ||
		strings.Contains(u.server.Log(), "Zq7") {
		t.Errorf("stored %s, and logged:\n%s", listed.Data, u.server.Log())
	}
	u.expect(200, "PUT /v1/secrets/"+strings.Repeat("a", 64), withValue(strings.Repeat("Z", 16<<10)))
}

func TestAServerThatHasLostItsEncryptionKeySaysSoAndServesAllElse(t *testing.T) {
	t.Parallel()
	storetest.NeedsFile(t)
	u := start(t)
	u.expect(200, "PUT /v1/secrets/github", secretBody)
	if err := os.Remove(u.server.Dir.Path(vault.KeyFile)); err != nil {
		t.Fatal(err)
	}
	u.server.Restart(t)
	if !strings.Contains(u.server.Log(), "secrets.key in the data directory is missing") {
		t.Errorf("the start logged:\n%s", u.server.Log())
	}
	u.refused(protocol.CodeInternal, "secrets.key in the data directory is missing", "PUT /v1/secrets/npm", secretBody)
	if run := u.run(u.newSpace(), shell("echo served")); run.Events[0].Stdout != "served\n" {
		t.Errorf("got %+v", run)
	}
	u.expect(200, "GET /health/ready", "")
	u.expect(200, "DELETE /v1/secrets/github", "")
}
