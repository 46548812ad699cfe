// Package sandbox is the contract between the space service and its backends.
//
// A backend makes an isolated environment and hands back a connection to the
// guest inside it. Commands and files travel over that connection, so they
// are written once for all backends.
package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// HostImage is the image made of the machine's own system directories.
const HostImage = "host"

// ErrNeedsRestart means that a change applies only when the sandbox starts again.
var ErrNeedsRestart = errors.New("the change needs a restart of the sandbox")

// A Spec is all that is fixed when a sandbox starts. It is comparable, and
// two unused sandboxes with equal specs are interchangeable.
type Spec struct {
	// Image is an id from Images.Resolve, or that of a snapshot.
	Image string
	// Limits has no zero field.
	Limits protocol.Limits
	// ReadOnly mounts the workspace so. The home directory and /tmp stay writable.
	ReadOnly bool
	// Sudo makes the whole image writable, and lets the guest act as any of the sandbox's ids.
	Sudo bool
	// Root makes the sandbox's own root the space's user, in place of agent. It implies Sudo.
	Root bool
	// KeepOwners leaves the owners of files alone when the user changes, here and in all snapshots that follow.
	// Otherwise a backend may give those in wire.WritableDirs to the new user.
	KeepOwners bool
	// Login goes to the guest as it is.
	Login wire.Login
	// Modules adds wire.ModuleLink to the image, for a space with capabilities.
	Modules bool
	Mounts  Mounts
	// Temporary promises that Keep is never called, so that fsync may do nothing and a cluster needs no volume.
	Temporary bool
	// Tenant names those whose sandboxes may share what Traits.Tenants tells of. It is empty on other backends.
	Tenant string
}

// SharedMemory is the size of /dev/shm, which counts as memory and cannot be reclaimed.
// At half the limit, a full one still leaves room for the command that empties it.
func SharedMemory(limits protocol.Limits) int64 { return int64(limits.MemoryMB) << 20 / 2 }

// A Backend starts sandboxes and holds their files. Its methods may run at
// once, except two for the same id. An error that the caller can put right is
// a *protocol.Error.
type Backend interface {
	// Traits says what the backend enforces on this machine.
	Traits() Traits

	// CheckHealthy returns UNAVAILABLE while the backend knows that it cannot reach its sandboxes. It does not wait.
	CheckHealthy() error

	// Start returns a sandbox whose guest is ready. It runs on the files kept
	// under id if there are any, and otherwise on new ones, which go when the
	// sandbox stops or this process dies, unless Keep is called. If the kept
	// sandbox still runs, Start connects to it, which ends any earlier connection.
	Start(ctx context.Context, id string, spec Spec) (Sandbox, error)

	// Inspect returns the status of a kept sandbox that this process has no connection to. It changes nothing.
	Inspect(ctx context.Context, id string) (Status, error)

	// Images returns the backend's images.
	Images() Images

	// Kept lists the ids that have kept files.
	Kept(ctx context.Context) ([]string, error)

	// Remove deletes the files kept under id, whose sandbox must be stopped.
	// It is no error if there are none.
	Remove(ctx context.Context, id string) error

	// Sweep removes what dead processes started and did not keep. Opening a backend does so too.
	Sweep(ctx context.Context) error

	// Close releases the backend. Every sandbox must be stopped first.
	Close() error
}

// A Status is what is left of a kept sandbox.
type Status struct {
	// Running says that Start would connect to a guest that still runs.
	Running bool
	// FilesLost says that a cluster has taken the files away, so that Start would give new, empty ones.
	FilesLost bool
	// Reason is a cluster's account, for users, of why the sandbox does not run.
	Reason string
}

// A Sandbox is one running isolated environment. Its methods may run at once.
type Sandbox interface {
	// Guest returns the connection to the guest. Its Done channel closes when
	// the guest dies; the sandbox must still be stopped then.
	Guest() *guestclient.Client

	// Keep makes the files outlive the sandbox and this process, and what is synced a power failure.
	Keep(ctx context.Context) error

	// SetLimits changes the limits of the running sandbox, or changes nothing
	// and returns ErrNeedsRestart.
	SetLimits(ctx context.Context, limits protocol.Limits) error

	// Snapshot saves all that the workload has written, deletions included, as
	// an image with no name. The sandbox and its processes go on. id is from
	// NewSnapshotID, so the caller can record it before the image exists.
	Snapshot(ctx context.Context, id string) (Image, error)

	// Detach closes the connection to a kept sandbox and leaves its processes
	// running, for a later Start to find. Stop does nothing after it. A sandbox
	// that is not kept, or whose backend is not Traits.Detachable, stops.
	Detach(ctx context.Context) error

	// Stop ends every process and releases all but kept files. Calls to the
	// guest then fail with guestclient.ErrGone. It may be repeated. In a cluster it leaves
	// a kept sandbox running if the connection has ended, since another replica may have it.
	Stop(ctx context.Context) error
}

// Connected reports whether there is a sandbox, and its guest's connection is open.
func Connected(box Sandbox) bool {
	if box == nil {
		return false
	}
	select {
	case <-box.Guest().Done():
		return false
	default:
		return true
	}
}

const stopTimeout = time.Minute

// Stop stops a sandbox under a timeout of its own, so that a caller who has left cannot leave it half stopped.
func Stop(box Sandbox) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return box.Stop(ctx)
}
