package space

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// kind says what is kept of a space.
type kind int

const (
	lasting  kind = iota // its record, its files and its runs
	oneShot              // its run
	scratch              // nothing
	detached             // its files, once Keep is called
)

const (
	stopTimeout = time.Minute
	maxParallel = 8
)

// A space is a live space, with its sandbox if that is running.
type space struct {
	id, keyID string
	kind      kind
	service   *Service
	gate      *egress.Gate
	// auditLog is nil where nothing is recorded.
	auditLog *auditLog

	// life ends when the space does or the service closes. Its cause says which.
	life context.Context
	end  context.CancelCauseFunc

	// record and rules are replaced whole, under mu, so readers never wait for a start.
	record atomic.Pointer[store.Space]
	rules  atomic.Pointer[policy.Policy]
	// busy counts runs and commands, and users counts those with transfers and
	// snapshots. Both rise before these ask for the guest.
	busy, users atomic.Int32
	lastUsed    atomic.Pointer[time.Time]
	awake       atomic.Bool
	// usedAt, in Unix microseconds, is what a sliding expiry counts from. It is zero until this service sees a use.
	usedAt atomic.Int64
	cpu    atomic.Pointer[cpuSample]
	// unreviewed asks review to look at the space.
	unreviewed atomic.Bool
	// hadProcess is what the last look for an idle space found.
	hadProcess atomic.Bool
	// editing is a lock for edits that a cancelled run need not wait for.
	editing    chan struct{}
	kernels    kernelStates
	clock      clock
	modules    modules
	attendants attendants
	// portWaiters counts the connections that wait for one of portSlots.
	portWaiters atomic.Int32
	// portSlots is a semaphore for connections to the space's ports.
	portSlots chan struct{}

	// holder, if set, ends the wait for the guest of whoever holds mu.
	holder atomic.Pointer[context.CancelCauseFunc]

	// mu orders every change to the sandbox and the record.
	mu      sync.Mutex
	sandbox sandbox.Sandbox
	// hasFiles is set once the backend is known to keep the space's files.
	hasFiles bool
	// listedAwake is what the space's lease says.
	listedAwake bool
}

func (s *Service) newSpace(record store.Space, rules *policy.Policy, kind kind) *space {
	sp := &space{id: record.ID, keyID: record.KeyID, kind: kind, service: s, editing: make(chan struct{}, 1)}
	sp.life, sp.end = context.WithCancelCause(s.life)
	sp.record.Store(&record)
	sp.setPolicy(rules)
	sp.portSlots = make(chan struct{}, wire.MaxDials)
	sp.gate = sp.newGate(s.dialer)
	if kind != scratch && s.store != nil {
		sp.auditLog = s.auditLog
	}
	return sp
}

func (sp *space) view() protocol.Space { return sp.viewOf(*sp.record.Load()) }

func (sp *space) viewOf(record store.Space) protocol.Space {
	return sp.service.liveView(record, sp.policy(), sp.awake.Load(), sp.busy.Load() > 0)
}

// liveView adds to the view of a record what holds only while the space lives.
func (s *Service) liveView(record store.Space, rules *policy.Policy, awake, busy bool) protocol.Space {
	view := viewOf(record)
	if record.DestroyedAt != nil {
		return view
	}
	view.Volumes, view.MaxTimeout = s.volumesOf(record, rules), rules.MaxTimeout().Milliseconds()
	if busy {
		view.Status = protocol.SpaceRunning
	} else if !awake {
		view.Status = protocol.SpacePaused
	}
	return view
}

func viewOf(record store.Space) protocol.Space {
	view := protocol.Space{
		ID: record.ID, Name: record.Name, Description: record.Description, Status: protocol.SpaceReady,
		Policy: record.Policy, PolicyOverrides: record.PolicyOverrides, Image: record.Image, Limits: record.Limits,
		User: record.User, Volumes: record.Volumes, Capabilities: append([]string{}, record.Capabilities...), Metadata: make(map[string]any, len(record.Metadata)),
		CreatedAt: record.CreatedAt, ExpiresAt: record.ExpiresAt, DestroyedAt: record.DestroyedAt, Interruption: record.Interruption,
	}
	maps.Copy(view.Metadata, record.Metadata)
	if record.DestroyedAt != nil {
		view.Status = protocol.SpaceDestroyed
	}
	return view
}

