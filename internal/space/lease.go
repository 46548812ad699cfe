package space

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// Among replicas, each space is live in one service: that which holds its
// lease. All that concerns the space happens there, as on a single server.

// errStranded is for a space whose holder is dead, and whose files are out of this service's reach.
var errStranded = protocol.Errorf(protocol.CodeUnavailable, "the server that has this space's files is away; start it again, or destroy the space")

// findSite returns "" for a service that keeps no leases.
func (s *Service) findSite() (string, error) {
	switch {
	case s.cluster != nil:
		return s.backend.Traits().Cluster, nil
	case s.member == nil:
		return "", nil
	}
	id, err := s.options.Dir.ID(datadir.InstallationFile)
	return s.backend.Traits().Backend + ":" + id, err
}

// holderID is what this service's leases name. A lone server's need no change when it restarts.
func (s *Service) holderID() string {
	if s.member == nil {
		return ""
	}
	return s.member.ID()
}

func (s *Service) ownerAlive(id string) bool { return replica.OwnerAlive(s.member, s.options.Dir, id) }

// Locate returns the id of the replica that must answer for a space, or "" if
// this service must. It takes over a space whose holder has died.
func (s *Service) Locate(ctx context.Context, caller Caller, id string) (replicaID string, err error) {
	if s.member == nil {
		return "", nil
	}
	if sp := s.held(Caller{Admin: true}, id); sp != nil {
		return s.handOver(ctx, sp)
	}
	record, err := s.store.GetSpace(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return s.locateOneShot(ctx, id)
	case err != nil || record.DestroyedAt != nil || !caller.sees(record.KeyID):
		return "", err
	}
	if replicaID, err = s.adopt(ctx, id, s.listKept(ctx)); errors.Is(err, errStranded) {
		return "", nil // it can be read and destroyed from here, and any other use says why not
	}
	return replicaID, err
}

