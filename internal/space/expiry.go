package space

import (
	"context"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A space that was given no ttlSeconds has a sliding expiry. A use only notes its time in memory, and the
// record's expiry is moved in the background. So no run pays for a write, and the next server finds it right.

const (
	defaultLifetime = 12 * time.Hour
	// renewalsPerLifetime has the record of a space in constant use written once a minute.
	renewalsPerLifetime = 720
	// A space that uses more than one part in idleCPUDivisor of a CPU is at work.
	idleCPUDivisor = 100
	// maxRemaining keeps an expiry, however often extended, within what dates can say.
	maxRemaining = 100 * 365 * 24 * time.Hour
)

// lifetime is zero for a space that never expires.
func (t Timeouts) lifetime(ttlSeconds *int64) time.Duration {
	if ttlSeconds == nil {
		return t.Lifetime
	}
	return time.Duration(*ttlSeconds) * time.Second
}

func (t Timeouts) renewalInterval() time.Duration { return t.Lifetime / renewalsPerLifetime }

// Extend moves the space's expiry later. A space that never expires stays so, and
// use moves a sliding expiry again once it is under a lifetime away.
func (h Space) Extend(ctx context.Context, duration time.Duration) (protocol.Space, error) {
	if duration <= 0 {
		return protocol.Space{}, protocol.Invalid("duration", "must be more than 0 seconds")
	}
	done, err := h.admit()
	if err != nil {
		return protocol.Space{}, err
	}
	defer done()
	err = h.editRecord(func(next *settings) error {
		if next.record.ExpiresAt == nil {
			return nil
		}
		from := *next.record.ExpiresAt
		if now := store.Now(); from.Before(now) { // a sliding expiry that has not been acted on yet
			from = now
		}
		next.record.ExpiresAt = new(from.Add(duration).Truncate(time.Microsecond))
		if time.Until(*next.record.ExpiresAt) > maxRemaining {
			return protocol.Invalid("duration",
				"would put the expiry over 100 years away; create the space with ttlSeconds 0 instead")
		}
		return h.saveRecord(context.WithoutCancel(ctx), next.record)
	})
	return h.Info(), err
}

func (sp *space) slides() bool { return sp.kind.recorded && sp.record().Sliding }

// slidingExpiry is where the uses that this service has seen put the expiry.
func (sp *space) slidingExpiry() time.Time {
	usedAt := time.UnixMicro(sp.usedAt.Load()).UTC()
	if sp.inUse() || sp.ports.inUse() {
		usedAt = store.Now()
	}
	return usedAt.Add(sp.service.timeouts.Lifetime)
}

// expired reads the wall clock, which unlike a timer counts the time that the machine was suspended.
func (sp *space) expired() bool {
	expiry, now := sp.record().ExpiresAt, time.Now()
	return expiry != nil && !now.Before(*expiry) && (!sp.slides() || !now.Before(sp.slidingExpiry()))
}

// destroyExpired destroys the spaces whose time is up. A snapshot that was asked for in time may finish first.
func destroyExpired(ctx context.Context, spaces []*space) error {
	due := filter(spaces, func(sp *space) bool { return sp.expired() && sp.current() != snapshotting })
	return parallel.Each(due, func(sp *space) error {
		if sp.slides() {
			sp.countProcessesAsUse() // they may have outlived the last server, or a suspended machine
		}
		// It may be used, extended or handed over at the last moment.
		destroyed, err := sp.markDestroyedIf(ctx, func() bool { return sp.expired() && sp.life.Err() == nil })
		if destroyed {
			sp.close()
		}
		return err
	})
}

// renewExpiries records the expiries that use has moved.
func renewExpiries(spaces []*space) error {
	return parallel.Each(filter(spaces, (*space).needsRenewal), (*space).renewExpiry)
}

func (sp *space) needsRenewal() bool {
	return sp.slides() && sp.slidingExpiry().Sub(*sp.record().ExpiresAt) >= sp.service.timeouts.renewalInterval()
}

func (sp *space) renewExpiry() error {
	err := sp.editRecord(func(next *settings) error {
		if !sp.needsRenewal() {
			return nil
		}
		next.record.ExpiresAt = new(sp.slidingExpiry())
		return sp.saveRecord(context.Background(), next.record)
	})
	if sp.life.Err() != nil {
		return nil
	}
	return err
}

// A processWatcher counts running processes as a use of their space.
type processWatcher struct {
	interval time.Duration
	last     time.Time
}

func (w *processWatcher) lookIfDue(spaces []*space) error {
	if time.Since(w.last) < w.interval {
		return nil
	}
	unused := filter(spaces, func(sp *space) bool {
		return sp.slides() && sp.awake.Load() && !sp.inUse() && sp.usedAt.Load() <= w.last.UnixMicro()
	})
	w.last = time.Now()
	return parallel.Each(unused, func(sp *space) error {
		sp.countProcessesAsUse()
		return nil
	})
}

// countProcessesAsUse resets the lifetime if the space has processes, or may have and cannot be asked yet.
func (sp *space) countProcessesAsUse() {
	if sp.checkKey() != nil {
		return // nobody is left to stop them
	}
	if sp.record().Frozen {
		return // they do no work
	}
	client, _ := sp.runningGuest(sp.life) // it fails only for a space that has ended
	if client == nil {
		if sp.needsReconcile.Load() || sp.inCluster() && sp.awake.Load() { // reconcile will connect to it
			sp.resetLifetime()
		}
		return
	}
	ctx, cancel := context.WithTimeout(sp.life, idleCheckTimeout)
	defer cancel()
	if working, err := sp.isWorking(ctx, client); working || err != nil {
		sp.resetLifetime()
	}
}

// A cpuSample is how much CPU time a space had used at a moment.
type cpuSample struct {
	at   time.Time
	used time.Duration
}

func sampleCPU(ctx context.Context, client *guestclient.Client) (*cpuSample, error) {
	usage, err := client.Usage(ctx)
	return &cpuSample{time.Now(), usage.CPU}, err
}

// showsWorkSince takes the time between the two samples to be at least minPeriod.
func (s *cpuSample) showsWorkSince(before *cpuSample, minPeriod time.Duration) bool {
	return s.used-before.used > max(s.at.Sub(before.at), minPeriod)/idleCPUDivisor
}

// isWorking reports whether any process runs, but for kernels and sessions that wait for
// their next command: nobody asked for those, and they never end by themselves.
func (sp *space) isWorking(ctx context.Context, client *guestclient.Client) (bool, error) {
	if busy, err := client.Busy(ctx); !busy {
		return false, err
	}
	if only, err := runsOnlyKernels(ctx, client); !only || err != nil {
		return true, err
	}
	// What a command or a cell left in the background differs from those only by what it does.
	now, err := sampleCPU(ctx, client)
	before := sp.cpu.Swap(now)
	return before == nil || now.showsWorkSince(before, sp.service.timeouts.renewalInterval()), err
}

// runsOnlyKernels reports whether the guest knows of a kernel or a session, and of no other running process.
func runsOnlyKernels(ctx context.Context, client *guestclient.Client) (bool, error) {
	kernels, err := client.Kernels(ctx)
	if err != nil {
		return false, err
	}
	if len(kernels) == 0 {
		if sessions, _ := client.Sessions(ctx); len(sessions) == 0 { // an older guest has none, and refuses
			return false, nil
		}
	}
	processes, err := client.Processes(ctx)
	return !slices.ContainsFunc(processes, func(p wire.ProcessInfo) bool { return p.Exit == nil }), err
}
