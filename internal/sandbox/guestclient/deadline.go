package guestclient

import (
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// maxLateBytes is more than an honest guest can have left to send of a command or a cell that it has ended.
const maxLateBytes = wire.MaxResultsBytes + 8<<20

// A deadline calls expire when its time is up. Time spent in the caller's writer does not count, since a slow
// reader is not the guest's fault. That ends after maxLateBytes, or a flood of output could postpone it for
// ever.
type deadline struct {
	expire func()

	mu sync.Mutex
	// due is the original deadline, and at the same postponed by the writer's time.
	due, at         time.Time
	lateBytes       int
	timer           *time.Timer
	paused, stopped bool
}

// tighten sets the deadline, unless it has an earlier one.
func (d *deadline) tighten(duration time.Duration) {
	d.change(func() {
		at := time.Now().Add(duration)
		if d.at.IsZero() || at.Before(d.at) {
			d.at = at
		}
		if d.due.IsZero() || at.Before(d.due) {
			d.due = at
		}
	})
}

// pause stops the clock while the caller's writer takes a frame of that size.
func (d *deadline) pause(size int) (resume func()) {
	since := time.Now()
	d.change(func() {
		if !d.due.IsZero() && since.After(d.due) {
			d.lateBytes += size + 5 // with its header, so that empty frames count
		}
		d.paused = d.lateBytes <= maxLateBytes
		if !d.paused {
			d.at = d.due
		}
	})
	return func() {
		d.change(func() {
			if d.paused && !d.at.IsZero() {
				d.at = d.at.Add(time.Since(since))
			}
			d.paused = false
		})
	}
}

func (d *deadline) stop() { d.change(func() { d.stopped = true }) }

func (d *deadline) change(apply func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	apply()
	running := !d.at.IsZero() && !d.paused && !d.stopped
	switch {
	case d.timer == nil && running:
		d.timer = time.AfterFunc(time.Until(d.at), d.expire)
	case running:
		d.timer.Reset(time.Until(d.at))
	case d.timer != nil:
		d.timer.Stop()
	}
}
