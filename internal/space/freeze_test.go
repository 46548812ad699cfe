package space_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (f *fixture) isFrozen(id string) bool { return f.space(id).Info().Frozen }

func (f *fixture) runCell(id, code string) protocol.Event {
	f.t.Helper()
	return f.run(id, protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpCode, Code: code}}}).Events[0]
}

// withVariable returns a space whose kernel holds x.
func (f *fixture) withVariable() string {
	f.t.Helper()
	id := f.create(protocol.SpaceOptions{})
	f.runCell(id, "x = 1")
	return id
}

func (f *fixture) expectVariable(id string, kept bool) {
	f.t.Helper()
	if event := f.runCell(id, "x"); event.Success != kept || event.KernelRestarted == kept {
		f.t.Errorf("the variable should be kept: %t; got %+v", kept, event)
	}
}

func TestAnIdleSpaceFreezesIfItsKernelsAndSessionsOnlyWait(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{Timeouts: space.Timeouts{IdleSleep: time.Millisecond}})
	working, serving, leaving := f.withVariable(), f.withVariable(), f.withVariable()
	f.runCell(working,
		"import threading; go = True\ndef work():\n  while go: pass\nthreading.Thread(target=work).start()")
	must(t, errOf(f.space(serving).Processes().Start(t.Context(), protocol.ProcessOptions{Command: "sleep 300"}, nil)))
	inSession := func(id, command string) protocol.Event {
		message := script(command)
		message.Operations[0].Session = "s"
		return f.run(id, message).Events[0]
	}
	inSession(leaving, "sleep 300 >/dev/null 2>&1 &")

	parent := f.withVariable()
	f.runCell(parent, "import subprocess; child = subprocess.Popen(['sleep', '300'])")

	waiting := f.withVariable()
	inSession(waiting, "Y=2")
	eventually(t, "the idle space freezes", func() bool { return f.isFrozen(waiting) })
	for name, id := range map[string]string{"working": working, "serving": serving, "leaving": leaving, "parent": parent} {
		if f.isPaused(id) {
			t.Errorf("%s is paused", name)
		}
	}
	f.runCell(working, "go = False")
	f.expectVariable(waiting, true)
	if event := inSession(waiting, "echo $Y"); event.Stdout != "2\n" || event.SessionRestarted {
		t.Errorf("the session gave %+v", event)
	}
	eventually(t, "it freezes once the work is done", func() bool { return f.isFrozen(working) })
}

func TestAKernelIsNotFrozenWhileItHasAConnectionOpen(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	options := space.Options{Timeouts: space.Timeouts{IdleSleep: time.Millisecond}}
	options.Rules.Network.Hosts = map[string]netip.Addr{"slow.test": netip.MustParseAddr("127.0.0.1")}
	f := start(t, options)
	var open protocol.SpaceOptions
	open.PolicyOverrides.Network.AllowedDomains = []string{fmt.Sprint("slow.test:", port)}
	loading := f.create(open)
	code := fmt.Sprintf("import socket; s = socket.create_connection(('slow.test', %d)); s.send(b'hello')", port)
	if event := f.runCell(loading, code); !event.Success {
		t.Fatalf("got %+v", event)
	}

	later := f.withVariable()
	eventually(t, "an idle space freezes", func() bool { return f.isFrozen(later) })
	if f.isPaused(loading) {
		t.Error("it is paused")
	}
	must(t, listener.Close())
	f.runCell(loading, "s.close()")
	eventually(t, "it freezes too", func() bool { return f.isFrozen(loading) })
}

func TestASpaceThatStaysFrozenLosesItsProcessesAndSaysSo(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{Timeouts: space.Timeouts{KeepFrozen: time.Millisecond}})
	id := f.withVariable()
	must(t, errOf(f.space(id).Freeze(t.Context())))
	eventually(t, "its sandbox stops", func() bool { return f.Stats().Sandboxes == 0 && !f.isFrozen(id) })
	if got := f.space(id).Info(); got.Status != protocol.SpacePaused ||
		got.Interruption == nil || !strings.Contains(got.Interruption.Reason, "--keep-frozen") {
		t.Errorf("got %+v", got)
	}
	f.expectVariable(id, false)
}

