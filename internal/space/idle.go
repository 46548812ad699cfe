package space

import (
	"context"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/parallel"
)

const (
	// idleCheckTimeout bounds how long a guest can hold up the question whether it is idle.
	idleCheckTimeout = 5 * time.Second
	// quietDivisor gives the further part of IdleSleep for which kernels are watched before they are frozen.
	quietDivisor = 10
	// minCPUPeriod keeps a tick or two of a coarse clock from passing for work.
	minCPUPeriod = 3 * time.Second
)

// pauseIdle pauses the spaces that nobody has used lately and that have no process, and freezes those
// whose only processes are kernels and sessions that wait.
func pauseIdle(spaces []*space) error {
	return parallel.Each(filter(spaces, (*space).isIdle), (*space).pauseIfIdle)
}

func (sp *space) isIdle() bool {
	return sp.kind.recorded && sp.awake.Load() && sp.pause.Load() == nil && !sp.ports.inUse() &&
		sp.outbound.Load() == 0 && sp.unusedFor(sp.service.timeouts.IdleSleep)
}

// mayStopUnasked reports whether a stop would keep all of the space's files.
func (sp *space) mayStopUnasked() bool { return !sp.service.traits.Ephemeral && !sp.losesInstalls() }

func (sp *space) pauseIfIdle() error {
	client, _ := sp.runningGuest(sp.life) // if the space has ended, so does enter
	if !sp.isIdle() {
		return nil
	}
	// The guest is asked outside a change, so that a slow one holds up no caller. Any use meanwhile shows below.
	since := sp.idleSince.Load()
	change, due := sp.idleChange(client, *since)
	if !due {
		return nil
	}
	if _, err := sp.enter(sp.life, change); err != nil {
		return nil //nolint:nilerr // it is paused, or has ended
	}
	defer sp.settle()
	switch {
	case !sp.isIdle() || sp.idleSince.Load() != since || sp.service.checkHealthy() != nil:
		return nil
	case sp.inCluster() && !sandbox.Connected(sp.box): // it may have processes, and reconcile will connect to it
		return nil
	case change == stopping:
		return sp.stop()
	}
	if sp.freeze() != nil { // it stays awake, as a space at work does
		sp.resetIdle()
	}
	return nil
}

// idleChange says what is due for a space that has been idle since then. client is nil if it has no connection.
func (sp *space) idleChange(client *guestclient.Client, since time.Time) (change state, due bool) {
	if client == nil {
		return stopping, sp.mayStopUnasked()
	}
	watched := sp.idleCPU.Load()
	if watched != nil && watched.at.Before(since) {
		watched = nil
	}
	if watched != nil && time.Since(watched.at) < sp.service.timeouts.IdleSleep/quietDivisor {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(sp.life, idleCheckTimeout)
	defer cancel()
	busy, err := client.Busy(ctx)
	// The last process may have ended just now, and its output must last a whole period.
	if wasBusy := sp.hadProcess.Swap(busy); err == nil && !busy && !wasBusy && sp.mayStopUnasked() {
		return stopping, true
	}
	if busy && mayFreeze(ctx, client) {
		now, err := sampleCPU(ctx, client)
		if err == nil && watched == nil {
			sp.idleCPU.Store(now)
			return 0, false
		}
		if err == nil && !now.showsWorkSince(watched, minCPUPeriod) {
			return freezing, true
		}
	}
	sp.resetIdle()
	return 0, false
}

// mayFreeze spares what a command or a cell left in the background, however quiet: it may be waiting for its time.
func mayFreeze(ctx context.Context, client *guestclient.Client) bool {
	if only, err := runsOnlyKernels(ctx, client); !only || err != nil {
		return false
	}
	leftovers, err := client.HasLeftovers(ctx)
	return err == nil && !leftovers
}
