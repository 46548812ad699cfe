package cli_test

import (
	"encoding/json"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestALocalDesktopIsServedUntilCtrlCAndThenCopiedOut(t *testing.T) {
	machinetest.Browser(t, "Xtigervnc", "openbox", "websockify", "code-server")
	u := newUser(t)
	u.write("note.txt", "kept")
	desktop := u.start("desktop", "--json", "--copy", "note.txt", "--out", "out")
	var links protocol.Desktop
	u.must(json.Unmarshal([]byte(desktop.readLine()), &links))

	socket, _, err := websocket.Dial(t.Context(), links.CDPURL, nil) //nolint:bodyclose // the library does
	u.must(err)
	defer socket.CloseNow() //nolint:errcheck // the command has closed it by then
	var answer struct{ Result struct{ Product string } }
	u.must(wsjson.Write(t.Context(), socket, map[string]any{"id": 1, "method": "Browser.getVersion"}),
		wsjson.Read(t.Context(), socket, &answer))
	if code := desktop.end(syscall.SIGINT); code != 0 || answer.Result.Product == "" {
		t.Errorf("the browser said %+v, and the command exited with %d: %s", answer, code, &desktop.stderr)
	}
	u.wantFile("out/note.txt", "kept")
	u.wantNoOwners()
}

func TestADesktopThatIsRefusedLeavesNoSpace(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.run("desktop", place, "--memory", "128m").exits(1, "--memory 768m")
		u.run("desktop", "spc_any", "--out", "out").exits(2, "for a local desktop")
	})
}
