// Package placement decides which process holds each lasting space.
//
// A space is live in one service at a time, and all that concerns it happens there. A server
// that is alone holds every space in its database. Among replicas, a lease in the database
// names each space's holder, and the others forward to it until it dies or hands the space over.
//
// A site is where files are: a cluster, or one data directory on one backend. Only a
// process at a space's site can hold it.
package placement

import (
	"context"
	"log/slog"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// A Leaser is one process's part in placement. Its methods may run at once.
type Leaser interface {
	// CheckHealthy returns an error while another process may have taken over. No sandbox may then start or stop.
	CheckHealthy() error
	// Alive reports whether the process with an owner id may still be running.
	Alive(ownerID string) bool
	// Share returns this process's part of a total for its site.
	Share(total int) int

	// Recover gives the Holder the spaces that nobody holds, and cleans up after dead processes.
	// It is called once, first, and reports whether no such space is left.
	Recover(ctx context.Context) (complete bool, err error)
	// Maintain does the same for processes that die later. One goroutine calls it, often.
	Maintain(ctx context.Context) error

	// Acquire claims a new space, before it is recorded. Call done once its record and its files agree.
	Acquire(ctx context.Context, spaceID string) (done func(), err error)
	// SetAwake tells other processes whether a space's sandbox runs.
	SetAwake(ctx context.Context, spaceID string, awake bool) error
	// Release removes the files of a space that has ended, and then the claim, which reminds a later try.
	Release(ctx context.Context, spaceID, imageID string) error
	// RemoveLeftovers is for history.Pruner.
	RemoveLeftovers(ctx context.Context, spaceIDs []string) (stuck []string, err error)

	// Locate returns the replica that must answer for a space which this process does not
	// hold, or "" if this process must. It takes over a space whose holder has died.
	Locate(ctx context.Context, caller auth.Caller, spaceID string) (replicaID string, err error)
	// WhyNotHeld explains a live space that this process does not hold, although Locate came first.
	WhyNotHeld(ctx context.Context, spaceID string) error
	// Statuses returns a function, which calls no store, for the status of such spaces.
	Statuses(ctx context.Context) (func(store.Space) protocol.SpaceStatus, error)

	// Drain tells the other replicas to hand this one no more spaces.
	Drain()
	// Successor picks a replica that can take over a running sandbox, and returns the
	// function that moves a space's lease there. It returns "" if there is none.
	Successor() (replicaID string, transfer func(ctx context.Context, spaceID string) error)
}

// A Holder is the service that holds this process's spaces.
type Holder interface {
	// Admit begins work that the service's Close waits for, unless it is closing or unhealthy.
	Admit() (done func(), err error)
	Holds(spaceID string) bool
	// Hold makes a recorded space live.
	Hold(Recovered)
	// Destroy destroys a space, if it is live here.
	Destroy(ctx context.Context, spaceID string) error
	// ReleaseImage frees an image that only a destroyed space needed.
	ReleaseImage(imageID string)
}

// Recovered is a space that an earlier process left.
type Recovered struct {
	Record  store.Space
	Kernels []store.Kernel
	// HasFiles says that the backend keeps its files. A cluster is asked later.
	HasFiles bool
	// Awake is what its lease says.
	Awake bool
}

// Options configure New.
type Options struct {
	Backend sandbox.Backend
	// Store may be nil where no space lasts. Recover is then not called.
	Store *store.Store
	Dir   datadir.Dir
	// Member is nil for a process that is alone.
	Member *replica.Member
	Holder Holder
	Log    *slog.Logger
}

// New returns the Leaser of a replica, or of a process that is alone.
func New(options Options) (Leaser, error) {
	site := options.Backend.Traits().Cluster
	if options.Member == nil {
		return &alone{leases: leases{Options: options, site: site}}, nil
	}
	r := &replicas{leases: leases{Options: options, site: site, holderID: options.Member.ID()}, inCluster: site != ""}
	if !r.inCluster {
		id, err := options.Dir.ID(datadir.InstallationFile)
		if err != nil {
			return nil, err
		}
		r.site = options.Backend.Traits().Backend + ":" + id
	}
	return r, nil
}

// ErrUnreachable is for a space whose holder is dead, and whose files are at another site.
var ErrUnreachable = protocol.Errorf(protocol.CodeUnavailable,
	"the server that has this space's files is away; start it again, or destroy the space")

// HeldElsewhere is the error for a space or a run of a process that is not a replica.
func HeldElsewhere(noun, id string) error {
	return protocol.Errorf(protocol.CodeConflict,
		"%s %s is in the charge of another process on this database; send the request there", noun, id)
}
