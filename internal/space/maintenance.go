package space

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/internal/space/placement"
	"github.com/agent-spaces/spaces/internal/store"
)

const maintenanceInterval = 500 * time.Millisecond

// recover takes over the recorded spaces, and cleans up what dead processes left.
func (s *Service) recover(ctx context.Context) error {
	complete, err := s.leaser.Recover(ctx)
	if !complete { // a snapshot may then be in use by a space that is not live yet
		return err
	}
	if s.traits.Cluster == "" {
		// Sandboxes that outlived the last server must pass neither for paused nor for unused.
		// A cluster may be slow to answer, so there this is left to the background.
		survivors := filter(s.spaces.all(), func(sp *space) bool { return sp.hasFiles })
		if err := parallel.Each(survivors, (*space).reconcile); err != nil {
			s.log.Error("cannot connect to a space that is still running", "error", err)
		}
	}
	err = destroyExpired(ctx, s.spaces.all())
	return errors.Join(err, s.images.Sweep(ctx))
}

// startMaintenance starts the background jobs of a service with a store.
func (s *Service) startMaintenance(database *store.Store) {
	// Each job has its own goroutine, so that a slow one delays no other. All wait out an outage.
	repeat := func(failure string, job func() error) {
		s.background.Go(func() {
			for ticks := time.Tick(maintenanceInterval); ; {
				select {
				case <-s.life.Done():
					return
				case <-ticks:
				}
				if s.checkHealthy() != nil {
					continue
				}
				if err := job(); err != nil && !errors.Is(err, errShutdown) {
					s.log.Error(failure, "error", err)
				}
			}
		})
	}
	watcher := processWatcher{interval: s.timeouts.renewalInterval(), last: time.Now()}
	repeat("cannot destroy an expired space", func() error { return destroyExpired(s.life, s.spaces.all()) })
	repeat("cannot put off a space's expiry", func() error { return renewExpiries(s.spaces.all()) })
	repeat("cannot look for a space's processes", func() error { return watcher.lookIfDue(s.spaces.all()) })
	repeat("cannot connect to a space again", func() error { return reconcile(s.spaces.all()) })
	repeat("cannot take over from a dead replica", func() error { return s.leaser.Maintain(s.life) })
	if s.timeouts.IdleSleep > 0 {
		repeat("cannot pause an idle space", func() error { return pauseIdle(s.spaces.all()) })
	}
	if s.timeouts.KeepFrozen > 0 {
		repeat("cannot stop a frozen space", func() error { return stopLongFrozen(s.spaces.all()) })
	}
	if s.timeouts.Retention > 0 {
		pruner := history.Pruner{
			Store: database, Retention: s.timeouts.Retention, RemoveLeftovers: s.leaser.RemoveLeftovers,
		}
		repeat("cannot delete old history", func() error { return pruner.PruneIfDue(s.life) })
	}
}

// callbacks is the service as placement and the catalog see it.
type callbacks struct{ service *Service }

func (c callbacks) Admit() (done func(), err error) { return c.service.admit() }
func (c callbacks) Alive(ownerID string) bool       { return c.service.leaser.Alive(ownerID) }
func (c callbacks) Holds(spaceID string) bool       { return c.service.spaces.get(spaceID) != nil }
func (c callbacks) ReleaseImage(imageID string)     { c.service.images.Release(imageID) }
func (c callbacks) DropPooled(imageID string)       { c.service.pool.Drop(imageID) }

// Hold takes a space to be as its lease says, until reconcile has looked.
func (c callbacks) Hold(found placement.Recovered) {
	s := c.service
	sp := s.newSpace(found.Record, s.rules.policyOf(found.Record, s.log), lasting)
	sp.kernels.keys, sp.hasFiles, sp.leasedAwake = found.Kernels, found.HasFiles, found.Awake
	sp.needsReconcile.Store(found.Awake)
	if found.Awake && sp.inCluster() {
		sp.state = disconnected
		sp.awake.Store(true)
	}
	s.spaces.slots.ForceAcquire(sp.keyID)
	s.spaces.add(sp)
}

func (c callbacks) Destroy(ctx context.Context, spaceID string) error {
	if sp := c.service.spaces.get(spaceID); sp != nil {
		return sp.destroy(ctx)
	}
	return nil
}

func (c callbacks) SpaceOn(imageID string) (spaceID, keyID string) {
	for _, sp := range c.service.spaces.all() {
		if sp.record().ImageID == imageID {
			return sp.id, sp.keyID
		}
	}
	return "", ""
}
