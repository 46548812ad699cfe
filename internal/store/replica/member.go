// Package replica lets several processes share one PostgreSQL database: it
// tells the live ones from the dead, and carries requests between them.
//
// The database decides everything. A process is alive while it has a row
// there, which it renews, and which the others delete once it has expired.
// That deletion is final, so all agree on who is dead, and each clean-up after
// a death is a conditional write that only one replica wins. Advisory locks
// cannot serve instead of rows: a restart of the database would drop them all.
//
// A space is live in one process, and the others proxy requests to it, so its
// locks, timers, approvals and connections work as on a single server. The
// database only names that process, and the payload goes to it over HTTP: a
// result may be 16 MiB and a stream has no end, whereas NOTIFY carries 8 kB
// and is lost in a restart.
package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	defaultTTL = 10 * time.Second
	// renewalsPerTTL is how many times a member renews its row within one TTL.
	renewalsPerTTL = 10
)

// ErrEvicted means that the others took this process for dead, and have taken
// over what it held. It can only join again under a new id.
var ErrEvicted = protocol.Errorf(protocol.CodeUnavailable,
	"this replica lost touch with the database for too long, and is starting again; try again")

// Options configure Join.
type Options struct {
	// Store must be Shared.
	Store *store.Store
	// ID is the process's owner id.
	ID string
	// URL is where the others reach it. It is empty for a command that serves nothing.
	URL string
	// TLS says that it serves TLS itself, with a configuration from TLSConfig.
	TLS bool
	// TTL is how long after its last renewal a member expires. The default is 10 seconds.
	TTL time.Duration
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// A Member is this process among the replicas. Its methods may run at once.
type Member struct {
	store        *store.Store
	log          *slog.Logger
	ttl          time.Duration
	self         store.Replica
	installation string
	certificate  *tls.Certificate

	ctx      context.Context
	cancel   context.CancelCauseFunc
	renewing sync.WaitGroup
	// leaseExpiry is when the others may evict it. It is nil after a failed renewal.
	leaseExpiry atomic.Pointer[time.Time]

	// renewMu orders renewals, and guards site and connectedSince.
	renewMu        sync.Mutex
	site           string
	connectedSince time.Time

	members memberList
}

// Join makes this process a member until Leave.
func Join(ctx context.Context, options Options) (_ *Member, err error) {
	m := &Member{
		store: options.Store, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		ttl:  cmp.Or(options.TTL, defaultTTL),
		self: store.Replica{ID: options.ID, URL: options.URL, Secret: rand.Text()},
	}
	if options.TLS {
		if m.certificate, m.self.Certificate, err = newCertificate(serverName(m.self.ID)); err != nil {
			return nil, err
		}
	}
	m.installation, err = m.store.Installation(ctx)
	if err == nil {
		err = m.store.AddReplica(ctx, m.self, m.ttl)
	}
	m.ctx, m.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if err == nil {
		err = m.renew()
	}
	if err != nil {
		m.cancel(err)
		return nil, fmt.Errorf("join the replicas: %w", err)
	}
	m.renewing.Go(m.renewLoop)
	return m, nil
}

// Leave lets the others take over at once. Nothing may be at work under this member any more.
func (m *Member) Leave() error {
	m.cancel(errors.New("this replica has left"))
	m.renewing.Wait()
	m.members.close()
	return m.store.RemoveReplica(context.Background(), m.self.ID)
}

// ID returns the member's owner id.
func (m *Member) ID() string { return m.self.ID }

// Installation is the same for all members of one database.
func (m *Member) Installation() string { return m.installation }

// Context ends when the member leaves, or with the cause ErrEvicted.
func (m *Member) Context() context.Context { return m.ctx }

// CheckLease returns nil if no other member can have taken over from this one. It
// does not block. Call it before acting on a sandbox, so that this replica has
// stopped by the time that another may begin.
func (m *Member) CheckLease() error {
	if errors.Is(context.Cause(m.ctx), ErrEvicted) {
		return ErrEvicted
	}
	if until := m.leaseExpiry.Load(); until == nil || !time.Now().Before(*until) {
		return store.ErrUnavailable
	}
	return nil
}

// SetSite tells the others which sandboxes this member can take charge of. Empty means none.
func (m *Member) SetSite(site string) error {
	m.renewMu.Lock()
	m.site = site
	m.renewMu.Unlock()
	return m.renew()
}

func (m *Member) renewLoop() {
	interval, failing := m.ttl/renewalsPerTTL, false
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(interval):
		}
		err := m.renew()
		switch {
		case err != nil && !failing:
			m.log.Error("cannot renew this replica's lease", "error", err)
		case err == nil && failing:
			m.log.Info("the database is back")
		}
		interval, failing = m.ttl/renewalsPerTTL, err != nil
		if failing {
			interval /= 4
		}
	}
}

func (m *Member) renew() error {
	m.renewMu.Lock()
	defer m.renewMu.Unlock()
	began := time.Now()
	err := m.store.RenewReplica(m.ctx, m.self.ID, m.site, m.ttl)
	if errors.Is(err, store.ErrNotFound) {
		m.cancel(ErrEvicted)
		return ErrEvicted
	}
	if err != nil {
		m.leaseExpiry.Store(nil)
		return err
	}
	if before := m.leaseExpiry.Swap(new(began.Add(m.ttl))); before == nil || time.Until(*before) < m.ttl/2 {
		m.connectedSince = time.Now()
	}
	// After an outage every row has expired, and the first member back would evict all the rest. So a member
	// evicts only after half a TTL of unbroken contact, which gives the others time to renew.
	if time.Since(m.connectedSince) > m.ttl/2 {
		if err := m.store.EvictReplicas(m.ctx); err != nil {
			return err
		}
	}
	return m.members.read(m.ctx, m.store)
}

// Alive reports whether the member with this id may still be running. A false is final.
func (m *Member) Alive(id string) bool {
	found, err := m.find(context.Background(), id)
	return found != nil || err != nil
}

// OwnerAlive reports whether the process with an owner id may still be running.
// It asks the replicas, or where member is nil, the data directory's locks.
func OwnerAlive(member *Member, dir datadir.Dir, id string) bool {
	if member != nil {
		return member.Alive(id)
	}
	return dir.Alive(id)
}

// find returns nil for a member that is dead.
func (m *Member) find(ctx context.Context, id string) (*peer, error) {
	if known := m.members.get(id); known != nil {
		return known, nil
	}
	err := m.members.read(ctx, m.store) // it may have joined a moment ago
	return m.members.get(id), err
}

// Peers returns the ids of a site's members in an order that all agree on, as of the last renewal.
func (m *Member) Peers(site string) []string { return m.members.idsAt(site) }

// Share returns this member's part of a total that a site's members divide among them.
func (m *Member) Share(site string, total int) int {
	peers := m.Peers(site)
	rank := slices.Index(peers, m.self.ID)
	if rank < 0 {
		return 0
	}
	return (total + len(peers) - 1 - rank) / len(peers)
}

// Departures counts the members that this one has seen die or leave.
func (m *Member) Departures() uint64 { return m.members.departures.Load() }
