package rest_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// byHand sends a request that need not be whole, and returns the status of its answer.
func (u user) byHand(line, rest string) int {
	u.Helper()
	connection, err := net.Dial("tcp", strings.TrimPrefix(u.server.URL, "http://"))
	if err != nil {
		u.Fatal(err)
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(20 * time.Second))
	fmt.Fprintf(connection, "%s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\n%s", line, u.key, rest)
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		u.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func oneSpaceAtMost() resttest.Option {
	return resttest.WithService(func(options *space.Options) { options.Quotas.MaxSpaces = 1 })
}

func TestASpaceFromCreationToDestruction(t *testing.T) {
	u := start(t)
	created := parse[protocol.Space](u, u.expect(201, "POST /v1/spaces",
		"\ufeff"+`{"name":"a","metadata":{"team":"x","old":1}}`,
		"Content-Type", "application/x-www-form-urlencoded").Data)
	path := "/v1/spaces/" + created.ID
	if created.Status != protocol.SpaceReady || created.CreatedAt.Location() != time.UTC {
		t.Errorf("got %+v", created)
	}
	u.expect(201, "POST /v1/spaces", `{"ttlSeconds":0}`)
	u.expect(200, "PATCH "+path, `{"name":"b","metadata":{"old":null}}`)
	u.expect(200, "POST "+path+"/extend", `{"duration":60}`)
	listed := parse[[]protocol.Space](u, u.expect(200, "GET /v1/spaces?metadata.team=x&status=ready", "").Data)
	if len(listed) != 1 || listed[0].Name != "b" || len(listed[0].Metadata) != 1 ||
		listed[0].ExpiresAt.Sub(*created.ExpiresAt) != time.Minute {
		t.Errorf("got %+v", listed)
	}
	first, again := u.expect(200, "DELETE "+path, ""), u.expect(200, "DELETE "+path, "")
	gone := parse[protocol.Space](u, first.Data)
	if gone.Status != protocol.SpaceDestroyed || string(first.Data) != string(again.Data) {
		t.Errorf("got %s, then %s", first.text, again.text)
	}
}

func TestEveryMistakeGetsAnEnvelopeThatNamesIt(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	for _, c := range []struct{ says, line, body string }{
		{"line 1, column 9", "POST /v1/spaces", `{"name":}`},
		{`did you mean "name"`, "POST /v1/spaces", `{"names":"a"}`},
		{"limits.cpus", "PATCH " + space, `{"limits":{"cpus":-1}}`},
		{"got nothing", "POST /v1/runs", ""},
		{"duration", "POST " + space + "/extend", `{}`},
		{"duration", "POST " + space + "/extend", `{"duration":0}`},
		{"duration", "POST " + space + "/extend", `{"duration":9223372036854775807}`},
		{"limit", "GET /v1/spaces?limit=0", ""},
		{"twice", "GET /v1/spaces?limit=1&limit=2", ""},
		{"offset", "GET /v1/spaces?offset=x", ""},
		{"status", "GET " + space + "/runs?status=ready", ""},
		{"metadata.KEY", "GET /v1/spaces?metadata_team=x", ""},
		{"malformed", "GET /v1/spaces?limit=%zz", ""},
		{"recursive", "GET " + space + "/files?recursive=maybe", ""},
		{"encoding", "PUT " + space + "/files/a", `{"content":"","encoding":"hex"}`},
	} {
		u.refused(protocol.CodeValidation, c.says, c.line, c.body)
	}
	u.refused(protocol.CodeNotFound, "/v1/nope", "GET /v1/nope", "")
	u.refused(protocol.CodeNotFound, "", "GET //health", "")
	u.refused(protocol.CodeSpaceNotFound, "", "GET /v1/spaces/%00%ff", "")
	got := u.refused(protocol.CodeMethodNotAllowed, "PUT", "PUT /v1/spaces", "")
	if got.header.Get("Allow") != "GET, POST" {
		t.Errorf("got %v", got.header)
	}
}

func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	u := start(t)
	if status := u.withKey("wrong").byHand("POST /v1/runs", "Content-Length: 100\r\n\r\n"); status != 401 {
		t.Errorf("with a wrong key: got %d", status)
	}
	if status := u.byHand("POST /v1/runs", "Content-Length: 40000000\r\n\r\n"); status != 413 {
		t.Errorf("past the limit: got %d", status)
	}
}

