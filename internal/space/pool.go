package space

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
)

const (
	// Besides the default spec, this many others stay warm, each for this long.
	recentSpecs = 3
	recentFor   = 5 * time.Minute

	// settle lets an answer reach its caller before upkeep competes for the CPU.
	settle = 2 * time.Millisecond
	// maxRetiring bounds the used sandboxes that wait to be stopped.
	maxRetiring = 8

	inspectEvery = 2 * time.Second
)

// An unused is a sandbox that no code has run in, and the id that its space will have.
type unused struct {
	id      string
	sandbox sandbox.Sandbox
}

// A shelf holds the unused sandboxes of one spec, oldest first.
type shelf struct {
	spec   sandbox.Spec
	target int
	ready  []unused
	asked  time.Time
}

func (s *shelf) low() bool { return len(s.ready)*2 < s.target }

// A pool keeps the starting and stopping of sandboxes off a request's path.
// A sandbox leaves it once and never returns.
type pool struct {
	backend sandbox.Backend
	// usual returns the default spec, which changes with the default image.
	usual func(context.Context) (sandbox.Spec, error)
	size  int
	// share returns how much of size falls to this process now.
	share func() int
	log   *slog.Logger

	life     context.Context
	end      context.CancelCauseFunc
	wake     chan struct{}
	retiring chan struct{}
	workers  sync.WaitGroup
	// tending is held while sandboxes that are on no shelf are started or stopped.
	tending sync.Mutex

	mu sync.Mutex
	// shelves has the default spec first, and is empty when size is zero.
	shelves      []*shelf
	holds        int
	hits, misses uint64
}

func newPool(backend sandbox.Backend, usual func(context.Context) (sandbox.Spec, error), size int, share func() int, log *slog.Logger) *pool {
	p := &pool{backend: backend, usual: usual, size: size, share: share, log: log, wake: make(chan struct{}, 1), retiring: make(chan struct{}, maxRetiring)}
	p.life, p.end = context.WithCancelCause(context.Background())
	if size > 0 {
		p.shelves = []*shelf{{}}
		p.follow()
		p.workers.Go(p.maintain)
	}
	return p
}

// take returns an unused sandbox, which it starts if none stands ready.
func (p *pool) take(ctx context.Context, spec sandbox.Spec) (unused, error) {
	if fresh, ok := p.pop(spec); ok {
		return fresh, nil
	}
	fresh, err := p.start(ctx, spec)
	if err == nil {
		p.remember(spec)
	}
	return fresh, err
}

func (p *pool) start(ctx context.Context, spec sandbox.Spec) (unused, error) {
	id := store.NewID("spc_")
	box, err := p.backend.Start(ctx, id, spec)
	return unused{id, box}, err
}

func (p *pool) pop(spec sandbox.Spec) (unused, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if from := p.shelfLocked(spec); from != nil {
		from.asked = time.Now()
		for i, fresh := range from.ready {
			if alive(fresh.sandbox) {
				from.ready = slices.Delete(from.ready, i, i+1)
				p.hits++
				if from.low() {
					p.nudge()
				}
				return fresh, true
			}
		}
	}
	p.misses++
	return unused{}, false
}

func (p *pool) shelfLocked(spec sandbox.Spec) *shelf {
	for _, candidate := range p.shelves {
		if candidate.spec == spec {
			return candidate
		}
	}
	return nil
}

// remember keeps warm a spec that has been seen to start, while there is room.
// No spec pushes another out, so a stream of different ones causes no churn.
func (p *pool) remember(spec sandbox.Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.size > 0 && len(p.shelves) <= recentSpecs && p.shelfLocked(spec) == nil {
		p.shelves = append(p.shelves, &shelf{spec: spec, target: (p.size + 1) / 2, asked: time.Now()})
	}
	p.nudge()
}

// hold puts off refilling any shelf that is not low, until release is called.
// On a small machine a start would slow the command that a caller waits for.
func (p *pool) hold() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.holds--; p.holds == 0 {
			time.AfterFunc(settle, p.nudge)
		}
	}
}

func (p *pool) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// retire calls stop in the background. It waits only when stopping has fallen behind.
func (p *pool) retire(stop func()) {
	p.retiring <- struct{}{}
	finish := func() {
		stop()
		<-p.retiring
	}
	p.mu.Lock()
	if p.life.Err() != nil {
		p.mu.Unlock()
		finish()
		return
	}
	defer p.mu.Unlock()
	p.workers.Go(func() {
		p.pause(settle)
		finish()
	})
}

func (p *pool) pause(duration time.Duration) {
	select {
	case <-p.life.Done():
	case <-time.After(duration):
	}
}

func (p *pool) stats() (ready int, hits, misses uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.shelves {
		ready += len(each.ready)
	}
	return ready, p.hits, p.misses
}

func (p *pool) close() error {
	p.mu.Lock()
	p.end(errShutdown)
	p.mu.Unlock()
	p.workers.Wait()
	var left []unused
	p.mu.Lock()
	for _, each := range p.shelves {
		left, each.ready = append(left, each.ready...), nil
	}
	p.mu.Unlock()
	return inParallel(left, unused.stop)
}

func (u unused) stop() error { return stopSandbox(u.sandbox) }
