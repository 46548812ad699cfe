package rest_test

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/protocol"
)

// A tab is a browser's page at the console, with what signing in gave it.
type tab struct {
	user
	cookie *http.Cookie
	Token  string
	Name   string
	Admin  bool
}

// browser is u with no key, and free to use routes that the OpenAPI document leaves out.
func (u user) browser() user {
	u.key, u.spec = "", nil
	return u
}

func signInWith(field, value string) string {
	body, _ := json.Marshal(map[string]string{field: value})
	return string(body)
}

func (u user) signIn(body string, headers ...string) tab {
	u.Helper()
	got := u.browser().expect(200, "POST /console/session", body, headers...)
	signedIn := parse[tab](u, got.Data)
	cookie, err := http.ParseSetCookie(got.header.Get("Set-Cookie"))
	if err != nil {
		u.Fatal(err)
	}
	signedIn.user, signedIn.cookie = u.browser(), cookie
	return signedIn
}

func (b tab) cookiePair() string { return b.cookie.Name + "=" + b.cookie.Value }

// headers are those of the tab's requests, with more laid over them.
func (b tab) headers(more ...string) []string {
	return append([]string{"Cookie", b.cookiePair(), "X-Console-Token", b.Token, "Origin", b.server.URL}, more...)
}

func (b tab) works() { b.Helper(); b.expect(200, "GET /v1/spaces", "", b.headers()...) }

func (b tab) ended() {
	b.Helper()
	for _, line := range []string{"GET /v1/spaces", "GET /console/session"} {
		b.refused(protocol.CodeUnauthorized, "sign in again", line, "", b.headers()...)
	}
}

func (u user) newCode() string {
	_, code, _ := strings.Cut(u.server.SignInLink(u), "/#code=")
	return code
}