// within returns a context that also ends when the space does.
func (sp *space) within(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(sp.life, func() { cancel(context.Cause(sp.life)) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

// currentSandbox returns the space's sandbox, which may be nil or dead, and starts none.
func (sp *space) currentSandbox() sandbox.Sandbox {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	return sp.sandbox
}

// guest returns the space's guest, and starts its sandbox if need be.
func (sp *space) guest(ctx context.Context) (*guestclient.Client, error) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if err := sp.wakeLocked(ctx); err != nil {
		return nil, err
	}
	return sp.sandbox.Guest(), nil
}

func (sp *space) wakeLocked(ctx context.Context) error {
	if err := context.Cause(sp.life); err != nil || alive(sp.sandbox) {
		return err
	}
	if sp.service.cluster != nil && sp.hasFiles {
		if _, err := sp.inspectLocked(ctx); err != nil {
			return orCause(sp.life, err)
		}
	}
	return sp.connectLocked(ctx)
}

// connectLocked is wakeLocked for a space with no live sandbox, once any cluster has been asked about it.
func (sp *space) connectLocked(ctx context.Context) error {
	if err := context.Cause(sp.life); err != nil {
		return err
	}
	if sp.service.cluster != nil && sp.hasFiles {
		if err := sp.hangUpLocked(); err != nil { // the sandbox may be running still
			return err
		}
	}
	spec, err := sp.spec(*sp.record.Load(), sp.policy())
	if err != nil {
		return err
	}
	return sp.restartLocked(ctx, spec)
}

func alive(box sandbox.Sandbox) bool {
	if box == nil {
		return false
	}
	select {
	case <-box.Guest().Done():
		return false
	default:
		return true
	}
}

func (sp *space) restartLocked(ctx context.Context, spec sandbox.Spec) error {
	if sp.kind != lasting && !sp.hasFiles {
		return sp.explain(guestclient.ErrGone) // new, empty files must not pass for the old
	}
	if !sp.hasFiles {
		return protocol.Errorf(protocol.CodeConflict, "the files of space %s are not here; start the server with the --data-dir and --backend that made it, or destroy the space", sp.id)
	}
	if err := sp.stopLocked(); err != nil {
		return err
	}
	ctx, cancel := sp.within(ctx)
	defer cancel(nil)
	box, err := sp.service.backend.Start(ctx, sp.id, spec)
	if err != nil {
		sp.attachLocked(nil)
		return orCause(ctx, err)
	}
	sp.attachLocked(box)
	return nil
}

// orCause returns why ctx ended if it has, since err is then only a symptom.
func orCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (sp *space) attachLocked(box sandbox.Sandbox) {
	if box != nil {
		box.Guest().Serve(sp.handlers())
	}
	sp.sandbox = box
	sp.touch()
	sp.awake.Store(box != nil)
	sp.listAwakeLocked()
}

// reshapeLocked puts a new spec into force, or leaves the old one.
func (sp *space) reshapeLocked(ctx context.Context, old, spec sandbox.Spec) error {
	if sp.service.cluster != nil { // a sandbox with no connection may be running, and have the only files
		if err := sp.wakeLocked(ctx); err != nil && (sp.service.backend.Traits().Ephemeral || context.Cause(sp.life) != nil || sp.service.fit() != nil) {
			return err
		}
	}
	if alive(sp.sandbox) {
		err := sandbox.ErrNeedsRestart
		if old.Limits = spec.Limits; old == spec {
			err = sp.sandbox.SetLimits(ctx, spec.Limits)
		}
		switch {
		case !errors.Is(err, sandbox.ErrNeedsRestart):
			return sp.explain(err)
		case sp.kind != lasting:
			return protocol.Errorf(protocol.CodeConflict, "this change needs a restart, which would lose the temporary files of space %s; make a new space with it", sp.id)
		case sp.service.backend.Traits().Ephemeral:
			return sp.service.needsLastingFiles("a change that needs a restart")
		case sp.busy.Load() > 0:
			return protocol.Errorf(protocol.CodeConflict, "this change needs a restart of space %s, which has a run in progress; wait for it or cancel it", sp.id)
		}
	}
	if err := sp.noteLostInstallsLocked(ctx); err != nil {
		return err
	}
	// If this fails, the next use starts the sandbox as it is recorded.
	return sp.restartLocked(ctx, spec)
}

func (sp *space) stop() error {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	return sp.stopLocked()
}

func (sp *space) stopLocked() error {
	if sp.sandbox == nil {
		return nil
	}
	if err := stopSandbox(sp.sandbox); err != nil {
		return fmt.Errorf("stop the sandbox of %s: %w", sp.id, err)
	}
	sp.attachLocked(nil)
	return nil
}

// stopSandbox takes no context: a caller who has left must not leave it half done.
func stopSandbox(box sandbox.Sandbox) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return box.Stop(ctx)
}

// inParallel calls do for every item, several at once, and returns the first error.
func inParallel[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
