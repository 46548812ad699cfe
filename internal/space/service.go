package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/audit"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/internal/space/placement"
	"github.com/agent-spaces/spaces/internal/space/pool"
	"github.com/agent-spaces/spaces/internal/space/vault"
	"github.com/agent-spaces/spaces/protocol"
)

// runEndTimeout is how long to wait for a run whose sandbox has been stopped. Only a stuck observer takes longer.
const runEndTimeout = 5 * time.Second

// A Caller is who asks.
type Caller = auth.Caller

// A Service runs spaces. Its methods may run at once. It holds the spaces
// that it makes, and those in the store that no live replica holds.
type Service struct {
	backend  sandbox.Backend
	traits   sandbox.Traits
	rules    Rules
	timeouts Timeouts
	memory   *quota.Memory
	ownerID  string
	// scratchDir is this process's, in the data directory.
	scratchDir string
	log        *slog.Logger

	history      history.History
	leaser       placement.Leaser
	pool         *pool.Pool
	images       *catalog.Catalog
	secrets      *vault.Vault
	audit        *audit.Log
	previews     previewStore
	capabilities *capability.Registry
	dialer       *egress.Dialer
	keys         auth.Keys
	tenants      tenants
	spaces       spaceTable
	runs         runTable

	calls callGroup
	// life ends, with errShutdown, when Close stops waiting for calls.
	life       context.Context
	abort      context.CancelCauseFunc
	background sync.WaitGroup
	closeOnce  sync.Once
	closeErr   error
}

// New returns a service that has cleaned up after dead processes.
func New(ctx context.Context, options Options) (_ *Service, err error) {
	if options.Backend == nil || options.Store != nil && options.Owner == nil {
		return nil, errors.New("a space service needs a backend, and an owner if it has a store")
	}
	s := &Service{
		backend: options.Backend, traits: options.Backend.Traits(), rules: options.Rules, timeouts: options.Timeouts,
		memory: options.Quotas.Memory, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		history: history.Discard, previews: new(memoryPreviews), dialer: egress.NewDialer(options.Rules.Network),
		spaces: newSpaceTable(options.Quotas), runs: newRunTable(), calls: newCallGroup(),
		secrets: vault.New(options.Store, options.Dir, options.Secrets),
	}
	s.timeouts.Lifetime = cmp.Or(s.timeouts.Lifetime, defaultLifetime)
	s.tenants.enabled = s.traits.Tenants
	if options.Store != nil {
		s.history, s.previews = options.Store, options.Store
	}
	if options.Owner != nil {
		s.ownerID, s.scratchDir = options.Owner.ID, options.Owner.Scratch
	}
	s.leaser, err = placement.New(placement.Options{
		Backend: s.backend, Store: options.Store, Dir: options.Dir, Member: options.Member,
		Holder: callbacks{s}, Log: s.log,
	})
	if err != nil {
		return nil, err
	}
	s.life, s.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	s.images = catalog.New(catalog.Options{
		Settings: options.Images, Backend: s.backend, Store: options.Store, OwnerID: s.ownerID,
		Shared: options.Member != nil, Spaces: callbacks{s}, Life: s.life, Log: s.log,
	})
	options.Capabilities.Logger = cmp.Or(options.Capabilities.Logger, s.log)
	options.Capabilities.Member, options.Capabilities.Store = options.Member, options.Store
	s.capabilities = capability.NewRegistry(options.Capabilities)
	s.audit = audit.New(s.history, s.log)
	if options.Store != nil {
		s.background.Go(s.keys.Watch(s.life, options.Store, s.log)) // first, since a recovered space may have processes
		if err := s.recover(ctx); err != nil {
			s.abort(err)
			s.capabilities.Close()
			return nil, fmt.Errorf("recover the state of spaces: %w", err)
		}
		s.startMaintenance(options.Store)
		if err := s.secrets.CheckKey(ctx); err != nil {
			s.log.Error("cannot decrypt secrets, so spaces cannot use them", "error", err)
		}
	}
	s.background.Go(s.watchTools)
	s.pool = pool.New(pool.Options{
		Backend: s.backend, DefaultSpec: s.defaultSpec, Size: options.PoolSize, Log: s.log,
		Share: func() int { return s.leaser.Share(options.PoolSize) },
	})
	return s, nil
}

// Images returns the images and snapshots that spaces start from.
func (s *Service) Images() *catalog.Catalog { return s.images }

// Secrets returns the secrets that spaces can be granted.
func (s *Service) Secrets() *vault.Vault { return s.secrets }

// Keys returns the contexts that end when API keys are revoked.
func (s *Service) Keys() *auth.Keys { return &s.keys }

// Memory returns the budget that requests share with runs, or nil.
func (s *Service) Memory() *quota.Memory { return s.memory }

// Close refuses new calls, waits for the runs in flight until ctx ends, ends the rest as errors, and stops
// every sandbox that cannot keep its processes for the next service. It closes neither the backend nor the
// store, and may be repeated.
func (s *Service) Close(ctx context.Context) error {
	s.closeOnce.Do(func() {
		s.leaser.Drain()
		idle := s.calls.close()
		select {
		case <-idle:
		case <-ctx.Done():
		}
		if s.checkHealthy() == nil {
			if err := renewExpiries(s.spaces.all()); err != nil {
				s.log.Error("cannot put off a space's expiry", "error", err)
			}
		}
		s.abort(errShutdown)
		s.closeErr = parallel.Each(s.spaces.all(), (*space).shutDown)
		select {
		case <-idle:
		case <-time.After(runEndTimeout):
		}
		s.capabilities.Close()
		s.background.Wait()
		s.audit.Close()
		s.closeErr = errors.Join(s.closeErr, s.pool.Close(), s.secrets.Close())
	})
	return s.closeErr
}

// checkHealthy says why the service must not start or stop any sandbox just now, if it must not.
func (s *Service) checkHealthy() error {
	if err := s.leaser.CheckHealthy(); err != nil {
		return err
	}
	return s.backend.CheckHealthy()
}

// admit begins a call that Close waits for, until done is called.
func (s *Service) admit() (done func(), err error) {
	if err := s.checkHealthy(); err != nil {
		return nil, err
	}
	return s.calls.add()
}

// Ready returns nil if the service can take work.
func (s *Service) Ready(ctx context.Context) error {
	done, err := s.admit()
	if err != nil {
		return err
	}
	defer done()
	return s.history.Ping(ctx)
}

// Stats are a service's figures, for metrics.
type Stats struct {
	// Spaces counts live spaces, one-shots included.
	Spaces int
	// Sandboxes counts the running sandboxes of live spaces.
	Sandboxes int
	// PoolSize counts the unused sandboxes that are ready.
	PoolSize int
	// PoolHits and PoolMisses count new spaces by whether one was ready.
	PoolHits, PoolMisses uint64
	ActiveRuns           int
	// FinishedRuns counts the runs that ended since the service started.
	FinishedRuns map[protocol.RunStatus]uint64
}

// Stats returns the present figures.
func (s *Service) Stats() Stats {
	var stats Stats
	stats.PoolSize, stats.PoolHits, stats.PoolMisses = s.pool.Stats()
	stats.ActiveRuns, stats.FinishedRuns = s.runs.stats()
	for _, sp := range s.spaces.all() {
		stats.Spaces++
		if sp.awake.Load() {
			stats.Sandboxes++
		}
	}
	return stats
}
