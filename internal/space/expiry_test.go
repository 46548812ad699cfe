package space_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (f *fixture) expiry(id string) time.Time {
	f.t.Helper()
	got, err := f.Get(f.t.Context(), alice, id)
	must(f.t, err)
	return *got.ExpiresAt
}

func (f *fixture) awaitExpiry(id string) {
	f.t.Helper()
	eventually(f.t, id+" expires", func() bool { return !slices.Contains(f.kept(), id) })
}

func TestTheDefaultLifetimeSparesASpaceInUse(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, space.Options{Timeouts: space.Timeouts{Lifetime: 2 * time.Second}}), t.Context()
	fixed := f.create(protocol.SpaceOptions{TTLSeconds: new(int64(2))})
	_, fixedEnded := f.stall(ctx, fixed)
	source := f.create(protocol.SpaceOptions{TTLSeconds: new(int64(0))})

	running, err := f.space(source).Fork(ctx, protocol.ForkOptions{})
	must(t, err)
	run, _ := f.stall(ctx, running.ID())
	sending := f.create(protocol.SpaceOptions{})
	must(t, errOf(f.space(sending).Files().Write(ctx, "a", strings.NewReader("content"))))
	download, _, err := f.space(sending).Files().Open(ctx, "a")
	must(t, err)
	background := f.create(protocol.SpaceOptions{})
	f.prints(background, "sleep 60 >/dev/null 2>&1 & echo $! > pid", "")
	terminal := f.create(protocol.SpaceOptions{})
	shell, err := f.space(terminal).Processes().Start(ctx, protocol.ProcessOptions{Command: "cat", PTY: true}, nil)
	must(t, err)

	serving := f.create(protocol.SpaceOptions{})
	// The listener ends once it has accepted, so the connection alone is the use.
	f.prints(serving,
		`python3 -c 'import os, socket; s = socket.create_server(("127.0.0.1", 8000)); `+
			`os.fork() or s.accept()' >/dev/null 2>&1`, "")
	conn, err := f.space(serving).Ports().Dial(ctx, 8000)
	must(t, err)

	f.awaitExpiry(f.create(protocol.SpaceOptions{})) // the youngest, so a lifetime has passed over them all
	if ended := fixedEnded(); ended.Status != protocol.RunCancelled {
		t.Errorf("past a ttlSeconds that was given, the run is %s", ended.Status)
	}
	for what, id := range map[string]string{
		"a run": running.ID(), "a download": sending, "a background command": background,
		"a terminal": terminal, "a connection": serving,
	} {
		if !slices.Contains(f.kept(), id) {
			t.Fatalf("a space with %s was destroyed", what)
		}
	}
	must(t, errOf(f.Runs(alice).Cancel(ctx, running.ID(), run.ID)))
	must(t, errOf(io.ReadAll(download)))
	must(t, download.Close())
	must(t, conn.Close())
	f.prints(background, "kill $(cat pid)", "")
	must(t, errOf(f.space(terminal).Processes().Delete(ctx, shell.ID)))
	eventually(t, "they expire once they are unused", func() bool { return slices.Equal(f.kept(), []string{source}) })
	refused(t, errOf(f.Space(ctx, alice, sending)), protocol.CodeSpaceNotFound, "expired")
}

func TestAWaitingKernelIsNoUseButWhatRunsBesideItIs(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{Timeouts: space.Timeouts{Lifetime: 2 * time.Second}})
	withCell := func(code string) string {
		id := f.create(protocol.SpaceOptions{})
		run := f.run(id, protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpCode, Code: code}}})
		if !run.Succeeded() {
			t.Fatalf("got %+v", run)
		}
		return id
	}
	working := withCell(
		"import subprocess; subprocess.Popen('for i in $(seq 3000); " +
			"do seq 200000 >/dev/null; sleep 0.02; done', shell=True)")
	f.awaitExpiry(withCell("x = 1"))
	if !slices.Contains(f.kept(), working) {
		t.Error("a space was destroyed while a cell's child was at work")
	}
}

func TestAUseMovesTheExpiryForTheNextServerToo(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{Timeouts: space.Timeouts{Lifetime: time.Minute}})
	id := f.create(protocol.SpaceOptions{})
	first := f.expiry(id)
	eventually(t, "a use would move it by a second", func() bool { return time.Until(first) < 59*time.Second })
	f.restart()
	if !f.expiry(id).Equal(first) {
		t.Errorf("a restart moved the expiry from %v to %v", first, f.expiry(id))
	}
	f.prints(id, "true", "")
	f.restart()
	if f.expiry(id).Sub(first) < time.Second {
		t.Errorf("a use moved the expiry from %v to %v", first, f.expiry(id))
	}
}

func TestUsesInQuickSuccessionLeaveTheRecordAlone(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	first := f.expiry(id)
	f.prints(id, "true", "")
	f.restart()
	if !f.expiry(id).Equal(first) {
		t.Errorf("the expiry went from %v to %v", first, f.expiry(id))
	}
}
