package space_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (f *fixture) isPaused(id string) bool {
	f.t.Helper()
	got, err := f.Get(f.t.Context(), alice, id)
	must(f.t, err)
	return got.Status == protocol.SpacePaused
}

func TestPauseWaitsForNoRunAndAnyUseWakes(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	ctx, cancel := context.WithCancel(t.Context())
	_, ended := f.stall(ctx, id)
	refused(t, errOf(f.space(id).Pause(ctx)), protocol.CodeConflict, "in progress")
	cancel()
	ended()
	for range 2 {
		must(t, errOf(f.space(id).Pause(t.Context())))
	}
	listed, _, err := f.List(t.Context(), alice, space.Query{Status: "paused"})
	if len(listed) != 1 || len(f.backend.running()) != 0 {
		t.Errorf("listed %v, %v; running %v", listed, err, f.backend.running())
	}
	must(t, errOf(f.space(id).Files().Stat(t.Context(), "first")))
	if f.isPaused(id) {
		t.Error("a file call did not wake it")
	}
	f.restart()
	if !f.isPaused(id) {
		t.Error("it has no sandbox after a restart, but is not paused")
	}
}

func TestOnlyASpaceWithNoRunTransferOrProcessFallsAsleep(t *testing.T) {
	f, ctx := start(t, space.Options{Timeouts: space.Timeouts{IdleSleep: time.Millisecond}}), t.Context()
	running := f.create(protocol.SpaceOptions{})
	serving := f.create(protocol.SpaceOptions{})
	sending := f.create(protocol.SpaceOptions{})
	f.stall(ctx, running)
	f.prints(serving, "(until test -e stop; do sleep 0.05; done) >/dev/null 2>&1 &", "")
	must(t, errOf(f.space(sending).Files().Write(ctx, "a", strings.NewReader("content"))))
	download, _, err := f.space(sending).Files().Open(ctx, "a")
	must(t, err)

	idle := f.create(protocol.SpaceOptions{})
	for range 2 { // so that a whole round has passed over the others
		f.prints(idle, "touch kept; ls", "kept\n")
		eventually(t, "the idle space sleeps", func() bool { return f.isPaused(idle) })
	}
	if f.isPaused(running) || f.isPaused(serving) || f.isPaused(sending) {
		t.Errorf("paused: %t, %t, %t", f.isPaused(running), f.isPaused(serving), f.isPaused(sending))
	}
	must(t, errOf(io.ReadAll(download)))
	must(t, download.Close())
	f.prints(serving, "touch stop", "")
	eventually(t, "they sleep once they are done", func() bool { return f.isPaused(serving) && f.isPaused(sending) })
}

// surviving is a real backend that says these sandboxes outlived the last server.
type surviving struct {
	sandbox.Backend
	ids []string
}

func (s surviving) Inspect(_ context.Context, id string) (sandbox.Status, error) {
	return sandbox.Status{Running: slices.Contains(s.ids, id)}, nil
}

func TestASpaceThatOutlivedTheServerIsNotPaused(t *testing.T) {
	f := start(t, space.Options{})
	survivor, stopped := f.create(protocol.SpaceOptions{}), f.create(protocol.SpaceOptions{})
	f.options.Backend = surviving{f.backend, []string{survivor, "spc_of_another_database"}}
	f.restart()
	if f.isPaused(survivor) || !f.isPaused(stopped) || len(f.backend.running()) != 1 {
		t.Errorf("running: %v", f.backend.running())
	}
}
