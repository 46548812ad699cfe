package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxCalls bounds a client's calls in flight, those that await approval included.
	maxCalls = 64

	replacedNotice = "[This call ran in a new, empty space, because the earlier one %s. " +
		"Its files, variables and processes are gone.]"
)

// A session is one client's space, and its calls in flight.
type session struct {
	provider SpaceProvider
	// handle, if set, is how the client names the session in each call.
	handle string
	// stopping is closed when the server is, and ends every wait for an approval.
	stopping <-chan struct{}
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	// leaseMu is held while a space is made or destroyed, and taken before mu.
	leaseMu sync.Mutex

	mu       sync.Mutex
	lease    *Lease
	calls    int
	lastSeen time.Time
	// nextNotice is what to tell the model once it has a new space. It then becomes notice, which the next
	// result carries.
	nextNotice, notice string
	// parked holds the calls whose question is with the client, by request state.
	parked map[string]*call
}

func newSession(provider SpaceProvider, stopping <-chan struct{}) *session {
	s := &session{provider: provider, stopping: stopping, lastSeen: time.Now(), parked: map[string]*call{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// begin runs work as one of the session's calls.
func (s *session) begin(work func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		return errors.New("the session has ended")
	case s.calls == maxCalls:
		return fmt.Errorf("%d calls are in flight; wait for one to end", maxCalls)
	}
	s.calls++
	s.running.Go(func() {
		work()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls, s.lastSeen = s.calls-1, time.Now()
	})
	return nil
}

func (s *session) run(ctx context.Context, toolCall tool.Call, observer space.Observer) tool.Result {
	lease, err := s.acquire()
	if err != nil {
		return failure(fmt.Errorf("there is no space to run this in: %w", err))
	}
	if ctx.Err() != nil {
		return failure(ctx.Err())
	}
	runner := lease.Runner
	runner.Capabilities = s.provider.Capabilities
	result := runner.Run(ctx, toolCall, observer)
	gone := result.Code == protocol.CodeSpaceNotFound ||
		lease.Runner.Space.Scratch() && result.Code == protocol.CodeUnavailable
	if gone && !lease.Existing {
		// The call is not retried in the new space: it was meant for the files that are gone, and may have run
		// in part.
		result.Text += "\n[The next call gets a new, empty space.]"
		_ = s.release("was lost", func() bool { return s.lease == lease }) // nothing is left to save
	}
	return result
}

// acquire makes the space under the session's context, so that an image pull goes on if the call is cancelled.
func (s *session) acquire() (*Lease, error) {
	s.leaseMu.Lock()
	defer s.leaseMu.Unlock()
	if s.lease != nil {
		return s.lease, nil
	}
	lease, err := s.provider.Open(s.ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease = &lease
	if !lease.Existing {
		s.notice = s.nextNotice
	}
	return s.lease, nil
}

// release ends the lease if shouldRelease, which is called under mu, returns true. reason goes into
// replacedNotice.
func (s *session) release(reason string, shouldRelease func() bool) error {
	s.leaseMu.Lock()
	defer s.leaseMu.Unlock()
	s.mu.Lock()
	lease := s.lease
	if lease == nil || !shouldRelease() {
		s.mu.Unlock()
		return nil
	}
	s.lease, s.nextNotice = nil, fmt.Sprintf(replacedNotice, reason)
	s.mu.Unlock()
	if lease.Release == nil {
		return nil
	}
	return lease.Release()
}

// releaseIdle gives up the space, unless a call has just begun. The session goes on.
func (s *session) releaseIdle() error {
	return s.release("was destroyed after going unused", func() bool { return s.calls == 0 })
}

// close cancels the calls, and gives up the space once they have ended.
func (s *session) close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
	return s.release("ended", func() bool { return true })
}

func (s *session) touch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastSeen = time.Now()
}

// idleTime returns how long the client has been idle, which is zero during a call, and whether it has a call or
// a space of its own that ending the session would lose.
func (s *session) idleTime() (idle time.Duration, inUse bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls > 0 {
		return 0, true
	}
	return time.Since(s.lastSeen), s.lease != nil && !s.lease.Existing
}

func (s *session) takeNotice() (notice string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	notice, s.notice = s.notice, ""
	return notice
}
