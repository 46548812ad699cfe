// Package native is the backend that needs no daemon: it builds each sandbox
// from Linux namespaces, cgroups and seccomp.
package native

import "github.com/agent-spaces/spaces/internal/datadir"

// Name is the backend's name in settings.
const Name = "native"

// Options configure Open.
type Options struct {
	Dir datadir.Dir
	// Owner owns the sandboxes, and must outlive the backend.
	Owner *datadir.Owner
	// GuestPath defaults to spaces-guest beside this executable.
	GuestPath string
	// Cold turns warm starts off. Preload names modules that need not recur to get a warm parent.
	Cold    bool
	Preload []string
}
