package rest_test

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

func (v visitor) gone() {
	v.Helper()
	got := v.fetch("GET", "/health", "")
	if got.status != 404 || !strings.Contains(got.text, "expired or never existed") {
		v.Errorf("got %d %s", got.status, got.text)
	}
}

func TestAPreviewHasAnOriginOfItsOwn(t *testing.T) {
	for shape, domain := range map[string]*url.URL{
		`^http://[a-z2-7]{26}\.localhost:\d+$`:       nil,
		`^https://[a-z2-7]{26}\.preview\.test:8443$`: {Scheme: "https", Host: "preview.test:8443"},
	} {
		u := start(t, resttest.WithAPI(func(options *rest.Options) { options.PreviewDomain = domain }))
		space := u.newSpace()
		u.startWebServer(space)
		v := u.visitPreview(space, `{"port":8000}`)
		if !regexp.MustCompile(shape).MatchString(v.root) || v.root == u.visitPreview(space, `{"port":8000}`).root {
			t.Fatalf("got %s", v.root)
		}

		got := v.seen("GET", "/", "", "Origin", v.root, "Referer", v.root+"/a",
			"Cookie", "a=b", "Authorization", "Bearer its-own").Header
		if got["Origin"] != "http://localhost:8000" || got["Referer"] != "http://localhost:8000/a" ||
			got["Cookie"] != "a=b" || got["Authorization"] != "Bearer its-own" {
			t.Errorf("the program saw %v", got)
		}
		if foreign := v.root + "0"; v.seen("GET", "/", "", "Origin", foreign).Header["Origin"] != foreign {
			t.Error("another origin passed for the program's own")
		}
		header := v.answered("Set-Cookie: domain=b; dOmain =localhost; Path=/;Domain=.test",
			"Referrer-Policy: unsafe-url",
			`Clear-Site-Data: "cookies"`, "Location: http://localhost:8000/next?a")
		if header.Get("Set-Cookie") != "domain=b; Path=/" ||
			!slices.Equal(header["Referrer-Policy"], []string{"same-origin"}) ||
			header.Get("Clear-Site-Data") != "" || header.Get("Location") != v.root+"/next?a" {
			t.Errorf("the browser got %v", header)
		}

		token := regexp.MustCompile(`[a-z2-7]{26}`).FindString(v.root)
		for _, wrong := range []string{strings.Repeat("a", len(token)), "www." + token} {
			u.visit(strings.Replace(v.root, token, wrong, 1), http.Header{"Authorization": {"Bearer " + u.key}}).gone()
		}
		if strings.Contains(u.server.Log(), token) {
			t.Error("the token was logged")
		}
	}
}

func TestAPreviewOutlivesTheServerButNotItsSpace(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	v := u.visitPreview(space, `{"port":8000}`)
	u.server.Restart(t)
	got := v.fetch("GET", "/", "")
	if got.status != 502 || !strings.Contains(got.text, "nothing listens on port 8000") {
		t.Errorf("got %d %s", got.status, got.text)
	}
	u.startWebServer(space)
	ended := v.hold()
	u.expect(200, "DELETE "+space, "")
	ended()
	v.gone()
}

func TestExpiryEndsAPreviewsOpenConnections(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.startWebServer(space)
	v := u.visitPreview(space, `{"port":8000,"ttlSeconds":3}`)
	v.hold()()
	v.gone()
}

func TestOpenConnectionsDoNotHoldUpShutdown(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.startWebServer(space)
	route, preview := u.visitPort(space).hold(), u.visitPreview(space, `{"port":8000}`).hold()
	if err := u.server.Service.Close(context.Background()); err != nil {
		t.Fatal(err)
	}
	route()
	preview()
}

func TestABadRequestForAPreviewNamesTheField(t *testing.T) {
	u := start(t)
	line := "POST " + u.newSpace() + "/previews"
	for body, field := range map[string]string{
		`{}`: "port", `{"port":65536}`: "port", `{"port":80,"ttlSeconds":0}`: "ttlSeconds",
		`{"port":80,"ttlSeconds":604801}`: "ttlSeconds",
	} {
		u.refused(protocol.CodeValidation, field, line, body)
	}
	u.withKey(u.server.NewKey(t, "other")).refused(protocol.CodeSpaceNotFound, "", line, `{"port":80}`)
}
