//go:build linux

// Package machine shows a space's limits as the size of its machine. No namespace does that, and few programs
// read their cgroup, if they have one.
//
// Programs ask in four ways:
//
//	/proc/meminfo                   free, top, psutil, Node's os.totalmem and its heap
//	/sys/devices/system/cpu/online  glibc's sysconf(_SC_NPROCESSORS_ONLN), and so os.cpu_count
//	sysinfo(2)                      sysconf(_SC_PHYS_PAGES), and so the JVM's heap
//	sched_getaffinity(2)            nproc, the JVM, Node's os.availableParallelism, musl's sysconf
//
// The two files are covered by regular ones, which the guest writes. Package supervisor answers the two calls
// from what those files say.
package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/wire"
)

// MemoryUse is what a workload holds, in bytes. Shared memory is counted in neither of the others.
type MemoryUse struct{ Private, Shared, Cache int64 }

// Files are those that cover the kernel's. Their methods may run at once, and on a nil Files do nothing.
type Files struct {
	mu sync.Mutex
	// meminfo and online are descriptors, or -1 where there is no such file.
	meminfo, online int
	size            wire.Machine
	use             MemoryUse
}

// Cover mounts the files, read-only. They live in /dev/shm, with no name there, which spares each sandbox a
// filesystem.
func Cover(size wire.Machine) (*Files, error) {
	return newFiles(size, func(target string) (int, error) {
		const source = wire.SharedMemory + "/.machine"
		fd, err := unix.Open(source, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
		if err != nil {
			return -1, err
		}
		err = mounts.BuildRoot(wire.Root{Mounts: []wire.Mount{
			{Source: source, Target: target, Flags: unix.MS_BIND, Seal: unix.MOUNT_ATTR_RDONLY},
		}}, nil)
		if err := errors.Join(err, unix.Unlink(source)); err != nil {
			return -1, errors.Join(err, unix.Close(fd))
		}
		return fd, nil
	})
}

// Open opens the files that a container's runtime has mounted.
func Open(size wire.Machine) (*Files, error) {
	return newFiles(size, func(target string) (int, error) {
		return unix.Open(path.Join(wire.MachineDir, path.Base(target)), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	})
}

func newFiles(size wire.Machine, open func(target string) (int, error)) (*Files, error) {
	f := new(Files)
	for target, fd := range map[string]*int{wire.Meminfo: &f.meminfo, wire.OnlineCPUs: &f.online} {
		var err error
		if *fd, err = open(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cover %s: %w", target, err)
		}
	}
	return f, f.Resize(size)
}

// Resize shows another size.
func (f *Files) Resize(size wire.Machine) error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.size = size
	return f.write()
}

// SetUse shows how much of the memory is taken.
func (f *Files) SetUse(use MemoryUse) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.use = use
	_ = f.write() // the last figures stay, until the next call
}

func (f *Files) write() error {
	online := "0\n"
	if f.size.CPUs > 1 {
		online = "0-" + strconv.Itoa(f.size.CPUs-1) + "\n"
	}
	return errors.Join(replace(f.meminfo, meminfo(f.size.Memory, f.use)), replace(f.online, []byte(online)))
}

// replace truncates last, so that a reader never finds the file empty.
func replace(fd int, content []byte) error {
	if fd < 0 {
		return nil
	}
	if _, err := unix.Pwrite(fd, content, 0); err != nil {
		return err
	}
	return unix.Ftruncate(fd, int64(len(content)))
}

// meminfo has the lines that common programs look for. Its length does not depend on the figures.
func meminfo(total int64, use MemoryUse) []byte {
	const labelWidth, numberWidth = 16, 11
	available := max(0, total-use.Private-use.Shared)
	cache := min(use.Cache, available)
	text := make([]byte, 0, 1024)
	for _, line := range []struct {
		label string
		bytes int64
	}{
		{"MemTotal", total}, {"MemFree", available - cache}, {"MemAvailable", available},
		{"Buffers", 0}, {"Cached", cache + use.Shared}, {"SwapCached", 0},
		{"Active", use.Private + use.Shared}, {"Inactive", cache}, {"Active(file)", 0}, {"Inactive(file)", cache},
		{"SwapTotal", 0}, {"SwapFree", 0}, {"Dirty", 0}, {"AnonPages", use.Private}, {"Shmem", use.Shared},
		{"Slab", 0}, {"SReclaimable", 0}, {"CommitLimit", total}, {"Committed_AS", total - available},
	} {
		text = fmt.Appendf(text, "%-*s%*d kB\n", labelWidth, line.label+":", numberWidth, line.bytes>>10)
	}
	return text
}

// Memory returns the total and the free bytes that a process is shown, given its directory in /proc.
func Memory(process string) (total, free int64, ok bool) {
	_, err := fmt.Sscanf(read(process, wire.Meminfo), "MemTotal: %d kB\nMemFree: %d", &total, &free)
	return total << 10, free << 10, err == nil
}

// CPUs returns how many a process is shown.
func CPUs(process string) (count int, ok bool) {
	last, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(read(process, wire.OnlineCPUs)), "0-"), 10, 16)
	return int(last) + 1, err == nil
}

// read returns the start of a file as a process sees it, or "". That process is hostile, so the path cannot lead
// out of its root, and the file need not be a regular one.
func read(process, name string) string {
	root, err := unix.Open(process+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(root)
	fd, err := unix.Openat2(root, name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var text [128]byte
	n, _ := unix.Pread(fd, text[:], 0)
	return string(text[:max(n, 0)])
}
