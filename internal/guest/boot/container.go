//go:build linux

package boot

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/linux/rlimit"
	"github.com/agent-spaces/spaces/internal/linux/self"
	"github.com/agent-spaces/spaces/internal/linux/signals"
	"github.com/agent-spaces/spaces/internal/linux/supervisor"
	"github.com/agent-spaces/spaces/internal/wire"
)

// guestUIDBesideRoot is the guest's real and saved id when the workload can be root, so that their ids differ.
const guestUIDBesideRoot = 65533

// Container prepares a container in which a runtime has started this process as root, drops the privileges
// that this took, and returns the spawner of the workload's processes.
func Container(config wire.Container) (*proc.Spawner, error) {
	if os.Getpid() != 1 || os.Getuid() != 0 {
		return nil, errors.New("the guest must be the container's first process, and start as root")
	}
	// With sudo the guest acts as root, and takes the user's ids for each call.
	own, user, owner, workloadCaps := 0, wire.UID, wire.UID, workloadCapabilities(wire.Boot{Sudo: config.Sudo})
	if config.Sudo {
		own, user = guestUIDBesideRoot, 0
	}
	if config.Root {
		owner = 0
	}
	if err := removeStartDir(); err != nil {
		return nil, err
	}
	if err := prepareFiles(owner, config.SharedEtc); err != nil {
		return nil, err
	}
	if config.Modules {
		linkModules()
	}
	var listener *os.File
	spawner, err := proc.NewSpawner(func() error {
		if err := caps.DropBounding(workloadCaps); err != nil {
			return err
		}
		if err := loadContainerFilter(); err != nil {
			return err
		}
		if !config.OwnKernel {
			listener = supervisor.FilterContainer()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	spawner.RunAs(uint32(user))
	if err := spawner.ShareContainer(); err != nil {
		return nil, err
	}

	effective := workloadCaps | 1<<unix.CAP_KILL | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	if config.OwnKernel {
		effective |= 1 << unix.CAP_SYS_RESOURCE // which exempts the guest from the rlimit
	} else {
		reserveThreads()
	}
	if err := self.SetIDs(own, user, own, user); err != nil {
		return nil, fmt.Errorf("change user: %w", err)
	}
	toMeasure := uint32(1 << unix.CAP_DAC_OVERRIDE)
	if has, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_PTRACE, 0, 0, 0); has == 1 {
		toMeasure |= 1 << unix.CAP_SYS_PTRACE
	}
	if err := caps.Set(effective, effective|toMeasure); err != nil {
		return nil, fmt.Errorf("drop capabilities: %w", err)
	}
	if limit := uint64(config.ProcessRlimit); limit > 0 {
		if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
			return nil, fmt.Errorf("limit the processes: %w", err)
		}
	}
	if err := rlimit.Set(map[int]uint64{unix.RLIMIT_NOFILE: wire.MaxOpenFiles}); err != nil {
		return nil, err
	}
	// After the change of user, which resets it.
	if err := self.SetUndumpable(); err != nil {
		return nil, fmt.Errorf("make the guest untraceable: %w", err)
	}
	if !config.OwnKernel {
		if err := supervise(listener, spawner); err != nil {
			return nil, err
		}
	}
	// Last, because the Go runtime uses a signal to run the calls above on all threads.
	return spawner, signals.IgnoreAll()
}

// supervise limits the workload to a share of the resources that Linux counts per user. A container has no
// user namespace, so its uid has one count across all containers and the host.
func supervise(listener *os.File, workload *proc.Spawner) error {
	s := &supervisor.Supervisor{Proc: "/proc", Container: true}
	if listener != nil {
		go s.Serve(listener)
	}
	go s.Watch(nil, workload.Busy)
	return rlimit.Set(supervisor.Allowance().Most().Rlimits())
}

func removeStartDir() error {
	dir, _ := unix.Getwd()
	if err := os.Chdir("/"); err != nil || !strings.HasPrefix(dir, wire.StartDirPrefix) {
		return err
	}
	return os.Remove(dir)
}

// reserveThreads makes all the guest's threads now. The runtime aborts when it
// cannot make one, and the workload can use up the cgroup that they share. It
// keeps idle threads for good, and takes those first.
func reserveThreads() {
	var held sync.WaitGroup
	locked, release := make(chan struct{}), make(chan struct{})
	for proc.Threads(os.Getpid()) < wire.GuestThreads {
		held.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked <- struct{}{}
			<-release
		})
		<-locked
	}
	close(release)
	held.Wait()
}
