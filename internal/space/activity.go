package space

import (
	"sync/atomic"
	"time"
)

// activity is what decides whether a space is idle, and when a sliding expiry comes.
type activity struct {
	// busy counts runs and commands, and users counts those with transfers and snapshots. Callers raise them
	// before they ask for the guest. So a pause either sees them, or has entered its change and makes them wait.
	busy, users atomic.Int32
	// outbound counts what the sandbox has asked of the host and still has open, such as connections.
	outbound  atomic.Int32
	idleSince atomic.Pointer[time.Time]
	// hadProcess is what the last look for an idle space found.
	hadProcess atomic.Bool
	// usedAt, in Unix microseconds, is what a sliding expiry counts from. It is zero until this service sees a use.
	usedAt atomic.Int64
	// cpu is the last sample for the expiry, and idleCPU the first one since the space became idle.
	cpu, idleCPU atomic.Pointer[cpuSample]
}

func (a *activity) inUse() bool { return a.users.Load() > 0 }

func (a *activity) unusedFor(period time.Duration) bool {
	return !a.inUse() && time.Since(*a.idleSince.Load()) >= period
}

// resetIdle puts off an idle pause. The service's own starts and connections do that too.
func (a *activity) resetIdle() { a.idleSince.Store(new(time.Now())) }

// resetLifetime puts off a sliding expiry.
func (a *activity) resetLifetime() { a.usedAt.Store(time.Now().UnixMicro()) }

// markUsed keeps the space from a pause and from a sliding expiry until done is called.
func (a *activity) markUsed() (done func()) {
	a.users.Add(1)
	return func() {
		a.resetIdle()
		a.resetLifetime()
		a.users.Add(-1)
	}
}

// markOutbound keeps a kernel's thread that downloads or polls, with hardly any CPU, from an idle freeze.
func (a *activity) markOutbound() (done func()) {
	a.outbound.Add(1)
	return func() {
		a.resetIdle()
		a.outbound.Add(-1)
	}
}

// markBusy is markUsed for a run or a command, which show in the space's status.
func (a *activity) markBusy() (done func()) {
	release := a.markUsed()
	a.busy.Add(1)
	return func() {
		release()
		a.busy.Add(-1)
	}
}