func TestAKeyReachesOnlyItsOwnSpaces(t *testing.T) {
	u := start(t)
	other, admin := u.withKey(u.server.NewKey(t, "other")), u.withKey(u.server.AdminKey)
	space := u.newSpace()
	run := "/runs/" + u.run(space, shell("touch a")).ID
	for line, body := range map[string]string{
		"GET ": "", "PATCH ": "{}", "DELETE ": "", "POST /extend": `{"duration":1}`,
		"POST /runs": message(shell("true")), "GET /runs": "", "GET " + run: "", "POST " + run + "/cancel": "",
		"GET /files": "", "GET /files/a": "", "PUT /files/a": `{"content":""}`, "DELETE /files/a": "",
	} {
		other.refused(protocol.CodeSpaceNotFound, "", strings.Replace(line, " ", " "+space, 1), body)
	}
	for _, form := range []string{rawBytes, archive} {
		other.refused(protocol.CodeSpaceNotFound, "", "GET "+space+"/files", "", "Accept", form)
		other.refused(protocol.CodeSpaceNotFound, "", "PUT "+space+"/files/b", pack("a", ""), "Content-Type", form)
	}
	other.refused(protocol.CodeRunNotFound, "", "GET "+other.newSpace()+run, "")
	for viewer, want := range map[user]int{u: 1, other: 1, admin: 2} {
		if got := parse[[]protocol.Space](u, viewer.expect(200, "GET /v1/spaces", "").Data); len(got) != want {
			t.Errorf("got %+v, want %d spaces", got, want)
		}
	}
	admin.expect(200, "GET "+space+"/files/a", "")
	if _, err := u.server.Store.RevokeKey(t.Context(), "first"); err != nil {
		t.Fatal(err)
	}
	u.refused(protocol.CodeUnauthorized, "revoked", "GET "+space, "")
}

func TestAFullServerSaysWhenToComeBack(t *testing.T) {
	u := start(t, oneSpaceAtMost())
	space := u.newSpace()
	got := u.refused(protocol.CodeAtCapacity, "", "POST /v1/spaces", "", "Idempotency-Key", "k")
	if got.header.Get("Retry-After") == "" {
		t.Errorf("got %v", got.header)
	}
	u.expect(200, "DELETE "+space, "")
	u.expect(201, "POST /v1/spaces", "", "Idempotency-Key", "k")
}

func TestMetricsAreForAdminsAndHoldNoCallersText(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.run(space, shell("true"))
	u.send("BREW /coffee", "")
	u.refused(protocol.CodeForbidden, "admin", "GET /metrics", "")
	var text string
	u.eventually("the run is counted", func() bool {
		text = u.withKey(u.server.AdminKey).expect(200, "GET /metrics", "").text
		return strings.Contains(text, `agent_spaces_http_requests_total{route="createRun",status="201"} 1`)
	})
	if !strings.Contains(text, "\nagent_spaces_spaces 1\n") || strings.Contains(text, "spc_") ||
		strings.Contains(text, "BREW") || strings.Contains(text, "coffee") {
		t.Errorf("got %s", text)
	}
}

func TestAFaultOfOursIsLoggedAndNotLeaked(t *testing.T) {
	u := start(t)
	u.server.Store.Close()
	got := u.refused(protocol.CodeInternal, "req_", "GET /v1/spaces?key="+u.key, "")
	u.eventually("the request is logged", func() bool { return strings.Contains(u.server.Log(), got.Meta.RequestID) })
	log := u.server.Log()
	if strings.Contains(got.text, "sql") ||
		!strings.Contains(log, "database is closed") || strings.Contains(log, u.key) {
		t.Errorf("answered %s, and logged %s", got.text, log)
	}
	u.expect(200, "GET /health", "")
	u.expect(503, "GET /health/ready", "")
}

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	// A store that was never opened panics on its first lookup.
	u := start(t, resttest.WithAPI(func(options *rest.Options) { options.Store = new(store.Store) }))
	u.refused(protocol.CodeInternal, "req_", "GET /v1/spaces", "")
	u.withKey(u.server.AdminKey).expect(200, "GET /v1/spaces", "")
	u.eventually("the panic is logged", func() bool { return strings.Contains(u.server.Log(), "panic: ") })
}

func BenchmarkRequestThatRunsNothing(b *testing.B) {
	server := resttest.Start(b)
	key := server.NewKey(b, "bench")
	for b.Loop() {
		body := strings.NewReader(`{"operations":[{"type":"shell","command":"python3 -c 'print(1)'"}]}`)
		request, _ := http.NewRequest(http.MethodPost, server.URL+"/v1/spaces/spc_none/runs", body)
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(request)
		if err != nil || response.StatusCode != http.StatusNotFound {
			b.Fatal(response, err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}
