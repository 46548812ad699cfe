//go:build linux

// Package cgroup limits the memory, CPU and processes of sandboxes, under
// cgroup v1 or v2.
//
// It writes the cgroup files directly. There are only a handful, and cgroup libraries move whole processes,
// where the guest moves one thread.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/protocol"
)

// Mountpoint is where the hierarchy is, on the host and in a sandbox.
const Mountpoint = "/sys/fs/cgroup"

// A Controller is a resource that cgroups can limit.
type Controller string

// The controllers that sandboxes use.
const (
	Memory Controller = "memory"
	CPU    Controller = "cpu"
	Pids   Controller = "pids"
)

var controllers = []Controller{Memory, CPU, Pids}

// A Group is one cgroup. Under v2 all its controllers share one directory.
// The zero Group has no controllers, and its methods do nothing.
type Group struct {
	Unified bool
	Dirs    map[Controller]string
}

// Base returns the cgroup below which this process may make its own. Under v2
// that can move the process. An error says why some or all controllers are missing.
func Base() (Group, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(Mountpoint, &stat); err != nil {
		return Group{}, fmt.Errorf("no cgroups at %s: %w", Mountpoint, err)
	}
	if stat.Type == unix.CGROUP2_SUPER_MAGIC {
		return unifiedBase()
	}
	return legacyBase()
}

// ownPath returns this process's cgroup for a v1 controller, or for v2 given "".
func ownPath(controller Controller) (string, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), string(controller)) {
			return fields[2], nil
		}
	}
	return "", fmt.Errorf("the kernel has no %s cgroup", controller)
}

func legacyBase() (Group, error) {
	base := Group{Dirs: map[Controller]string{}}
	var missing error
	for _, controller := range controllers {
		own, err := ownPath(controller)
		if err != nil {
			missing = err
			continue
		}
		mount := filepath.Join(Mountpoint, string(controller))
		dir := filepath.Join(mount, own)
		if !exists(dir) {
			dir = mount // a container sees only its own part
		}
		if !writable(dir) {
			missing = fmt.Errorf("this user cannot write to the cgroup %s", dir)
			continue
		}
		base.Dirs[controller] = dir
	}
	return base, missing
}

// Has reports whether the group can limit the resource.
func (g Group) Has(controller Controller) bool { return g.Dirs[controller] != "" }

// Paths returns the group's distinct directories.
func (g Group) Paths() []string { return slices.Compact(slices.Sorted(maps.Values(g.Dirs))) }

// Mounts yields each directory to show in a sandbox, by its name under Mountpoint.
func (g Group) Mounts() iter.Seq2[Controller, string] {
	return func(yield func(Controller, string) bool) {
		for _, controller := range controllers {
			switch {
			case !g.Has(controller):
			case g.Unified:
				yield("", g.Dirs[controller])
				return
			case !yield(controller, g.Dirs[controller]):
				return
			}
		}
	}
}

// OpenProcsFiles opens the files by which a process joins the group, with this process's rights.
func (g Group) OpenProcsFiles() (lists []*os.File, err error) {
	name := "tasks"
	if g.Unified {
		name = "cgroup.procs"
	}
	for _, dir := range g.Paths() {
		fd, err := unix.Open(filepath.Join(dir, name), unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			for _, list := range lists {
				_ = list.Close()
			}
			return nil, fmt.Errorf("open the cgroup %s: %w", dir, err)
		}
		lists = append(lists, os.NewFile(uintptr(fd), name))
	}
	return lists, nil
}

// Child names a group below this one, without making it.
func (g Group) Child(name string) Group {
	child := Group{Unified: g.Unified, Dirs: map[Controller]string{}}
	for controller, dir := range g.Dirs {
		child.Dirs[controller] = filepath.Join(dir, name)
	}
	return child
}

// Make makes the group's directories.
func (g Group) Make() error {
	for _, dir := range g.Paths() {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return fmt.Errorf("make a cgroup: %w", err)
		}
	}
	return nil
}

// EnableControllers writes cgroup.subtree_control, so that the children of a v2 group can use its controllers.
func (g Group) EnableControllers() error {
	if !g.Unified || len(g.Dirs) == 0 {
		return nil
	}
	var names []string
	for controller := range g.Dirs {
		names = append(names, "+"+string(controller))
	}
	return write(g.Paths()[0], "cgroup.subtree_control", strings.Join(names, " "))
}

