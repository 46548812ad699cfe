package space

import (
	"log/slog"
	"time"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/internal/space/vault"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
)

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

	Rules    Rules
	Quotas   Quotas
	Timeouts Timeouts
	Images   catalog.Settings
	Secrets  vault.Options
	// Capabilities holds the MCP servers. Its Logger defaults to the one below.
	Capabilities capability.Options
	// PoolSize is how many unused sandboxes of the default spec are ready, among all replicas of a site.
	PoolSize int
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// Quotas bound what all callers use together. The zero value sets no bound.
type Quotas struct {
	// MaxSpaces caps live spaces, one-shots included, and KeyShare is each key's share of them.
	MaxSpaces int
	KeyShare  quota.Limit
	// Memory is the budget for requests' bodies and buffered events.
	Memory *quota.Memory
}

// Timeouts say how long unused things last.
type Timeouts struct {
	// IdleSleep is how long a space with no use and no work stays awake. Zero means for ever.
	IdleSleep time.Duration
	// KeepFrozen is how long a frozen space with no use keeps its processes. Zero means for ever.
	KeepFrozen time.Duration
	// Lifetime is how long a space with no ttlSeconds outlasts its last use. The default is 12 hours.
	Lifetime time.Duration
	// Retention is how long the store keeps what has ended. Zero means for ever.
	Retention time.Duration
}
