package space

import "context"

// Locate returns the id of the replica that must answer for a space, or "" if
// this service must. It takes over a space whose holder has died.
func (s *Service) Locate(ctx context.Context, caller Caller, id string) (replicaID string, err error) {
	sp := s.spaces.get(id)
	if sp == nil {
		return s.leaser.Locate(ctx, caller, id)
	}
	if s.calls.isClosing() && sp.kind.recorded {
		return sp.handOver(ctx)
	}
	return "", nil
}

// TrackForward has Close wait for a request that is forwarded to another
// replica, as it does for its own runs, until done is called.
func (s *Service) TrackForward() (done func()) {
	finish, err := s.calls.add()
	if err != nil {
		return func() {}
	}
	stop := context.AfterFunc(s.life, finish)
	return func() {
		if stop() {
			finish()
		}
	}
}

// handOver gives an idle space to another replica while this one closes, so that the
// space need not wait for the runs of others. It returns that replica, or "".
func (sp *space) handOver(ctx context.Context) (string, error) {
	successor, transfer := sp.service.leaser.Successor()
	if successor == "" {
		return "", nil
	}
	ctx = context.WithoutCancel(ctx) // or a caller who hangs up would leave the space with nobody
	if _, err := sp.enter(ctx, updating); err != nil {
		return "", nil //nolint:nilerr // it has ended, which the request will be told
	}
	defer sp.settle()
	if sp.inUse() {
		return "", nil
	}
	if err := sp.renewExpiry(); err != nil {
		return "", err
	}
	// Under the record's lock, so that either this or a destruction comes first.
	err := sp.editRecord(func(*settings) error {
		sp.end(errShutdown)
		return nil
	})
	if err != nil {
		return "", nil //nolint:nilerr // as above
	}
	if err := sp.disconnect(); err != nil {
		return "", err
	}
	if err := transfer(ctx, sp.id); err != nil {
		return "", err
	}
	return successor, nil
}
