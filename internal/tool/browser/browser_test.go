package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agent-spaces/spaces/protocol"
)

// The tests with a real Chromium are those of package tool.

func TestAnAddressIsTakenAsAPersonMeansIt(t *testing.T) {
	b := Browser{Absolute: func(given string) string {
		absolute, _ := protocol.CleanPath(given)
		return absolute
	}}
	for address, want := range map[string]string{
		"example.com/a.html": "https://example.com/a.html", "example.com:8443?q=a:b": "https://example.com:8443?q=a:b",
		"example.com?q=a:b": "https://example.com?q=a:b", "HTTP://example.com": "HTTP://example.com",
		"localhost": "http://localhost", "app.localhost:80/a": "http://app.localhost:80/a",
		"0.0.0.0:8000": "http://0.0.0.0:8000", "[::1]:8000": "http://[::1]:8000",
		"index.html":     "file:///workspace/index.html",
		"site/a #1.html": "file:///workspace/site/a%20%231.html", "/tmp/a.png": "file:///tmp/a.png",
		"~/Downloads/a.pdf": "file:///home/agent/Downloads/a.pdf", "../tmp/a.html": "file:///tmp/a.html",
		"about:blank": "about:blank", "javascript:alert(1)": "", "chrome://settings": "", "data:text/html,a": "",
	} {
		if got, err := b.completeURL(address); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", address, got, err, want)
		}
	}
}

func TestPartsLoseNothingAndKeepCharactersWhole(t *testing.T) {
	text := strings.Repeat("日", 100) + "\n" + strings.Repeat("a word ", 50)
	for size := 20; size < 26; size++ {
		parts := split(text, size)
		for _, part := range parts {
			if len(part) > size || !utf8.ValidString(part) {
				t.Errorf("within %d bytes: %q", size, part)
			}
		}
		if got := strings.Join(parts, ""); strings.ReplaceAll(got, "\n", "") != strings.ReplaceAll(text, "\n", "") {
			t.Errorf("within %d bytes the text became %q", size, got)
		}
	}
}

// impostor is a program on the browser's port. It answers a command with its
// entry in results, or else with just enough to go on, and first sends events that lack their fields.
func impostor(t *testing.T, results map[string]string) Browser {
	enough := map[string]string{
		"/json/version":     `{"webSocketDebuggerUrl": "ws://elsewhere.test/devtools/browser/1"}`,
		"/json/list":        `[{"id": "T", "type": "page"}]`,
		"Page.getFrameTree": `{"frameTree": {"frame": {"id": "T"}, "childFrames": [null, {}]}}`,
		"Target.getTargets": `{"targetInfos": [null]}`,
	}
	answer := func(to string) string { return cmp.Or(results[to], enough[to], "{}") }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/json/") {
			fmt.Fprint(w, answer(r.URL.Path))
			return
		}
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer socket.CloseNow() //nolint:errcheck // the client may have left
		for command := (message{}); wsjson.Read(r.Context(), socket, &command) == nil &&
			answer(command.Method) != "hang up"; {
			for _, event := range []string{
				"Target.targetCreated", "Page.frameNavigated", "Network.requestWillBeSent", "Network.responseReceived",
			} {
				_ = socket.Write(r.Context(), websocket.MessageText,
					fmt.Appendf(nil, `{"method":%q,"params":{}}`, event))
			}
			_ = socket.Write(r.Context(), websocket.MessageText,
				fmt.Appendf(nil, `{"id":%d,"result":%s}`, command.ID, answer(command.Method)))
		}
	}))
	t.Cleanup(server.Close)
	return Browser{
		Absolute: path.Clean,
		Client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true,
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
			}}},
		Start:   func(context.Context) error { return nil },
		Refused: func() []string { return nil },
	}
}

func TestWhateverAnswersOnThePortCostsOnlyAnError(t *testing.T) {
	for _, c := range [][3]string{
		{"/json/version", "<html>", "not that of DevTools"},
		{"/json/version", `{"webSocketDebuggerUrl": "ws://localhost/.."}`, "not one of Chromium's"},
		{"/json/list", "[" + strings.Repeat("{},", maxObjects) + "{}]", "too large"},
		{"Page.enable", "hang up", errDisconnected.Error()},
		{"Page.enable", "}", errDisconnected.Error()},
		{"Page.getFrameTree", `{"frameTree": {}}`, "no document"},
		{"Page.getFrameTree", `{"frameTree": 1}`, "malformed"},
		{"Target.getTargets", `{"targetInfos": [` + strings.Repeat("{},", maxObjects) + `{}]}`, "too large"},
		{"Runtime.callFunctionOn", `"` + strings.Repeat("a", maxMessage) + `"`, "too large"},
		{"Runtime.callFunctionOn", `{"exceptionDetails": {}}`, "a script failed"},
	} {
		_, err := impostor(t, map[string]string{c[0]: c[1]}).Read(t.Context(), 0, "")
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s answered with %.40s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}

	// A page that claims frames which it lacks, and more text than was asked for.
	text := strings.Repeat(`\\u00001\\n`, 3) + strings.Repeat("a", maxPage+1)
	endless := impostor(t, map[string]string{
		"Runtime.callFunctionOn": `{"result": {"value": "{\"text\": \"` + text + `\"}"}}`,
	})
	report, err := endless.Read(t.Context(), 0, "")
	if err != nil || len(report.Text) > 2*maxPart || !strings.Contains(report.Text, "goes on beyond") {
		t.Errorf("got %d bytes, %v", len(report.Text), err)
	}
	if _, err := endless.Click(t.Context(), "abc1", ""); !errors.Is(err, errStale) {
		t.Errorf("a click gave %v", err)
	}
}
