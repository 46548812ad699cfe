package space_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

func TestRetentionLeavesNoFilesWithoutARecord(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, space.Options{Timeouts: space.Timeouts{Retention: time.Second}}), t.Context()
	const id = "spc_unremoved"
	stray, err := f.backend.Start(ctx, id, sandbox.Spec{Image: sandbox.HostImage, Limits: protocol.DefaultLimits()})
	must(t, err)
	must(t, stray.Keep(ctx))
	must(t, stray.Stop(ctx))
	must(t, f.options.Store.CreateSpace(ctx, store.Space{ID: id}))
	must(t, f.options.Store.DestroySpace(ctx, id, time.Now().Add(-time.Hour)))
	eventually(t, "the record is gone", func() bool { return errOf(f.Get(ctx, admin, id)) != nil })
	if kept := f.kept(); len(kept) > 0 {
		t.Errorf("files of %v are left", kept)
	}
}

// stubborn is a real backend that also has files which it cannot remove. As
// Docker's does, it may find that out only after Remove has returned.
type stubborn struct {
	sandbox.Backend
	stuck []string
}

func (s stubborn) Kept(ctx context.Context) ([]string, error) {
	kept, err := s.Backend.Kept(ctx)
	return append(kept, s.stuck...), err
}

func (s stubborn) Remove(ctx context.Context, id string) error {
	if slices.Index(s.stuck, id)%2 == 1 {
		return errors.New("the disk refuses")
	}
	return s.Backend.Remove(ctx, id)
}

func TestFilesThatWillNotGoKeepTheirOwnRecordsAndNoOther(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, space.Options{}), t.Context()
	ids := make([]string, 100) // more than a batch
	for i := range ids {
		ids[i] = fmt.Sprint("spc_", i)
		must(t, f.options.Store.CreateSpace(ctx, store.Space{ID: ids[i]}))
		must(t, f.options.Store.DestroySpace(ctx, ids[i], time.Unix(int64(i), 0)))
	}
	stuck, last := ids[:len(ids)-1], ids[len(ids)-1]
	f.options.Backend, f.options.Timeouts.Retention = stubborn{f.backend, stuck}, time.Hour
	f.restart()
	eventually(t, "the last record is gone", func() bool { return errOf(f.Get(ctx, admin, last)) != nil })
	for _, id := range stuck {
		must(t, errOf(f.Get(ctx, admin, id)))
	}
}