// AllowUser lets a user start processes in a v2 group, by giving it cgroup.procs. The kernel requires write
// access to that file in the group that they join, and in its common ancestor with the one that they leave.
func (g Group) AllowUser(uid, gid int) error {
	if !g.Unified || len(g.Dirs) == 0 {
		return nil
	}
	return os.Chown(filepath.Join(g.Paths()[0], "cgroup.procs"), uid, gid)
}

// cpuPeriod is the kernel's default, in microseconds.
const cpuPeriod = 100_000

// EffectiveLimit returns the tightest limit on a resource, Memory or Pids,
// of the group and those above it that this process can see.
func (g Group) EffectiveLimit(controller Controller) int64 {
	file := string(controller) + ".max"
	if controller == Memory && !g.Unified {
		file = "memory.limit_in_bytes"
	}
	ceiling := int64(math.MaxInt64)
	for dir := g.Dirs[controller]; strings.HasPrefix(dir, Mountpoint); dir = filepath.Dir(dir) {
		text, _ := os.ReadFile(filepath.Join(dir, file))
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			ceiling = min(ceiling, limit)
		}
	}
	return ceiling
}

// Limit applies limits, of which CPUs may be zero for none. On a group in use, memory may only stay or grow.
func (g Group) Limit(limits protocol.Limits) error {
	memory := strconv.FormatInt(int64(limits.MemoryMB)<<20, 10)
	quota := strconv.Itoa(max(1000, int(limits.CPUs*cpuPeriod)))
	set := func(controller Controller, file, value string, harmless ...error) error {
		if !g.Has(controller) || (controller == CPU && limits.CPUs == 0) {
			return nil
		}
		err := write(g.Dirs[controller], file, value)
		if slices.ContainsFunc(harmless, func(target error) bool { return errors.Is(err, target) }) {
			return nil
		}
		return err
	}
	const mostPids = 1 << 22 // the kernel refuses more
	if g.Unified {
		return errors.Join(
			set(Memory, "memory.max", memory),
			set(Memory, "memory.swap.max", "0", fs.ErrNotExist),
			set(CPU, "cpu.max", quota),
			set(Pids, "pids.max", strconv.Itoa(min(limits.Processes, mostPids))),
		)
	}
	// The limit with swap may never be below the one without, so it is set on
	// both sides: the first write serves a raise, the second a new group.
	const withSwap = "memory.memsw.limit_in_bytes"
	return errors.Join(
		set(Memory, withSwap, memory, fs.ErrNotExist, unix.EINVAL),
		set(Memory, "memory.limit_in_bytes", memory),
		set(Memory, withSwap, memory, fs.ErrNotExist),
		set(CPU, "cpu.cfs_quota_us", quota, unix.EINVAL),                       // an ancestor's quota is tighter
		set(Pids, "pids.max", strconv.Itoa(min(limits.Processes+1, mostPids))), // one is the guest's spawning thread
	)
}

// removeTimeout bounds the wait for dying processes to leave a group.
const removeTimeout = 10 * time.Second

// Remove removes the cgroup directories, and all below them. It kills any process
// that is left there, as a hostile warm parent's could be.
func Remove(dirs ...string) error {
	var failure error
	deadline := time.Now().Add(removeTimeout)
	for _, dir := range dirs {
		err := removeTree(dir)
		for errors.Is(err, unix.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(2 * time.Millisecond)
			err = removeTree(dir)
		}
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("remove the cgroup %s: %w", dir, err))
		}
	}
	return failure
}

func removeTree(dir string) error {
	err := unix.Rmdir(dir)
	if errors.Is(err, unix.EBUSY) {
		members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for member := range strings.FieldsSeq(string(members)) {
			if pid, _ := strconv.Atoi(member); pid > 0 { // 0 is one in another pid namespace
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.IsDir() {
				_ = removeTree(filepath.Join(dir, entry.Name())) // the parent's removal reports it
			}
		}
		err = unix.Rmdir(dir)
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func write(dir, file, value string) error {
	path := filepath.Join(dir, file)
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		// Under v1 any signal interrupts a change of the memory limit, and the kernel does not restart it.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Write(fd, []byte(value))
		}
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("write %q to %s: %w", value, path, err)
	}
	return nil
}

func exists(path string) bool   { return unix.Access(path, unix.F_OK) == nil }
func writable(path string) bool { return unix.Access(path, unix.W_OK) == nil }
