package sandbox

import (
	"context"
	"crypto/rand"
	"io"
	"strings"
	"time"
)

// The images that the Dockerfiles in images/ describe.
const (
	StandardImage = "agent-spaces/standard"
	DesktopImage  = "agent-spaces/desktop"
)

// HowToGet returns the command that provides a missing image. Whatever a
// registry has under one of our names is a stranger's.
func HowToGet(name string) (command string, built bool) {
	switch strings.TrimSuffix(name, ":latest") {
	case StandardImage:
		return "spaces image build", true
	case DesktopImage:
		return "spaces image build desktop", true
	}
	return "spaces image pull " + name, false
}

const snapshotPrefix = "snapshot-"

// NewSnapshotID returns an id for Sandbox.Snapshot.
func NewSnapshotID() string { return snapshotPrefix + strings.ToLower(rand.Text()) }

// IsSnapshotID reports whether an id has that form. Such an id is one element of a path.
func IsSnapshotID(id string) bool {
	return strings.HasPrefix(id, snapshotPrefix) && !strings.Contains(id, "/")
}

// An Image is a root filesystem that sandboxes can start from.
type Image struct {
	// Name is what users call it. An image with several names is listed once for each.
	Name string
	// ID stands for its content, and is what a Spec holds.
	ID        string
	Size      int64
	CreatedAt time.Time
}

// An ImageConfig holds the settings of an OCI image that a Dockerfile inherits.
type ImageConfig struct {
	Env           map[string]string
	User, Workdir string
}

// Progress hears how a long job goes, one call at a time. total is 0 where it
// is not known. It is never nil.
type Progress func(step string, done, total int64)

// A Catalog finds named images.
type Catalog interface {
	// Resolve returns the id of a named image, or IMAGE_NOT_FOUND. It takes no
	// id and finds no snapshot, since a name comes from any caller.
	Resolve(ctx context.Context, name string) (id string, err error)

	// List returns the named images.
	List(ctx context.Context) ([]Image, error)
}

// Images holds a backend's images and snapshots. Its methods may run at once,
// in several processes too. One that fails leaves nothing half made.
type Images interface {
	Catalog

	// Provided returns the images that the operator gave to spaces, the default among them.
	// An engine or a cluster has others too, of which the result tells nothing.
	Provided(defaultImage string) Catalog

	// Config returns the settings of the image with an id, or IMAGE_NOT_FOUND.
	// A snapshot has the Env of the image that it stands on, and nothing else.
	Config(ctx context.Context, id string) (ImageConfig, error)

	// Pull fetches an image from a registry, with the user's Docker credentials.
	Pull(ctx context.Context, reference string, progress Progress) (Image, error)

	// Import reads a `docker save` or root filesystem archive, compressed or not.
	Import(ctx context.Context, archive io.Reader, name string, progress Progress) (Image, error)

	// Remove deletes a named image. It is a CONFLICT while a space needs it.
	Remove(ctx context.Context, name string) error

	// Snapshots lists the ids of the snapshots that have not been removed.
	Snapshots(ctx context.Context) ([]string, error)

	// RemoveSnapshot lets go of a snapshot. Sandboxes, kept files and other
	// snapshots that stand on it go on working, and its room is freed after
	// them. It is no error if there is none.
	RemoveSnapshot(ctx context.Context, id string) error
}