func TestTheConsolesSessions(t *testing.T) {
	server := resttest.Start(t)
	test := func(name string, body func(user)) {
		t.Run(name, func(t *testing.T) { body(user{t, server, server.NewKey(t, name), nil}) })
	}

	test("have the rights of their key and no more", func(u user) {
		others := u.withKey(server.AdminKey).newSpace()
		b := u.signIn(signInWith("key", " "+u.key+"\n"))
		got := parse[tab](u, b.expect(200, "GET /console/session", "", b.headers()...).Data)
		if got.Name != b.Name || got.Admin || got.Token != "" {
			u.Errorf("signed in as %+v, and then was %+v", b, got)
		}
		own := parse[protocol.Space](u, b.expect(201, "POST /v1/spaces", "", b.headers()...).Data)
		u.expect(200, "GET /v1/spaces/"+own.ID, "")
		b.refused(protocol.CodeSpaceNotFound, "", "GET "+others, "", b.headers()...)
		b.refused(protocol.CodeForbidden, "admin", "GET /metrics", "", b.headers()...)
		for _, path := range []string{"/mcp", "/v1/spaces/" + own.ID + "/mcp", "/v1/spaces/" + own.ID + "/ports/80/"} {
			b.refused(protocol.CodeUnauthorized, "Bearer", "GET "+path, "", b.headers()...)
		}
	})

	test("keep their cookie from scripts and other sites", func(u user) {
		plain := u.signIn(signInWith("key", u.key)).cookie
		if !plain.HttpOnly || plain.SameSite != http.SameSiteStrictMode ||
			plain.Secure || plain.Domain != "" || plain.MaxAge <= 0 {
			u.Errorf("got %s", plain)
		}
		if !strings.HasSuffix(plain.Name, server.URL[strings.LastIndex(server.URL, ":")+1:]) {
			u.Errorf("a server on another port would replace %s", plain.Name)
		}
		proxied := u.signIn(signInWith("key", u.key), "Origin",
			"https://spaces.example", "Sec-Fetch-Site", "same-origin")
		if !proxied.cookie.Secure {
			u.Errorf("over TLS got %s", proxied.cookie)
		}
	})

	test("need both halves of one secret", func(u user) {
		b, other := u.signIn(signInWith("key", u.key)), u.signIn(signInWith("key", u.key))
		for _, spoiled := range [][]string{
			{"Cookie", ""}, {"X-Console-Token", ""},
			{"X-Console-Token", other.Token}, {"X-Console-Token", b.cookie.Value},
		} {
			for _, line := range []string{"POST /v1/spaces", "GET /v1/spaces", "GET /console/session"} {
				b.refused(protocol.CodeUnauthorized, "", line, "", b.headers(spoiled...)...)
			}
		}
		for _, half := range []string{b.Token, b.cookie.Value} {
			u.withKey(half).refused(protocol.CodeUnauthorized, "unknown", "GET /v1/spaces", "")
		}
		planted := strings.Repeat(b.cookie.Name+"=planted; ", 20)
		b.expect(200, "GET /v1/spaces", "", b.headers("Cookie", planted+b.cookiePair())...)
	})

	test("serve no page of another origin", func(u user) {
		b, code := u.signIn(signInWith("key", u.key)), u.newCode()
		for _, foreign := range [][]string{
			{"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}, {
				"Origin", strings.Replace(server.URL, "127.0.0.1", "preview.localhost", 1),
			},
			{"Origin", "", "Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"},
		} {
			for _, line := range []string{
				"POST /v1/spaces", "GET /v1/spaces", "POST /console/session", "DELETE /console/session",
			} {
				got := b.refused(protocol.CodeForbidden, "own pages", line,
					signInWith("code", code), b.headers(foreign...)...)
				if got.header.Get("Set-Cookie") != "" {
					u.Errorf("%s from %q set a cookie", line, foreign)
				}
			}
		}
		asked := b.send("OPTIONS /v1/spaces", "", "Origin",
			"http://127.0.0.1:1", "Access-Control-Request-Method", "POST")
		if asked.status < 400 || asked.header.Get("Access-Control-Allow-Origin") != "" {
			u.Errorf("a preflight got %d %v", asked.status, asked.header)
		}
		b.works()
		u.signIn(signInWith("code", code))
	})

	test("begin only with a key or a code", func(u user) {
		for _, body := range []string{"", "{}", "[]", `{"key":1}`, `{"key":"a","code":"b"}`, `{"password":"a"}`} {
			u.browser().refused(protocol.CodeValidation, "", "POST /console/session", body)
		}
		for _, body := range []string{
			signInWith("key", "wrong"), signInWith("key", " "),
			signInWith("key", u.newCode()), signInWith("code", u.key),
		} {
			u.browser().refused(protocol.CodeUnauthorized, "", "POST /console/session", body)
		}
		u.browser().refused(protocol.CodeTooLarge, "KiB", "POST /console/session",
			signInWith("key", strings.Repeat("a", 20<<10)))
	})

	test("begin once for each link", func(u user) {
		body := signInWith("code", u.newCode())
		var racers sync.WaitGroup
		var won atomic.Int32
		for range 8 {
			racers.Go(func() {
				got := u.browser().send("POST /console/session", body)
				if got.status == 200 && parse[tab](u, got.Data).Admin {
					won.Add(1)
				}
			})
		}
		racers.Wait()
		if won.Load() != 1 {
			u.Errorf("%d signed in", won.Load())
		}
		u.browser().refused(protocol.CodeUnauthorized, "has been used", "POST /console/session", body)
	})

	test("end one by one at sign-out, and all with their key", func(u user) {
		b, other := u.signIn(signInWith("key", u.key)), u.signIn(signInWith("key", u.key))
		for range 2 {
			got := b.expect(200, "DELETE /console/session", "", b.headers()...).header.Get("Set-Cookie")
			if !strings.Contains(got, "Max-Age=0") {
				u.Errorf("signing out set %q", got)
			}
		}
		b.ended()
		other.works()
		if _, err := server.Store.RevokeKey(u.Context(), b.Name); err != nil {
			u.Fatal(err)
		}
		other.ended()
	})

	test("log what they change, but neither their polling nor a secret", func(u user) {
		code := u.newCode()
		b := u.signIn(signInWith("code", code))
		var quiet []string
		for _, line := range []string{"GET /", "GET /console/session", "GET /v1/spaces"} {
			quiet = append(quiet, b.expect(200, line, "", b.headers()...).header.Get("X-Request-Id"))
		}
		for _, line := range []string{"GET /v1/spaces/spc_none", "POST /v1/spaces"} {
			id := b.send(line, "", b.headers()...).Meta.RequestID
			u.eventually(line+" is logged", func() bool { return strings.Contains(server.Log(), id) })
		}
		stored := u.database()
		for _, text := range append(quiet, code, b.Token, b.cookie.Value, server.AdminKey) {
			if strings.Contains(server.Log(), text) || strings.Contains(stored, text) {
				u.Errorf("%s was logged or stored", text)
			}
		}
	})

	test("outlive a restart, unless it changes their admin key", func(u user) {
		admin := u.signIn(signInWith("key", server.AdminKey))
		named := u.signIn(signInWith("key", u.key))
		code := u.newCode()
		server.Restart(t)
		admin.works()
		server.AdminKey = "another"
		server.Restart(t)
		named.works()
		admin.ended()
		u.browser().refused(protocol.CodeUnauthorized, "expired", "POST /console/session", signInWith("code", code))
	})
}

// database returns the bytes of the server's database. It copies them in a
// process of its own, since closing the files here would drop SQLite's locks.
func (u user) database() string {
	storetest.NeedsFile(u)
	path := u.server.Dir.Path("spaces.db")
	text, err := exec.CommandContext(u.Context(), "cat", path, path+"-wal").Output()
	if err != nil {
		u.Fatal(err)
	}
	return string(text)
}

func TestASignInLinkNeedsAKeyAndEndsWithIt(t *testing.T) {
	u := start(t)
	console := u.signIn(signInWith("key", u.key))
	console.refused(protocol.CodeForbidden, "needs an API key", "POST /v1/console/codes", "", console.headers()...)
	u.browser().refused(protocol.CodeUnauthorized, "Bearer", "POST /v1/console/codes", "")
	link, err := u.sdk().CreateSignInLink(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	u.revoke("first")
	_, code, _ := strings.Cut(link, "/#code=")
	u.browser().refused(protocol.CodeUnauthorized, "spaces console", "POST /console/session", signInWith("code", code))
}
