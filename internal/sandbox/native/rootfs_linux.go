package native

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	nosuidNodev = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly    = nosuidNodev | unix.MOUNT_ATTR_RDONLY
	// emptyDir, in the skeleton, covers the directories that a space must not see.
	emptyDir = "/sys/firmware"
	// templateStage is where a template builds its root: any directory that every machine has and every user can reach.
	templateStage = "/etc"
	// cacheDir, in the data directory, holds skeletons.
	cacheDir = "cache"
)

var (
	devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	// Runtimes size themselves by these. The rest of /sys would show other spaces' disks.
	sysDirs = []string{"/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage"}
	// These tell of the host's hardware, memory or other tenants.
	maskedProc = []string{
		"/proc/acpi", "/proc/asound", "/proc/fs", "/proc/interrupts",
		"/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
	}
	readOnlyProc = []string{"/proc/bus", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

// A rootfs is what the filesystems of all sandboxes have in common.
type rootfs struct {
	image *hostimage.Image
	// dir holds the skeleton.
	dir string
	// These are the paths under /proc that this kernel has, to make read-only and to cover.
	readOnlyProc []string
	maskedProc   []wire.Mount
}

func planRootfs(ctx context.Context, dir datadir.Dir, owner *datadir.Owner) (*rootfs, error) {
	image, err := hostimage.Discover(ctx, string(dir))
	if err != nil {
		return nil, err
	}
	for _, path := range slices.Concat(wire.WritableDirs, sysDirs, []string{
		emptyDir, wire.TemplateProc, "/dev/pts", "/dev/shm",
	}) {
		image.Skeleton.Dir(path)
	}
	for _, controller := range []cgroup.Controller{cgroup.Memory, cgroup.CPU, cgroup.Pids} {
		image.Skeleton.Dir(filepath.Join(cgroup.Mountpoint, string(controller)))
	}
	for _, path := range devices {
		image.Skeleton.File(path, "")
	}
	image.Skeleton.File(wire.GuestProgram, "")
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		image.Skeleton.Link("/dev/"+name, target)
	}
	root := &rootfs{image: image, readOnlyProc: existing(readOnlyProc), maskedProc: mask("", maskedProc)}
	if root.dir, err = image.Skeleton.Build(dir.Path(cacheDir), owner.Scratch, 0); err != nil {
		return nil, err
	}
	return root, nil
}

func bind(source, target string, seal uint64) wire.Mount {
	return wire.Mount{Source: source, Target: target, Flags: unix.MS_BIND | unix.MS_REC, Seal: seal}
}

func procMount(target string) wire.Mount {
	return wire.Mount{
		Source: "proc", Target: target, Type: "proc", Flags: unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC,
	}
}

// templateMounts plans a template's mounts, and lists the host's paths that they show.
// system holds the layers of an OCI image to lay the skeleton over, or none for the host image.
func (r *rootfs) templateMounts(skeleton string, system []string) (root wire.Root, sources []string) {
	root.Dir, sources = templateStage, []string{skeleton}
	if len(system) == 0 {
		root.Mounts = []wire.Mount{bind(skeleton, "/", 0)}
		for _, b := range r.image.Binds {
			root.Mounts, sources = append(root.Mounts, bind(b.Source, b.Target, 0)), append(sources, b.Source)
		}
	} else {
		lowers := append([]string{skeleton}, system...)
		sources = slices.Concat(lowers, []string{r.dir + "/dev", r.dir + "/sys"})
		root.Mounts = []wire.Mount{
			{Target: "/", Overlay: &wire.Overlay{Lowers: lowers, Options: userOverlay}},
			bind(r.dir+"/dev", "/dev", 0), bind(r.dir+"/sys", "/sys", 0),
		}
	}
	for _, dir := range existing(sysDirs) {
		root.Mounts = append(root.Mounts, bind(dir, dir, 0))
	}
	// One mount_setattr makes all the above read-only, with whatever the host has mounted inside.
	root.Mounts = append(root.Mounts, wire.Mount{Target: "/", Seal: readOnly})
	if len(system) == 0 {
		// Longest first, since one may lie inside another.
		hidden := slices.SortedFunc(slices.Values(r.image.Hidden), func(a, b string) int { return len(b) - len(a) })
		root.Mounts = append(root.Mounts, mask(root.Dir, hidden)...)
	}
	for _, device := range existing(devices) {
		root.Mounts = append(root.Mounts, bind(device, device, 0))
	}
	root.Mounts = append(root.Mounts, procMount(wire.TemplateProc))
	return root, sources
}

// kernelMounts plans the kernel's filesystems for a process of a template, whose root will be dir.
func (r *rootfs) kernelMounts(dir string) []wire.Mount {
	mounts := []wire.Mount{
		{
			Source: "devpts", Target: "/dev/pts", Type: "devpts", Flags: unix.MS_NOSUID | unix.MS_NOEXEC,
			Data: "newinstance,ptmxmode=0666,mode=0620,max=" + strconv.Itoa(wire.MaxTerminals),
		},
		procMount("/proc"),
	}
	for _, path := range r.readOnlyProc {
		mounts = append(mounts, bind(dir+path, path, readOnly))
	}
	return append(mounts, r.maskedProc...)
}

// mask covers those of the paths that the host has.
func mask(root string, paths []string) (mounts []wire.Mount) {
	for _, path := range paths {
		if info, err := os.Stat(hostimage.SourceOf(path)); err == nil && info.IsDir() {
			mounts = append(mounts, bind(root+emptyDir, path, 0)) // as read-only as its source by now
		} else if err == nil {
			mounts = append(mounts, bind(os.DevNull, path, 0))
		}
	}
	return mounts
}

func existing(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return unix.Access(path, unix.F_OK) != nil })
}
