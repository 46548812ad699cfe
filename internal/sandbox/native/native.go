// Package native is the backend that needs no daemon: it builds each sandbox from Linux namespaces, cgroups
// and seccomp.
//
// # Processes
//
//	spaces ── template ── guest ── commands
//	   │          └────── warm parent
//	   └───── mounter
//
// A template (package template) holds the mounts of one image for one API key, and has dropped the host's
// filesystem. It has a user and a pid namespace, and each of its guests has its own below those. A warm parent
// (package warm) is a Python that forks into a guest's namespaces. The mounter (package mounter) opens
// detached mounts where spaces itself may not. All three start as spaces-guest.
//
// # A start
//
//  1. The template clones a guest into new namespaces, which copy the template's mounts.
//  2. Meanwhile the host makes the disk and the cgroups, and planSandbox computes the mounts that this sandbox
//     adds.
//  3. The host opens those as detached mounts, and sends them to the guest with the plan.
//  4. The guest attaches them, drops its privileges, adds a seccomp filter, and serves calls. It exits when
//     its connection closes, and as PID 1 takes the sandbox with it.
//
// # Layers
//
// A sandbox's root and its writable directories are separate, and each is an overlay only where it has to be:
//
//   - The root of the image "host" is read-only binds around a generated skeleton.
//   - The root of an OCI image is a skeleton over the image, read-only.
//   - With sudo the root is the sandbox's own, with an upper layer on the space's disk: one overlay for an OCI
//     image, and one for each bound directory of "host".
//   - /workspace, the home and /tmp are plain directories, or an upper layer over a snapshot, or over the
//     image if that has files there.
//
// # Ids
//
// Under root every sandbox has 65536 ids that no account has. Under an ordinary user a sandbox has only that user's,
// as agent. With sudo, or on a snapshot of such a sandbox, it has the user's subordinate ids too.
//
// # Locks
//
// instance.mu comes first. Under it come templates.mu, diskGuard.mu, diskPool.mu and the stores' file locks,
// where the snapshots' comes before the OCI images'. warm.Pool starts and stops parents outside its own lock.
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
	// Cold turns warm starts off. Preload names modules that get a warm parent before any program has imported
	// them.
	Cold    bool
	Preload []string
}
