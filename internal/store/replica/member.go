// Package replica lets several processes share one PostgreSQL database: it
// tells the live ones from the dead, and carries requests between them.
//
// The database decides everything. A process is alive while it has a row
// there, which it renews and the others delete once it has run out.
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
	defaultTerm = 10 * time.Second
	// renewals is how many times a member renews in a term.
	renewals = 10
)

// ErrEvicted means that the others took this process for dead, and have taken
// over what it held. It can only join again under a new id.
var ErrEvicted = protocol.Errorf(protocol.CodeUnavailable, "this replica lost touch with the database for too long, and is starting again; try again")

// Options configure Join.
type Options struct {
	// Store must be Shared.
	Store *store.Store
	// ID is the process's owner id.
	ID string
	// URL is where the others reach it. It is empty for a command that serves nothing.
	URL string
	// TLS says that it serves TLS itself, with a configuration from Secure.
	TLS bool
	// TTL is how long the others wait for a silent member. The default is 10 seconds.
	TTL time.Duration
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// A Member is this process among the replicas. Its methods may run at once.
type Member struct {
	store        *store.Store
	log          *slog.Logger
	term         time.Duration
	self         store.Replica
	installation string
	certificate  *tls.Certificate

	life     context.Context
	end      context.CancelCauseFunc
	renewing sync.WaitGroup
	// sureUntil is when the others may evict it. It is nil after a failed renewal.
	sureUntil atomic.Pointer[time.Time]

	// renewMu orders renewals, and guards site and steadySince.
	renewMu     sync.Mutex
	site        string
	steadySince time.Time

	roster roster
}

// Join makes this process a member until Leave.
func Join(ctx context.Context, options Options) (_ *Member, err error) {
	m := &Member{
		store: options.Store, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), term: cmp.Or(options.TTL, defaultTerm),
		self: store.Replica{ID: options.ID, URL: options.URL, Secret: rand.Text()},
	}
	if options.TLS {
		if m.certificate, m.self.Certificate, err = newCertificate(serverName(m.self.ID)); err != nil {
			return nil, err
		}
	}
	if m.installation, err = m.store.Installation(ctx); err == nil {
		err = m.store.AddReplica(ctx, m.self, m.term)
	}
	m.life, m.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err == nil {
		err = m.renew()
	}
	if err != nil {
		m.end(err)
		return nil, fmt.Errorf("join the replicas: %w", err)
	}
	m.renewing.Go(m.keepRenewing)
	return m, nil
}

// Leave lets the others take over at once. Nothing may be at work under this member any more.
func (m *Member) Leave() error {
	m.end(errors.New("this replica has left"))
	m.renewing.Wait()
	m.roster.close()
	return m.store.RemoveReplica(context.Background(), m.self.ID)
}

// ID returns the member's owner id.
func (m *Member) ID() string { return m.self.ID }

// Installation is the same for all members of one database.
func (m *Member) Installation() string { return m.installation }

// Context ends when the member leaves, or with the cause ErrEvicted.
func (m *Member) Context() context.Context { return m.life }

// CheckLease returns nil if no other member can have taken over from this one. It
// does not wait. Ask before any act on a sandbox that another might now hold.
func (m *Member) CheckLease() error {
	if errors.Is(context.Cause(m.life), ErrEvicted) {
		return ErrEvicted
	}
	if until := m.sureUntil.Load(); until == nil || !time.Now().Before(*until) {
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

func (m *Member) keepRenewing() {
	pause, failing := m.term/renewals, false
	for {
		select {
		case <-m.life.Done():
			return
		case <-time.After(pause):
		}
		err := m.renew()
		switch {
		case err != nil && !failing:
			m.log.Error("cannot renew this replica's lease", "error", err)
		case err == nil && failing:
			m.log.Info("the database is back")
		}
		if pause, failing = m.term/renewals, err != nil; failing {
			pause /= 4
		}
	}
}

func (m *Member) renew() error {
	m.renewMu.Lock()
	defer m.renewMu.Unlock()
	began := time.Now()
	err := m.store.RenewReplica(m.life, m.self.ID, m.site, m.term)
	if errors.Is(err, store.ErrNotFound) {
		m.end(ErrEvicted)
		return ErrEvicted
	}
	if err != nil {
		m.sureUntil.Store(nil)
		return err
	}
	if before := m.sureUntil.Swap(new(began.Add(m.term))); before == nil || time.Until(*before) < m.term/2 {
		m.steadySince = time.Now()
	}
	// After an outage every term is over. Those who live get time to say so.
	if time.Since(m.steadySince) > m.term/2 {
		if err := m.store.EvictReplicas(m.life); err != nil {
			return err
		}
	}
	return m.roster.read(m.life, m.store)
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
	if known := m.roster.get(id); known != nil {
		return known, nil
	}
	err := m.roster.read(ctx, m.store) // it may have joined a moment ago
	return m.roster.get(id), err
}

// Peers returns the ids of a site's members in an order that all agree on, as of the last renewal.
func (m *Member) Peers(site string) []string { return m.roster.at(site) }

// Share returns this member's part of a total that a site's members divide among them.
func (m *Member) Share(site string, total int) int {
	fellows := m.Peers(site)
	rank := slices.Index(fellows, m.self.ID)
	if rank < 0 {
		return 0
	}
	return (total + len(fellows) - 1 - rank) / len(fellows)
}

// Departures grows whenever a member is seen to have died or left.
func (m *Member) Departures() uint64 { return m.roster.departures.Load() }
