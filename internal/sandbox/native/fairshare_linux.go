package native

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/linux/supervisor"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// The ids that own templates' user namespaces lie past those that are mapped in them.
const firstOwner, owners = hostIDBase + 1<<20, 1 << 24

// asNewOwner runs start on a thread with a random, unused user id, if this process is root. Linux also charges
// a user namespace's inotify watches, queued signals and message queues to the user who made it, so this keeps
// a template from using up root's. That id can enter no private directory, so the host opens the template's
// sources for it.
func (b *backend) asNewOwner(start func() error) error {
	if !b.ids.machineRoot {
		return start()
	}
	return mounts.OnOwnThread(func() error {
		header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
		var capabilities [2]unix.CapUserData
		if err := unix.Capget(&header, &capabilities[0]); err != nil {
			return err
		}
		// The raw call changes this thread alone. With root as its saved id, it may take its capabilities back.
		owner := uintptr(firstOwner + rand.IntN(owners))
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, owner, owner, 0); errno != 0 {
			return os.NewSyscallError("setresuid", errno)
		}
		if err := unix.Capset(&header, &capabilities[0]); err != nil {
			return err
		}
		return start()
	})
}

// templateAllowance leaves some to the host, unless the template has an owner of its own.
func (b *backend) templateAllowance() wire.Allowance {
	if b.ids.machineRoot {
		return supervisor.Allowance()
	}
	return supervisor.Allowance().Most()
}

// hasCapacity reports whether a template can take another sandbox. Under root each further
// template brings a further allowance, so every sandbox can count on two inotify instances.
func (b *backend) hasCapacity(t *template) bool {
	const fewestSandboxes, signalsToStart = 32, 256
	if b.ids.machineRoot && t.users >= max(fewestSandboxes, int(supervisor.Allowance().InotifyInstances/2)) {
		return false
	}
	// Go changes the ids of all threads by queued signals, so a guest would hang if the template's queue were full.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.process.Pid))
	_, queue, _ := bytes.Cut(status, []byte("\nSigQ:"))
	var queued, limit uint64
	_, err := fmt.Sscanf(string(queue), "%d/%d", &queued, &limit)
	return err == nil && (queued < signalsToStart || queued+signalsToStart < limit)
}

// templateProcesses stands in for totalLimits where no cgroup limits processes.
func (b *backend) templateProcesses() uint64 {
	if b.cgroups.Has(cgroup.Pids) {
		return 0
	}
	return uint64(totalLimits(cgroup.Group{}).Processes)
}

// totalLimits bind all workloads together. They leave the host, with the server and the guests,
// a tenth of the memory and half the process ids of the machine, or of the cgroup that holds the server.
func totalLimits(base cgroup.Group) protocol.Limits {
	const leastLeftMB = 256
	memory := min(machineMemoryMB(), int(base.EffectiveLimit(cgroup.Memory)>>20))
	processes := min(wire.Sysctl("kernel/pid_max"), wire.Sysctl("kernel/threads-max"), base.EffectiveLimit(cgroup.Pids))
	return protocol.Limits{MemoryMB: max(memory/2, memory-max(memory/10, leastLeftMB)), Processes: int(processes / 2)}
}

func machineMemoryMB() int {
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine) // cannot fail
	return int(machine.Totalram * uint64(machine.Unit) >> 20)
}

// supervise serves a template until it has ended, and closes the files. It may have no listener.
func (b *backend) supervise(t *template, proc *os.File, listeners []*os.File) {
	defer wire.CloseFiles(append(listeners, proc)...)
	s := &supervisor.Supervisor{Proc: wire.FDPath(proc), Preallocate: b.diskGuard.preallocate, OpenMemory: t.openMemory}
	for _, listener := range listeners {
		go s.Serve(listener)
	}
	s.Watch(t.ended, func() bool { return true })
}
