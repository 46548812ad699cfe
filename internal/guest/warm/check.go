//go:build linux

package warm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

var errNotOrphaned = errors.New("it is not the guest's child yet")

// A sandbox is what a cold process would inherit from the guest.
type sandbox struct {
	namespaces []*os.File
	// links are the namespaces' names in /proc.
	links []string
	// filters counts its seccomp filters, and groups lists its supplementary groups.
	filters int
	groups  string
	// cgroups is the spawning thread's /proc/PID/cgroup, which serves under v1. Under v2 that thread is
	// outside the workload's cgroup, whose directory is unified.
	cgroups, unified string
}

// describeSandbox looks at the thread that starts cold processes.
func describeSandbox(thread int, unified string) (*sandbox, error) {
	proc := "/proc/self/task/" + strconv.Itoa(thread)
	status, err := readKernelFile(proc + "/status")
	if err != nil {
		return nil, err
	}
	own := &sandbox{groups: field(status, "Groups"), unified: unified}
	if own.cgroups, err = readKernelFile(proc + "/cgroup"); err != nil {
		return nil, err
	}
	if own.filters, err = strconv.Atoi(field(status, "Seccomp_filters")); err != nil {
		return nil, err
	}
	for _, kind := range wire.WarmNamespaces {
		if kind == "cgroup" && unified != "" {
			break
		}
		var stat unix.Stat_t
		fd, err := unix.Open(proc+"/ns/"+kind, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Fstat(fd, &stat)
		}
		if err != nil {
			return nil, err
		}
		own.namespaces = append(own.namespaces, os.NewFile(uintptr(fd), kind))
		own.links = append(own.links, kind+":["+strconv.FormatUint(stat.Ino, 10)+"]")
	}
	return own, nil
}

// check asks the kernel whether a process is confined as a cold one is.
func (s *sandbox) check(pid int) error {
	proc := "/proc/" + strconv.Itoa(pid)
	status, err := readKernelFile(proc + "/status")
	if err != nil {
		return err
	}
	if field(status, "PPid") != "1" {
		return errNotOrphaned
	}
	const none = "0000000000000000"
	ids := strings.Repeat("\t"+strconv.Itoa(wire.UID), 4)[1:]
	for _, want := range [][2]string{
		{"Uid", ids}, {"Gid", ids}, {"Groups", s.groups}, {"Threads", "1"}, {"TracerPid", "0"}, {"NoNewPrivs", "1"},
		{"CapInh", none}, {"CapPrm", none}, {"CapEff", none}, {"CapBnd", none}, {"CapAmb", none},
		{"Seccomp_filters", strconv.Itoa(s.filters + 1)}, // the parent's, and the one that takes back what that allows
	} {
		if got := field(status, want[0]); got != want[1] {
			return fmt.Errorf("its %s is %q", want[0], got)
		}
	}
	for i, want := range s.links {
		if got, _ := os.Readlink(proc + "/ns/" + wire.WarmNamespaces[i]); got != want {
			return fmt.Errorf("it is in %q", got)
		}
	}
	if s.unified != "" {
		members, _ := os.ReadFile(s.unified + "/cgroup.procs")
		if !slices.Contains(strings.Fields(string(members)), strconv.Itoa(pid)) {
			return errors.New("it is outside the workload's cgroup")
		}
	} else if cgroups, _ := readKernelFile(proc + "/cgroup"); cgroups != s.cgroups {
		return fmt.Errorf("it is in the cgroups %q", cgroups)
	}
	// Beside its socket it has /dev/null, as its standard streams and wherever an import opened that.
	open, err := os.ReadDir(proc + "/fd")
	others := 0
	for _, fd := range open {
		var file unix.Stat_t
		if unix.Stat(proc+"/fd/"+fd.Name(), &file) != nil ||
			file.Mode&unix.S_IFMT != unix.S_IFCHR || file.Rdev != unix.Mkdev(1, 3) {
			others++
		}
	}
	if err != nil || others != 1 {
		return fmt.Errorf("it has %d descriptors", others)
	}
	return nil
}

// field returns a value from /proc/PID/status. The kernel escapes a line break in the name that comes first.
func field(status, name string) string {
	_, rest, _ := strings.Cut(status, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func readKernelFile(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var text [4096]byte
	n, err := unix.Read(fd, text[:])
	return string(text[:max(n, 0)]), err
}
