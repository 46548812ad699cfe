// Package space is the one path from every way in to a sandbox. It owns the
// life of spaces, carries out their runs, and keeps their history.
//
// A space is its record plus its files. Its sandbox starts on demand, so a
// space outlives both a guest and the server.
//
// An error that is fit for the caller is a *protocol.Error. Any other, but for
// those of the caller's own context, readers and writers, is a fault of ours.
package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/capability/keylock"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// windDown is how long to wait for runs whose sandbox has been stopped. Only a
// stuck observer holds one for longer.
const windDown = 5 * time.Second

// A Caller is who asks. It sees only its own key's spaces, unless it is an admin.
type Caller struct {
	KeyID string
	Admin bool
}

func (c Caller) sees(keyID string) bool { return c.Admin || c.KeyID == keyID }

// Options configure a Service.
type Options struct {
	Backend sandbox.Backend
	// Store is nil for a service that keeps no history, whose only spaces are
	// those of RunOnce, Scratch and OpenDetached.
	Store *store.Store
	// Dir and Owner tell the runs of live processes from those of dead ones.
	Dir   datadir.Dir
	Owner *datadir.Owner
	// Member takes that job from Dir where replicas share the Store. Its id is Owner's.
	Member *replica.Member
	// DefaultImage defaults to the backend's.
	DefaultImage string
	// MaxSpaces caps live spaces, one-shots included. Zero means no cap.
	MaxSpaces int
	// KeyShare is each key's share of those.
	KeyShare quota.Limit
	// Memory is the budget for requests' bodies and buffered events. The default has no limit.
	Memory *quota.Memory
	// MaxSnapshots caps the snapshots of each key but an admin's. Zero means no cap.
	MaxSnapshots int
	// IdleSleep is how long a space with no use and no process stays awake. Zero means for ever.
	IdleSleep time.Duration
	// Lifetime is how long a space with no ttlSeconds outlasts its last use. The default is 12 hours.
	Lifetime time.Duration
	// Retention is how long the store keeps what has ended. Zero means for ever.
	Retention time.Duration
	// ForbidRoot refuses spaces that run as their own root.
	ForbidRoot bool
	// Volumes holds what callers may mount, by name.
	Volumes map[string]Volume
	// Mounts are the local user's, and show in every space.
	Mounts []sandbox.Mount
	// Snapshots, if set, lists those that a service with no store may start from.
	Snapshots func() ([]store.Snapshot, error)
	// PoolSize is how many unused sandboxes of the default kind stand ready, among all replicas of a site.
	PoolSize int
	// Ceilings bound a space's limits. A zero field sets no bound.
	Ceilings protocol.Limits
	// Policies holds the named policies and the ceiling. Nil means the presets alone.
	Policies *policy.Catalog
	// Network holds the addresses that the operator vouches for.
	Network egress.Config
	// Capabilities holds the MCP servers. Its Logger defaults to the one below.
	Capabilities capability.Options
	// AskHost, if set, decides on the hosts that a policy neither allows nor blocks.
	AskHost HostAsker
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// A Service runs spaces. Its methods may run at once. It takes charge of the
// spaces that it makes, and of those in the store that no live replica holds.
type Service struct {
	options  Options
	backend  sandbox.Backend
	store    *store.Store
	log      *slog.Logger
	pool     *pool
	auditLog *auditLog
	dialer   *egress.Dialer
	// places are taken before a space is in spaces.
	places *quota.Slots

	tenants bool
	// firstKey is the first that has had a sandbox.
	firstKey atomic.Pointer[string]

	// cluster and member may be nil. site is set with either, given a store.
	cluster sandbox.Backend
	member  *replica.Member
	site    string
	// settling keeps the taking over of a space apart from the removal of its files.
	settling keylock.Table[string]

	capabilities *capability.Registry
	// leaving is closed when Close begins, since no answer can come after that.
	leaving chan struct{}

	// life ends, with errShutdown, when Close stops waiting for work.
	life       context.Context
	abort      context.CancelCauseFunc
	work       sync.WaitGroup // calls that Close waits for
	background sync.WaitGroup
	closeOnce  sync.Once
	closeErr   error

	images *imageLocks
	// previews maps tokens to their store.Preview where there is no store.
	previews sync.Map
	keys     keyContexts

	mu       sync.Mutex
	closing  bool
	spaces   map[string]*space
	runs     map[*run]string // with their ids
	finished map[protocol.RunStatus]uint64
}

// New returns a service that has cleaned up after dead processes.
func New(ctx context.Context, options Options) (*Service, error) {
	if options.Backend == nil || options.Store != nil && options.Owner == nil {
		return nil, errors.New("a space service needs a backend, and an owner if it has a store")
	}
	if options.DefaultImage == "" {
		options.DefaultImage = options.Backend.Traits().DefaultImage
	}
	options.Lifetime = cmp.Or(options.Lifetime, defaultLifetime)
	s := &Service{
		options:  options,
		backend:  options.Backend,
		store:    options.Store,
		member:   options.Member,
		log:      cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		dialer:   egress.NewDialer(options.Network),
		images:   newImageLocks(),
		spaces:   make(map[string]*space),
		runs:     make(map[*run]string),
		finished: make(map[protocol.RunStatus]uint64),
	}
	s.places = &quota.Slots{Total: options.MaxSpaces, Share: options.KeyShare, What: "live spaces", Flag: "--max-spaces", Advice: "destroy one"}
	s.tenants = s.backend.Traits().Tenants
	if s.backend.Traits().Cluster != "" {
		s.cluster = s.backend
	}
	options.Capabilities.Logger = cmp.Or(options.Capabilities.Logger, s.log)
	options.Capabilities.Member, options.Capabilities.Store = s.member, s.store
	s.capabilities, s.leaving = capability.NewRegistry(options.Capabilities), make(chan struct{})
	s.auditLog = newAuditLog(s.store, s.log)
	s.life, s.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	if s.store != nil {
		s.watchRevocations() // first, since a recovered space may have processes
		if err := s.recover(ctx); err != nil {
			s.abort(err)
			s.capabilities.Close()
			return nil, fmt.Errorf("recover the state of spaces: %w", err)
		}
		s.background.Go(func() { s.repeat("cannot destroy an expired space", func() error { return s.expire(s.life) }) })
		s.background.Go(func() { s.repeat("cannot put off a space's expiry", s.renew) })
		s.background.Go(func() { s.repeat("cannot look for a space's processes", s.processWatcher()) })
		if options.IdleSleep > 0 && !s.backend.Traits().Ephemeral {
			s.background.Go(func() { s.repeat("cannot pause an idle space", s.pauseIdle) })
		}
		if options.Retention > 0 {
			s.background.Go(func() { s.repeat("cannot delete old history", s.pruner()) })
		}
		if s.cluster != nil || s.member != nil {
			s.background.Go(func() { s.repeat("cannot connect to a space again", s.review) })
		}
		if s.member != nil {
			s.background.Go(func() { s.repeat("cannot take over from a dead replica", s.tidier()) })
		}
	}
	s.background.Go(s.followTools)
	s.pool = newPool(s.backend, s.usualSpec, options.PoolSize, s.poolShare, s.log)
	return s, nil
}

// Memory returns the budget that requests share with runs, or nil.
func (s *Service) Memory() *quota.Memory { return s.options.Memory }

func (s *Service) poolShare() int {
	if s.member == nil {
		return s.options.PoolSize
	}
	return s.member.Share(s.site, s.options.PoolSize)
}

// usualSpec is that of a space that asks for nothing, as of now.
func (s *Service) usualSpec(ctx context.Context) (spec sandbox.Spec, err error) {
	usual := store.Space{KeyID: NoKey, Policy: policy.Default, Limits: s.defaultLimits()}
	if usual.ImageID, err = s.resolveDefault(ctx); err != nil {
		return sandbox.Spec{}, err
	}
	if s.images.isRemoving(usual.ImageID) {
		return sandbox.Spec{}, protocol.Errorf(protocol.CodeImageNotFound, "the default image is being removed")
	}
	spec, err = s.specOf(usual, s.policyOf(usual))
	spec.Temporary = s.poolsTemporary()
	return spec, err
}

// poolsTemporary reports whether the usual sandbox is one that is never kept, and so needs
// no volume on a cluster. Otherwise it serves lasting spaces and one-shots alike.
func (s *Service) poolsTemporary() bool {
	return s.store == nil || s.cluster != nil && !s.backend.Traits().Ephemeral
}

// Close refuses new work, waits for the runs in flight until ctx ends, ends
// the rest as errors, and stops every sandbox that cannot keep its processes
// for the next service. It closes neither the backend nor the store, and may be repeated.
func (s *Service) Close(ctx context.Context) error {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.closing = true
		s.mu.Unlock()
		if s.member != nil && s.member.CheckLease() == nil {
			_ = s.member.SetSite("") // if the others hand it a space all the same, they take it back later
		}
		close(s.leaving)
		idle := make(chan struct{})
		go func() {
			s.work.Wait()
			close(idle)
		}()
		select {
		case <-idle:
		case <-ctx.Done():
		}
		if s.fit() == nil {
			if err := s.renew(); err != nil {
				s.log.Error("cannot put off a space's expiry", "error", err)
			}
		}
		s.abort(errShutdown)
		s.closeErr = inParallel(s.liveSpaces(), (*space).leave)
		select {
		case <-idle:
		case <-time.After(windDown):
		}
		s.capabilities.Close()
		s.background.Wait()
		s.auditLog.close()
		s.closeErr = errors.Join(s.closeErr, s.pool.close())
	})
	return s.closeErr
}