func (s *Service) locateOneShot(ctx context.Context, id string) (string, error) {
	owner, err := s.store.OwnerOfRunningRun(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && (owner == s.member.ID() || !s.member.Alive(owner)) {
		return "", nil
	}
	return owner, err
}

// adopt takes charge of a space unless a live replica has it, whose id it then
// returns. Of a space that has ended, it finishes the clean-up.
func (s *Service) adopt(ctx context.Context, id string, kept keptList) (holderID string, err error) {
	leave, err := s.settling.Lock(ctx, id)
	if err != nil {
		return "", err
	}
	defer leave()
	for s.held(Caller{Admin: true}, id) == nil {
		lease, err := s.store.GetLease(ctx, id)
		switch {
		case errors.Is(err, store.ErrNotFound): // it has been destroyed meanwhile
			return "", nil
		case err != nil:
			return "", err
		case lease.HolderID != s.member.ID() && s.member.Alive(lease.HolderID):
			return lease.HolderID, nil
		case lease.Site != s.site:
			return "", errStranded
		}
		if err := s.takeOver(ctx, lease, kept); !errors.Is(err, store.ErrNotFound) { // or another came first
			return "", err
		}
	}
	return "", nil
}

func (s *Service) takeOver(ctx context.Context, lease store.Lease, kept keptList) error {
	if err := s.begin(); err != nil {
		return err
	}
	defer s.work.Done()
	ctx = context.WithoutCancel(ctx)
	if err := s.store.MoveLease(ctx, lease.SpaceID, lease.HolderID, s.member.ID()); err != nil {
		return err
	}
	record, err := s.store.GetSpace(ctx, lease.SpaceID)
	if errors.Is(err, store.ErrNotFound) || err == nil && record.DestroyedAt != nil {
		return s.removeFiles(lease.SpaceID, record.ImageID)
	}
	if err != nil {
		return err
	}
	sp := s.newSpace(record, s.policyOf(record), lasting)
	if sp.kernels.keys, err = s.store.KernelsOf(ctx, sp.id); err == nil {
		sp.hasFiles, err = s.keeps(kept, sp.id)
	}
	if err != nil {
		sp.end(err)
		return err
	}
	sp.inherit(lease)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spaces[sp.id] = sp
	s.places.ForceAcquire(sp.keyID)
	s.log.Debug("space taken over", "space", sp.id, "from", lease.HolderID)
	return nil
}

// inherit takes a space to be as its lease says, until review has looked.
func (sp *space) inherit(lease store.Lease) {
	sp.listedAwake = lease.Awake
	sp.awake.Store(lease.Awake && sp.service.cluster != nil)
	sp.touch()
	sp.unreviewed.Store(lease.Awake)
}

// A keptList asks the backend for its kept ids when it is first called, and then repeats the answer.
type keptList func() ([]string, error)

func (s *Service) listKept(ctx context.Context) keptList {
	return sync.OnceValues(func() ([]string, error) { return s.backend.Kept(context.WithoutCancel(ctx)) })
}

// keeps reports whether the backend has a space's files. A cluster is asked later, by review.
func (s *Service) keeps(kept keptList, id string) (bool, error) {
	if s.cluster != nil {
		return true, nil
	}
	ids, err := kept()
	return slices.Contains(ids, id), err
}

// handOver gives an idle space to another replica once this one has begun to
// close, so that it need not wait for the runs of other spaces. It returns that replica, or "".
func (s *Service) handOver(ctx context.Context, sp *space) (string, error) {
	select {
	case <-s.leaving:
	default:
		return "", nil
	}
	others := slices.DeleteFunc(s.member.Peers(s.site), func(id string) bool { return id == s.member.ID() })
	if s.cluster == nil || sp.kind != lasting || len(others) == 0 {
		return "", nil
	}
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if sp.inUse() || context.Cause(sp.life) != nil {
		return "", nil
	}
	if err := sp.renewLocked(); err != nil {
		return "", err
	}
	heir := others[rand.IntN(len(others))] //nolint:gosec // it only spreads the load
	s.forget(sp, errShutdown)
	if err := sp.hangUpLocked(); err != nil {
		return "", err
	}
	ctx = context.WithoutCancel(ctx) // or a caller who hangs up would leave it with nobody
	if err := s.store.MoveLease(ctx, sp.id, s.member.ID(), heir); err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", fmt.Errorf("hand over %s: %w", sp.id, err)
	}
	return heir, nil
}

// Accompany has Close wait for a request that is passed on to another replica,
// as it does for its own runs, until done is called.
func (s *Service) Accompany() (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return func() {}
	}
	s.work.Add(1)
	stop := context.AfterFunc(s.life, s.work.Done)
	return func() {
		if stop() {
			s.work.Done()
		}
	}
}

// listAwakeLocked lets other replicas list the space's status. If it fails, review tries again.
func (sp *space) listAwakeLocked() {
	s, awake := sp.service, sp.awake.Load()
	if s.site == "" || !sp.hasFiles || awake == sp.listedAwake || context.Cause(sp.life) != nil {
		return
	}
	if s.store.SetAwake(sp.life, store.Lease{SpaceID: sp.id, HolderID: s.holderID(), Awake: awake}) == nil {
		sp.listedAwake = awake
	} else {
		sp.unreviewed.Store(true)
	}
}

// viewer returns a function that views any recorded space, and calls no store.
func (s *Service) viewer(ctx context.Context) (func(store.Space) protocol.Space, error) {
	busy := map[string]bool{}
	if s.member != nil {
		running, err := s.store.RunningRuns(ctx)
		if err != nil {
			return nil, err
		}
		for _, run := range running {
			busy[run.SpaceID] = true
		}
	}
	return func(record store.Space) protocol.Space {
		if sp := s.held(Caller{Admin: true}, record.ID); sp != nil {
			return sp.viewOf(record)
		}
		if s.member == nil || record.DestroyedAt != nil {
			return viewOf(record)
		}
		return s.liveView(record, s.policyOf(record), record.Awake, busy[record.ID])
	}, nil
}
