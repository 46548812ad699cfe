package space_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAHandleOnASpaceThatHasEndedRefusesEveryCall(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, space.Options{}), t.Context()
	destroyed, expired := f.space(f.create(protocol.SpaceOptions{})), f.space(f.create(protocol.SpaceOptions{}))
	must(t, errOf(f.Destroy(ctx, alice, destroyed.ID())))
	f.EndLifetime(expired.ID())
	for how, h := range map[string]space.Space{"destroyed": destroyed, "expired": expired} {
		_, _, openErr := h.Files().Open(ctx, "a")
		_, _, previewErr := h.Ports().CreatePreview(ctx, protocol.PreviewOptions{Port: 80}, nil)
		for _, err := range []error{
			openErr, previewErr, h.CheckDesktop(), h.Keep(ctx),
			errOf(h.Run(ctx, script("true"), space.Observer{})),
			errOf(h.Exec(ctx, space.Command{Argv: []string{"true"}})),
			errOf(h.Update(ctx, protocol.SpaceUpdate{})),
			errOf(h.Extend(ctx, time.Hour)),
			errOf(h.Pause(ctx)),
			errOf(h.Usage(ctx)),
			errOf(h.Snapshot(ctx, protocol.SnapshotOptions{Name: "late"})),
			errOf(h.Fork(ctx, protocol.ForkOptions{})),
			errOf(h.Files().Stat(ctx, "a")),
			errOf(h.Files().Write(ctx, "a", strings.NewReader(""))),
			errOf(h.Processes().Start(ctx, protocol.ProcessOptions{Command: "true"}, nil)),
			errOf(h.Processes().Get(ctx, "prc_a")),
			errOf(h.Kernels().List(ctx)),
			errOf(h.Ports().Dial(ctx, 80)),
		} {
			refused(t, err, protocol.CodeSpaceNotFound, how)
		}
	}
}

// stuckStarts is a real backend whose starts last until they are cancelled.
type stuckStarts struct {
	sandbox.Backend
	began chan struct{}
}

func (b stuckStarts) Start(ctx context.Context, _ string, _ sandbox.Spec) (sandbox.Sandbox, error) {
	b.began <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAStartThatHangsHoldsUpNeitherOtherCallsNorTheDestruction(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	stuck := stuckStarts{f.backend, make(chan struct{}, 1)}
	f.options.Backend = stuck
	f.restart()
	h, ended := f.space(id), make(chan error)
	go func() { ended <- errOf(h.Files().Stat(ctx, ".")) }()
	<-stuck.began

	must(t, errOf(h.Extend(ctx, time.Hour)))
	impatient, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	if _, err := h.Files().Stat(impatient, "."); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a caller who gave up got %v", err)
	}
	must(t, errOf(f.Destroy(ctx, alice, id)))
	refused(t, <-ended, protocol.CodeSpaceNotFound, "destroyed")
	if kept := f.kept(); len(kept) > 0 {
		t.Errorf("files are left: %q", kept)
	}
}