// begin admits a call that Close must wait for. It ends with s.work.Done.
func (s *Service) begin() error {
	if err := s.fit(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return errShutdown
	}
	s.work.Add(1)
	return nil
}

func (s *Service) liveSpaces() []*space {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.spaces))
}

// Ready returns nil if the service can take work.
func (s *Service) Ready(ctx context.Context) error {
	if err := s.begin(); err != nil {
		return err
	}
	defer s.work.Done()
	if s.store == nil {
		return nil
	}
	return s.store.Ping(ctx)
}

// Stats are a service's figures, for metrics.
type Stats struct {
	// Spaces counts live spaces, one-shots included.
	Spaces int
	// Sandboxes counts the running sandboxes of live spaces.
	Sandboxes int
	// PoolSize counts the unused sandboxes that stand ready.
	PoolSize int
	// PoolHits and PoolMisses count new spaces by whether one stood ready.
	PoolHits, PoolMisses uint64
	ActiveRuns           int
	// FinishedRuns counts the runs that ended since the service started.
	FinishedRuns map[protocol.RunStatus]uint64
}

// Stats returns the present figures.
func (s *Service) Stats() Stats {
	var stats Stats
	stats.PoolSize, stats.PoolHits, stats.PoolMisses = s.pool.stats()
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.Spaces, stats.ActiveRuns, stats.FinishedRuns = len(s.spaces), len(s.runs), maps.Clone(s.finished)
	for _, sp := range s.spaces {
		if sp.awake.Load() {
			stats.Sandboxes++
		}
	}
	return stats
}
