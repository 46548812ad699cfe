package space

import (
	"cmp"
	"context"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// idlePatience bounds how long a guest can hold up the question whether it is idle.
const idlePatience = 5 * time.Second

// Pause ends a space's processes and stops its sandbox until its next use. It may be repeated.
func (s *Service) Pause(ctx context.Context, caller Caller, id string) (protocol.Space, error) {
	return withSpace(ctx, s, caller, id, func(sp *space) (protocol.Space, error) {
		sp.mu.Lock()
		defer sp.mu.Unlock()
		if err := cmp.Or(context.Cause(sp.life), s.needsLastingFiles("a pause")); err != nil {
			return protocol.Space{}, err
		}
		if s.cluster != nil && sp.awake.Load() { // it may run with no connection
			if err := sp.wakeLocked(ctx); err != nil {
				return protocol.Space{}, err
			}
		}
		if sp.inUse() {
			return protocol.Space{}, protocol.Errorf(protocol.CodeConflict, "space %s has a run or a transfer in progress; wait for it or cancel it", id)
		}
		if err := sp.noteLostInstallsLocked(ctx); err != nil {
			return protocol.Space{}, err
		}
		err := sp.stopLocked()
		return sp.view(), err
	})
}

// use keeps the space from a pause and from a sliding expiry until done is called. It comes before asking for the guest.
func (sp *space) use() (done func()) {
	sp.users.Add(1)
	return func() {
		sp.touch()
		sp.noteUse()
		sp.users.Add(-1)
	}
}

// use returns the caller's space, and holds off its pause and the service's Close until done is called.
func (s *Service) use(ctx context.Context, caller Caller, id string) (sp *space, done func(), err error) {
	if err := s.begin(); err != nil {
		return nil, nil, err
	}
	if sp, err = s.usable(ctx, caller, id); err != nil {
		s.work.Done()
		return nil, nil, err
	}
	release := sp.use()
	return sp, func() {
		release()
		s.work.Done()
	}, nil
}

// work is use for a run or a command, which show in the space's status.
func (sp *space) work() (done func()) {
	release := sp.use()
	sp.busy.Add(1)
	return func() {
		release()
		sp.busy.Add(-1)
	}
}

func (sp *space) touch()      { sp.lastUsed.Store(new(time.Now())) }
func (sp *space) inUse() bool { return sp.users.Load() > 0 }

func (sp *space) idleFor(duration time.Duration) bool {
	return sp.kind == lasting && !sp.losesInstalls() && sp.awake.Load() && !sp.inUse() && len(sp.portSlots) == 0 && time.Since(*sp.lastUsed.Load()) >= duration
}

// pauseIdle pauses the spaces that nobody has used lately, and that have no process.
func (s *Service) pauseIdle() error {
	var due []*space
	for _, sp := range s.liveSpaces() {
		if sp.idleFor(s.options.IdleSleep) {
			due = append(due, sp)
		}
	}
	return inParallel(due, func(sp *space) error { return sp.pauseIfIdle(s.options.IdleSleep) })
}

func (sp *space) pauseIfIdle(duration time.Duration) error {
	box := sp.currentSandbox()
	if !sp.idleFor(duration) {
		return nil
	}
	// Asked without the lock, so that a slow guest holds up no caller. Any use meanwhile shows below.
	before := sp.lastUsed.Load()
	if alive(box) {
		ctx, cancel := context.WithTimeout(sp.life, idlePatience)
		defer cancel()
		// The last process may have ended just now, and its output must last a whole period.
		if busy, err := box.Guest().Busy(ctx); sp.hadProcess.Swap(busy) || busy || err != nil {
			sp.touch()
			return nil
		}
	}
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if !sp.idleFor(duration) || sp.lastUsed.Load() != before || sp.service.fit() != nil {
		return nil
	}
	if sp.service.cluster != nil && !alive(sp.sandbox) { // it may have processes, and review will connect to it
		return nil
	}
	return sp.stopLocked()
}
