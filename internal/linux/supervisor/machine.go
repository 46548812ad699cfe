//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/machine"
)

// goMaskSize is the size of the mask that the Go runtime asks for as it starts.
const goMaskSize = 8192

// machineRules are for the calls that tell a machine's size.
var machineRules = []rule{
	{call: unix.SYS_SYSINFO},
	{call: unix.SYS_SCHED_SETAFFINITY},
	// glibc asks by a thread's id for each new thread's attributes, and programs that count CPUs ask about 0.
	// Go's call goes to the kernel, or every guest would wait for the supervisor. GOMAXPROCS tells Go instead.
	{call: unix.SYS_SCHED_GETAFFINITY, tests: []test{
		{jump: unix.BPF_JEQ, argument: 0, value: 0},
		{jump: unix.BPF_JEQ, argument: 1, value: goMaskSize, negated: true},
	}},
}

// emulate returns the result of a call of machineRules, or false to leave it to the kernel.
func emulate(call notification, process string, write func(address uint64, data []byte) bool) (int64, bool) {
	if call.call == unix.SYS_SYSINFO {
		var info unix.Sysinfo_t
		total, free, ok := machine.Memory(process)
		if !ok || unix.Sysinfo(&info) != nil {
			return 0, false
		}
		info = unix.Sysinfo_t{
			Uptime: info.Uptime, Loads: info.Loads, Procs: info.Procs,
			Totalram: uint64(total), Freeram: uint64(free), Unit: 1,
		}
		return 0, write(call.args[0], unsafe.Slice((*byte)(unsafe.Pointer(&info)), unsafe.Sizeof(info)))
	}

	cpus, ok := machine.CPUs(process)
	if !ok || cpus >= runtime.NumCPU() {
		return 0, false
	}
	if call.call == unix.SYS_SCHED_SETAFFINITY {
		// Every space is shown the same first CPUs. Were it pinned to those, spaces would queue for them.
		return 0, true
	}
	const wordSize = 8
	mask, room := make([]byte, (cpus+63)/64*wordSize), int(uint32(call.args[1]))
	if room < len(mask) || room%wordSize != 0 {
		return 0, false
	}
	for cpu := range cpus {
		mask[cpu/8] |= 1 << (cpu % 8)
	}
	return int64(len(mask)), write(call.args[2], mask)
}

// writeMemory writes to the memory of a process that waits in a call. Its id may have passed to another process
// before the file was opened, unless the call is still waiting after that.
func (s *Supervisor) writeMemory(process string, address uint64, data []byte, waiting func() bool) bool {
	memory, err := os.OpenFile(process+"/mem", os.O_WRONLY, 0)
	if errors.Is(err, unix.EACCES) && s.OpenMemory != nil {
		status, _ := os.ReadFile(process + "/status")
		_, ids, _ := strings.Cut(string(status), "\nNSpid:")
		var here, below int
		if _, err = fmt.Sscanf(ids, "%d %d", &here, &below); err == nil {
			memory, err = s.OpenMemory(below)
		}
	}
	if err != nil {
		return false
	}
	defer memory.Close()
	if !waiting() {
		return false
	}
	n, _ := memory.WriteAt(data, int64(address))
	return n == len(data)
}
