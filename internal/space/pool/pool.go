// Package pool keeps new sandboxes ready, and stops used ones in the background, so that a request waits for neither.
//
// Sandboxes with equal specs share a bucket. A sandbox is never reused: it leaves the pool once and never returns.
package pool

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/internal/store"
)

const (
	// Besides the default spec, this many others stay warm, each for this long.
	recentSpecs = 3
	recentFor   = 5 * time.Minute

	// upkeepDelay lets an answer reach its caller before upkeep competes for the CPU.
	upkeepDelay = 2 * time.Millisecond
	// maxRetiring bounds the used sandboxes that wait to be stopped.
	maxRetiring = 8

	checkInterval = 2 * time.Second
)

// A Sandbox is one that no code has run in, and the id that its space will have.
type Sandbox struct {
	ID      string
	Sandbox sandbox.Sandbox
}

// A bucket holds the unused sandboxes of one spec, oldest first.
type bucket struct {
	spec     sandbox.Spec
	target   int
	ready    []Sandbox
	lastUsed time.Time
}

func (b *bucket) low() bool { return len(b.ready)*2 < b.target }

// Options configure a Pool.
type Options struct {
	Backend sandbox.Backend
	// DefaultSpec is that of a space that asks for nothing. It changes with the default image.
	DefaultSpec func(context.Context) (sandbox.Spec, error)
	// Size is how many sandboxes of that spec are ready among all replicas, and Share is this process's part now.
	Size  int
	Share func() int
	Log   *slog.Logger
}

// A Pool starts and stops sandboxes ahead of and after their use. Its methods may run at once.
type Pool struct {
	Options

	life     context.Context
	end      context.CancelCauseFunc
	wake     chan struct{}
	retiring chan struct{}
	workers  sync.WaitGroup
	// maintaining is held while sandboxes that are in no bucket are started or stopped.
	maintaining sync.Mutex

	mu sync.Mutex
	// buckets has the default spec first, and is empty when Size is zero.
	buckets      []*bucket
	deferrals    int
	hits, misses uint64
}

// New returns a pool that has begun to fill, and must be closed.
func New(options Options) *Pool {
	p := &Pool{Options: options, wake: make(chan struct{}, 1), retiring: make(chan struct{}, maxRetiring)}
	p.life, p.end = context.WithCancelCause(context.Background())
	if p.Size > 0 {
		p.buckets = []*bucket{{}}
		p.syncDefault()
		p.workers.Go(p.maintain)
	}
	return p
}

// Take returns an unused sandbox, which it starts if none is ready.
func (p *Pool) Take(ctx context.Context, spec sandbox.Spec) (Sandbox, error) {
	if fresh, ok := p.pop(spec); ok {
		return fresh, nil
	}
	fresh, err := p.Start(ctx, spec)
	if err == nil {
		p.remember(spec)
	}
	return fresh, err
}

// Start starts a sandbox of a spec that is not worth keeping ready.
func (p *Pool) Start(ctx context.Context, spec sandbox.Spec) (Sandbox, error) {
	id := store.NewID("spc_")
	box, err := p.Backend.Start(ctx, id, spec)
	return Sandbox{id, box}, err
}

func (p *Pool) pop(spec sandbox.Spec) (Sandbox, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if from := p.bucketLocked(spec); from != nil {
		from.lastUsed = time.Now()
		for i, fresh := range from.ready {
			if sandbox.Connected(fresh.Sandbox) {
				from.ready = slices.Delete(from.ready, i, i+1)
				p.hits++
				if from.low() {
					p.wakeUp()
				}
				return fresh, true
			}
		}
	}
	p.misses++
	return Sandbox{}, false
}

func (p *Pool) bucketLocked(spec sandbox.Spec) *bucket {
	for _, candidate := range p.buckets {
		if candidate.spec == spec {
			return candidate
		}
	}
	return nil
}

// remember keeps warm a spec that has been seen to start, while there is room.
// No spec pushes another out, so a stream of different ones causes no churn.
func (p *Pool) remember(spec sandbox.Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Size > 0 && len(p.buckets) <= recentSpecs && p.bucketLocked(spec) == nil {
		p.buckets = append(p.buckets, &bucket{spec: spec, target: (p.Size + 1) / 2, lastUsed: time.Now()})
	}
	p.wakeUp()
}

// DeferRefill puts off refilling any bucket that is not low, until release is called.
// On a small machine a start would slow the command that a caller waits for.
func (p *Pool) DeferRefill() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deferrals++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.deferrals--
		if p.deferrals == 0 {
			time.AfterFunc(upkeepDelay, p.wakeUp)
		}
	}
}

func (p *Pool) wakeUp() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Retire calls stop in the background. It waits only when stopping has fallen behind.
func (p *Pool) Retire(stop func()) {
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
		p.sleep(upkeepDelay)
		finish()
	})
}

func (p *Pool) sleep(duration time.Duration) {
	select {
	case <-p.life.Done():
	case <-time.After(duration):
	}
}

// Stats counts the sandboxes that are ready, and the calls of Take by whether one was.
func (p *Pool) Stats() (ready int, hits, misses uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.buckets {
		ready += len(each.ready)
	}
	return ready, p.hits, p.misses
}

// Close stops the unused sandboxes, and waits for those that are retiring.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.end(nil)
	p.mu.Unlock()
	p.workers.Wait()
	var left []Sandbox
	p.mu.Lock()
	for _, each := range p.buckets {
		left, each.ready = append(left, each.ready...), nil
	}
	p.mu.Unlock()
	return parallel.Each(left, Sandbox.stop)
}

func (s Sandbox) stop() error { return sandbox.Stop(s.Sandbox) }