func TestFrozenProcessesDoNotPutOffTheExpiry(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{Timeouts: space.Timeouts{Lifetime: 3 * time.Second}})
	id := f.create(protocol.SpaceOptions{})
	f.prints(id, "sleep 300 >/dev/null 2>&1 &", "")
	must(t, errOf(f.space(id).Freeze(t.Context())))
	eventually(t, "it expires", func() bool { return len(f.backend.running()) == 0 && len(f.kept()) == 0 })
}

func TestAFrozenSpaceTakesChangesAndARestart(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{})
	id := f.withVariable()
	ctx, cancel := context.WithCancel(t.Context())
	_, ended := f.stall(ctx, id)
	refused(t, errOf(f.space(id).Freeze(ctx)), protocol.CodeConflict, "in progress")
	cancel()
	ended()

	ctx = t.Context()
	must(t, errOf(f.space(id).Freeze(ctx)))
	update := protocol.SpaceUpdate{Name: new("renamed")}
	update.PolicyOverrides.Network.AllowedDomains = []string{"example.test"}
	must(t, errOf(f.space(id).Update(ctx, update)))
	listed, _, err := f.List(ctx, alice, space.Query{Status: "paused"})
	if len(listed) != 1 || !listed[0].Frozen || f.Stats().Sandboxes != 1 {
		t.Errorf("listed %+v, %v, with %+v", listed, err, f.Stats())
	}
	f.expectVariable(id, true)

	must(t, errOf(f.space(id).Freeze(ctx)))
	if got, err := f.space(id).Update(ctx, protocol.SpaceUpdate{Limits: protocol.Limits{DiskMB: 64}}); got.Frozen {
		t.Errorf("after a change that restarts it, it is %+v, %v", got, err)
	}
	f.expectVariable(id, false)

	for _, lose := range []func(){f.restart, func() { must(t, f.backend.running()[id].Guest().Close()) }} {
		f.runCell(id, "x = 1")
		must(t, errOf(f.space(id).Freeze(ctx)))
		lose()
		eventually(t, "it is only paused", func() bool { return f.isPaused(id) && !f.isFrozen(id) })
		f.expectVariable(id, false)
	}
}

func TestAForkLoopIsFrozenAndGoesOn(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	// Each process starts the next and ends, so that any list of them is out of date.
	f.prints(id, `grep -qa spaces-guest /proc/1/cmdline || exit; echo > log; end=$((SECONDS + 60))
next() { echo >> log; [ -e stop -o $SECONDS -gt $end ] && touch ended || next & }; next >/dev/null 2>&1`, "")
	must(t, errOf(f.space(id).Freeze(t.Context())))
	size := func() int64 { // asked of the guest directly, which does not wake the space
		info, err := f.backend.running()[id].Guest().Stat(t.Context(), "/workspace/log")
		must(t, err)
		return info.Size
	}
	before := size()
	time.Sleep(600 * time.Millisecond) // the time in which nothing must happen
	if after := size(); after != before || !f.isFrozen(id) {
		t.Errorf("the log grew from %d to %d; frozen: %t", before, after, f.isFrozen(id))
	}
	f.prints(id, "touch stop; until [ -e ended ]; do sleep 0.01; done", "")
}

func TestProcessesThatWillNotStayStoppedAreNotCalledFrozen(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{})
	id := f.withVariable()
	program, err := os.ReadFile("../sandbox/sandboxtest/programs/wake_by_timer.py")
	must(t, err)
	must(t, errOf(f.space(id).Files().Write(t.Context(), "wake.py", bytes.NewReader(program))))
	f.prints(id, `grep -qa spaces-guest /proc/1/cmdline || exit
python3 wake.py 8 >armed 2>&1 & until [ -s armed ]; do sleep 0.01; done; cat armed`, "armed\n")
	refused(t, errOf(f.space(id).Freeze(t.Context())), protocol.CodeConflict, "would not stay stopped")
	if f.isPaused(id) {
		t.Error("it is paused")
	}
	f.expectVariable(id, true)
}
