// Package docker is the backend that runs each sandbox as a container of a
// Docker engine. It shares no path with the engine, which may be remote.
//
// The guest is the first process of a container with no network, and the
// container holds the space's files. A pause replaces the guest with an idle
// one (kept.go), and a snapshot commits the container (images_snapshot.go).
// Unlike a native guest, that of a kept container outlives the server.
//
// The first connection to a guest is an attach, and a later one is an exec of
// `spaces-guest connect`. All operations share that one stream, so none pays
// for a call to the engine. The exec takes a few threads, and a root workload
// can kill it, which restarts the sandbox.
//
// The guest counts disk use itself, since the engine's quota needs a
// filesystem that was set up for it.
package docker

import (
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
)

// Name is the backend's name in settings.
const Name = "docker"

// Options configure Open.
type Options struct {
	Dir datadir.Dir
	// Owner owns the sandboxes, and must outlive the backend.
	Owner *datadir.Owner
	// GuestPath is a Linux guest for the engine's architecture. It defaults to
	// spaces-guest beside this executable.
	GuestPath string
	// Runtime names one of the engine's runtimes, such as runsc. It defaults to the engine's own choice.
	Runtime string
	// Host is the engine's address. It defaults to the one that the docker command would use.
	Host string
	// Progress, unless nil, is called during the build of the standard image on first use.
	Progress sandbox.Progress
}
