package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/sandbox/native/loopdisk"
	"github.com/agent-spaces/spaces/internal/sandbox/native/warm"
	"github.com/agent-spaces/spaces/internal/wire"
)

// cgroupRecord, in an owner's scratch directory, lists the cgroups that it made.
const cgroupRecord = "cgroups"

type backend struct {
	dir    datadir.Dir
	owner  *datadir.Owner
	traits sandbox.Traits
	ids    identity
	// sudoIDs is the identity of sandboxes with sudo, unless sudoErr says why there can be none.
	sudoIDs      identity
	sudoErr      error
	writableHost writableHost
	// copies holds the trees that are being copied for subordinate ids.
	copies    singleflight.Group
	root      *rootfs
	guest     *os.File
	guestFile guestFile
	// cgroups holds all this backend's groups, and workloads those of its sandboxes and warm parents.
	cgroups, workloads cgroup.Group
	// guests is the v2 group that holds every guest, or nil.
	guests *os.File
	// disks is nil without loop devices. The guest then enforces the disk limit by counting.
	disks     *loopdisk.Maker
	images    *images
	diskGuard diskGuard
	diskPool  diskPool
	templates templates
	// parents is nil if warm starts are off. parentGroup makes the cgroup that holds them all.
	parents     *warm.Pool
	parentGroup func() (cgroup.Group, error)
	// sudoMounter serves sandboxes with subordinate ids, and mounter the rest.
	mounter, sudoMounter mounter
	// stopCollecting is nil until the backend has opened.
	stopCollecting func()
	// filters holds the seccomp programs that have been compiled, by seccomp.Options.
	filters sync.Map

	mappingsMu sync.Mutex
	// mappings holds the user namespaces that idmapped mounts use.
	mappings map[string]*os.File
}

// Open prepares the backend, and removes what dead owners left. Whether the
// kernel lets this user make a sandbox shows at the first Start.
func Open(ctx context.Context, options Options) (_ sandbox.Backend, err error) {
	b := &backend{dir: options.Dir, owner: options.Owner, mappings: map[string]*os.File{}}
	b.diskGuard.dir, b.diskGuard.disks, b.diskGuard.grants = b.dir, map[*storage]*guardedDisk{}, map[string]grant{}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.Close())
		}
	}()
	if err := checkKernel(); err != nil {
		return nil, err
	}
	// What cannot be removed yet stays for the next sweep, and is no reason to refuse work.
	_ = b.dir.Sweep(removeCgroups)

	if b.ids, err = chooseIdentity(); err != nil {
		return nil, err
	}
	if b.guest, err = sealGuest(options.GuestPath, 0o555); err != nil {
		return nil, err
	}
	if b.root, err = planRootfs(ctx, b.dir, b.owner); err != nil {
		return nil, fmt.Errorf("prepare the host image: %w", err)
	}
	base, cgroupErr := cgroup.Base()
	if err := b.makeCgroups(base); err != nil {
		return nil, err
	}
	diskErr := errors.New("loop devices need the machine's own root")
	if b.ids.machineRoot {
		b.disks, diskErr = loopdisk.NewMaker(loopdisk.Seed{
			Fill:    func(dir string) error { return makeWritableDirs(dir, b.ids) },
			Scratch: b.owner.Scratch, Cache: b.dir.Path(cacheDir, "disk-1"),
		})
	}
	b.sudoIDs, b.sudoErr = b.ids.withSudo(diskErr)
	if b.images, err = b.openImages(); err != nil {
		return nil, err
	}
	_ = b.images.snapshots.Collect() // as for the sweep
	b.stopCollecting = sync.OnceFunc(b.images.snapshots.CollectInBackground())
	b.traits = b.describeTraits(cgroupErr, diskErr)
	b.traits.Tenants = true
	b.enableWarmStarts(options)
	return b, nil
}

func (b *backend) makeCgroups(base cgroup.Group) (err error) {
	group := base.Child("agent-spaces-" + b.owner.ID)
	if len(group.Dirs) == 0 {
		return nil
	}
	// Recorded first, so that no crash can leave one that nobody knows of.
	if err := os.WriteFile(filepath.Join(b.owner.Scratch, cgroupRecord),
		[]byte(strings.Join(group.Paths(), "\n")), 0o600); err != nil {
		return err
	}
	b.cgroups, b.workloads = group, group
	if err := group.Make(); err != nil {
		return err
	}
	if group.Unified {
		guests := group.Child("guests")
		b.workloads = group.Child("workloads")
		err := errors.Join(group.EnableControllers(), group.AllowUser(b.ids.hostUID, b.ids.hostGID),
			guests.Make(), b.workloads.Make(), b.workloads.EnableControllers())
		if err != nil {
			return err
		}
		if b.guests, err = os.Open(guests.Paths()[0]); err != nil {
			return err
		}
	}
	return b.workloads.Limit(totalLimits(base))
}

// removeCgroups finds them empty, or about to be: a template ends, and its
// sandboxes with it, when its owner's end of the channel closes.
func removeCgroups(dead *datadir.Owner) error {
	record, err := os.ReadFile(filepath.Join(dead.Scratch, cgroupRecord))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for dir := range strings.SplitSeq(string(record), "\n") {
		if strings.HasSuffix(dir, "/agent-spaces-"+dead.ID) {
			err = errors.Join(err, cgroup.Remove(dir))
		}
	}
	return err
}

func (b *backend) Traits() sandbox.Traits {
	traits := b.traits
	if b.parents != nil {
		traits.WhyCold = b.parents.LastFailure()
	}
	return traits
}

func (b *backend) CheckHealthy() error { return nil }

// Inspect finds nothing running, since a guest ends with its connection.
func (b *backend) Inspect(context.Context, string) (sandbox.Status, error) {
	return sandbox.Status{}, nil
}

func (b *backend) Sweep(context.Context) error { return b.dir.Sweep(removeCgroups) }

func (b *backend) Kept(context.Context) ([]string, error) {
	entries, err := os.ReadDir(b.dir.Path(keptDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

func (b *backend) Remove(_ context.Context, id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	// The pin goes first: one without files would never be found again.
	if err := b.images.Unpin(id); err != nil {
		return err
	}
	return errors.Join(datadir.RemoveTree(b.dir.Path(keptDir, id)), b.images.snapshots.Collect())
}

// checkID makes sure that an id is one path element.
func checkID(id string) error {
	if !filepath.IsLocal(id) || id == "." || strings.Contains(id, "/") {
		return fmt.Errorf("%q cannot be a sandbox's id", id)
	}
	return nil
}

func (b *backend) Close() error {
	if b.parents != nil {
		b.parents.Close()
	}
	b.templates.stop(func(*template) bool { return true })
	b.mounter.stop()
	b.sudoMounter.stop()
	wire.CloseFiles(b.guest, b.guests)
	if b.stopCollecting != nil {
		b.stopCollecting()
	}
	for _, namespace := range b.mappings {
		_ = namespace.Close()
	}
	return errors.Join(b.diskPool.trim(0), cgroup.Remove(b.cgroups.Paths()...))
}
