package space

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// outagePatience is how long a caller waits for the database to take the end of its run.
const outagePatience = 10 * time.Second

// fit says why the service must not start or stop any sandbox just now, if it must not.
func (s *Service) fit() error {
	if s.member != nil {
		if err := s.member.CheckLease(); err != nil {
			return err
		}
	}
	if s.cluster != nil {
		return s.cluster.CheckHealthy()
	}
	return nil
}

// insist repeats a write in the background until the database is back or the service closes.
func (s *Service) insist(write func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- store.RetryWhileUnavailable(s.life, write) }()
	return result
}

// recordWhole records the end of a run with all its events, whichever of them
// the database took before it went away. It goes on trying after it has failed.
func (r *run) recordWhole() error {
	state := r.state
	events := make([]json.RawMessage, len(state.Events))
	for i, event := range state.Events {
		events[i] = encode(event).encoded
	}
	select {
	case err := <-r.space.service.insist(func() error { return r.store.RewriteRun(r.space.service.life, state, events) }):
		if errors.Is(err, store.ErrNotFound) { // an earlier write did happen, or another replica has ended the run
			var record store.Run
			if record, err = r.store.GetRun(r.space.service.life, state.ID); err == nil {
				r.state = record.Run
			}
		}
		if !errors.Is(err, store.ErrUnavailable) {
			return err
		}
	case <-time.After(outagePatience):
	}
	return protocol.Errorf(protocol.CodeUnavailable, "run %s has been carried out, but the database is away or its disk is full; do not send it again, and read it later", state.ID)
}

// disown ends a run that never began, in case the write that failed did mark it as running.
func (s *Service) disown(r *run) {
	id := r.state.ID
	s.insist(func() error {
		record, err := s.store.GetRun(s.life, id)
		inFlight := s.runsWhere(func(_ *space, other string) bool { return other == id })
		if err != nil || record.Status != protocol.RunRunning || record.OwnerID != s.options.Owner.ID || len(inFlight) > 0 {
			return err
		}
		return s.abandon(s.life, record)
	})
}
