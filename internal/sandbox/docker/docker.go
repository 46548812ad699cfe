// Package docker is the backend that runs each sandbox as a container of a
// Docker engine. It shares no path with the engine, which may be remote.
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
	// Progress, unless nil, hears how the standard image is built on first use.
	Progress sandbox.Progress
}
