package space

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A space that was given no ttlSeconds has a sliding expiry. A use only notes
// its time in memory, and renew moves the record's expiry in the background.

const (
	defaultLifetime = 12 * time.Hour
	// renewalsPerLifetime has the record of a space in constant use written once a minute.
	renewalsPerLifetime = 720
	// A space that uses more than one part in idleCPUDivisor of a CPU is at work.
	idleCPUDivisor = 100
)

// A cpuSample is how much CPU time a space had used at a moment.
type cpuSample struct {
	at   time.Time
	used time.Duration
}

// lifetime is zero for a space that never expires.
func (s *Service) lifetime(ttlSeconds *int64) time.Duration {
	if ttlSeconds == nil {
		return s.options.Lifetime
	}
	return time.Duration(*ttlSeconds) * time.Second
}

func (s *Service) renewalInterval() time.Duration { return s.options.Lifetime / renewalsPerLifetime }

// noteUse restarts a sliding lifetime. Unlike touch, it is not called for the service's own pauses and connections.
func (sp *space) noteUse() { sp.usedAt.Store(time.Now().UnixMicro()) }

func (sp *space) slides() bool { return sp.kind == lasting && sp.record.Load().Sliding }

// slidingExpiry is where the uses that this service has seen put the expiry.
func (sp *space) slidingExpiry() time.Time {
	usedAt := time.UnixMicro(sp.usedAt.Load()).UTC()
	if sp.inUse() || len(sp.portSlots) > 0 {
		usedAt = store.Now()
	}
	return usedAt.Add(sp.service.options.Lifetime)
}

// expired reads the wall clock, which unlike a timer counts the time that the machine was suspended.
func (sp *space) expired() bool {
	expiry, now := sp.record.Load().ExpiresAt, time.Now()
	return expiry != nil && !now.Before(*expiry) && (!sp.slides() || !now.Before(sp.slidingExpiry()))
}

// renew records the expiries that use has moved.
func (s *Service) renew() error {
	due := slices.DeleteFunc(s.liveSpaces(), func(sp *space) bool { return !sp.needsRenewal() })
	return inParallel(due, func(sp *space) error {
		if !sp.mu.TryLock() { // a snapshot may hold it for long, and the next round will do
			return nil
		}
		defer sp.mu.Unlock()
		return sp.renewLocked()
	})
}

func (sp *space) needsRenewal() bool {
	return sp.slides() && sp.slidingExpiry().Sub(*sp.record.Load().ExpiresAt) >= sp.service.renewalInterval()
}

func (sp *space) renewLocked() error {
	record := *sp.record.Load()
	if !sp.needsRenewal() || record.DestroyedAt != nil || sp.service.held(Caller{Admin: true}, sp.id) != sp {
		return nil
	}
	record.ExpiresAt = new(sp.slidingExpiry())
	if err := sp.service.store.UpdateSpace(context.Background(), record); err != nil {
		return fmt.Errorf("record the new expiry of %s: %w", sp.id, err)
	}
	sp.record.Store(&record)
	return nil
}

// processWatcher returns the chore that counts running processes as a use of their space.
func (s *Service) processWatcher() func() error {
	last := time.Now()
	return func() error {
		if time.Since(last) < s.renewalInterval() {
			return nil
		}
		unused := slices.DeleteFunc(s.liveSpaces(), func(sp *space) bool {
			return !sp.slides() || !sp.awake.Load() || sp.inUse() || sp.usedAt.Load() > last.UnixMicro()
		})
		last = time.Now()
		return inParallel(unused, func(sp *space) error {
			sp.noteProcesses()
			return nil
		})
	}
}

// noteProcesses notes a use if the space has processes, or may have and cannot be asked yet.
func (sp *space) noteProcesses() {
	if sp.checkKey() != nil {
		return // nobody is left to stop them
	}
	box := sp.currentSandbox()
	if !alive(box) {
		if sp.unreviewed.Load() || sp.service.cluster != nil && sp.awake.Load() { // review will connect to it
			sp.noteUse()
		}
		return
	}
	ctx, cancel := context.WithTimeout(sp.life, idlePatience)
	defer cancel()
	if working, err := sp.isWorking(ctx, box.Guest()); working || err != nil {
		sp.noteUse()
	}
}

// isWorking reports whether any process runs, but for kernels that wait for
// a cell: nobody asked for those, and they never end by themselves.
func (sp *space) isWorking(ctx context.Context, client *guestclient.Client) (bool, error) {
	if busy, err := client.Busy(ctx); !busy {
		return false, err
	}
	if kernels, err := client.Kernels(ctx); len(kernels) == 0 {
		return true, err
	}
	processes, err := client.Processes(ctx)
	if err != nil || slices.ContainsFunc(processes, func(p wire.ProcessInfo) bool { return p.Exit == nil }) {
		return true, err
	}
	// What a command or a cell left in the background differs from a kernel only by what it does.
	usage, err := client.Usage(ctx)
	now := &cpuSample{time.Now(), usage.CPU}
	before := sp.cpu.Swap(now)
	return before == nil || now.used-before.used > max(now.at.Sub(before.at), sp.service.renewalInterval())/idleCPUDivisor, err
}

// expire destroys the spaces whose time is up.
func (s *Service) expire(ctx context.Context) error {
	// A snapshot that was asked for in time may finish. Waiting for it here would hold up the others.
	due := slices.DeleteFunc(s.liveSpaces(), func(sp *space) bool { return !sp.expired() || sp.holder.Load() != nil })
	return inParallel(due, func(sp *space) error {
		if sp.slides() {
			sp.noteProcesses() // they may have outlived the last server, or a suspended machine
			sp.mu.Lock()
		} else {
			sp.lockToEnd()
		}
		defer sp.mu.Unlock()
		if !sp.expired() || context.Cause(sp.life) != nil { // used, extended or handed over at the last moment
			return nil
		}
		return s.destroyLocked(ctx, sp)
	})
}
