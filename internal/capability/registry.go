package capability

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/capability/keylock"
	"github.com/agent-spaces/spaces/internal/capability/module"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// Options configure a Registry.
type Options struct {
	Servers config.MCPServers
	// Timeout bounds a call. The default is five minutes.
	Timeout time.Duration
	// ListTimeout is how long callers wait for an MCP server's list of tools,
	// counted from its first start. The default is 15 seconds.
	ListTimeout time.Duration
	// Member, if set, shares offers with the other replicas on Store.
	Member *replica.Member
	Store  *store.Store
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// A Registry holds the capabilities of one process. Its methods may run at once.
type Registry struct {
	options Options
	// shared holds the capabilities that every key sees.
	shared  map[string]source
	changed chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// refreshing locks a key while its offers are read from the database and applied.
	refreshing keylock.Table[string]

	mu sync.Mutex
	// offers holds this process's offers, by key and name.
	offers map[string]map[string]*offer
	// remote is the same for other replicas. An inner map is replaced whole.
	remote map[string]map[string]*remoteOffer
}

// NewRegistry starts nothing: an MCP server starts on first use.
func NewRegistry(options Options) *Registry {
	options.Timeout, options.ListTimeout = cmp.Or(options.Timeout, 5*time.Minute), cmp.Or(options.ListTimeout,
		15*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	r := &Registry{
		options: options, shared: map[string]source{},
		changed: make(chan struct{}, 1), offers: map[string]map[string]*offer{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	for name, server := range options.Servers {
		r.shared[name] = newMCPServer(r, name, server)
	}
	r.shared[httpName] = httpSource{}
	if options.Member != nil {
		r.remote = map[string]map[string]*remoteOffer{}
		r.spawn(r.refreshLoop)
	}
	return r
}

// Close ends every offer and MCP server.
func (r *Registry) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.workers.Wait()
}

// spawn starts work that Close waits for, unless that has been called.
func (r *Registry) spawn(work func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	r.workers.Go(work)
	return true
}

// Changed tells its one reader that some capability has a new Listing.
func (r *Registry) Changed() <-chan struct{} { return r.changed }

func (r *Registry) notifyChanged() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *Registry) find(keyID, name string) source {
	r.mu.Lock()
	defer r.mu.Unlock()
	if offered := r.offers[keyID][name]; offered != nil {
		return offered
	}
	if offered := r.remote[keyID][name]; offered != nil {
		return offered
	}
	return r.shared[name]
}

// Names lists the capabilities that a key sees, in order. With everyKey it adds other keys' as NAME@KEY_ID.
func (r *Registry) Names(ctx context.Context, keyID string, everyKey bool) (names []string, err error) {
	if everyKey {
		err = r.refreshAll(ctx)
	} else {
		err = r.refresh(ctx, keyID)
	}
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	names = slices.Concat(slices.Collect(maps.Keys(r.shared)),
		namesIn(r.offers, keyID, everyKey), namesIn(r.remote, keyID, everyKey))
	slices.Sort(names)
	return slices.Compact(names), nil
}

func namesIn[Offer any](byKey map[string]map[string]Offer, keyID string, everyKey bool) (names []string) {
	for owner, offers := range byKey {
		for name := range offers {
			if owner == keyID {
				names = append(names, name)
			} else if everyKey {
				names = append(names, name+"@"+owner)
			}
		}
	}
	return names
}

// Prestart starts the MCP servers among names, and does not wait.
func (r *Registry) Prestart(names []string) {
	for _, name := range names {
		if server, ok := r.shared[name].(*mcpServer); ok {
			server.start()
		}
	}
}

// Listings returns a Listing for each name, or nil where the key has no such
// capability now. A name may be NAME@KEY_ID, so check it against Names first.
func (r *Registry) Listings(ctx context.Context, keyID string, names []string) []*Listing {
	r.Prestart(names)         // so that the waits overlap
	_ = r.refresh(ctx, keyID) // those last known will do, since a call looks again
	listings := make([]*Listing, len(names))
	for i, name := range names {
		name, owner, _ := strings.Cut(name, "@")
		if found := r.find(cmp.Or(owner, keyID), name); found != nil {
			listings[i] = found.listing(ctx)
		}
	}
	return listings
}

// WithDeclarations returns the capability with its Declarations.
func (l *Listing) WithDeclarations() protocol.Capability {
	described := l.Capability
	described.Declarations = module.Declarations(described)
	return described
}
