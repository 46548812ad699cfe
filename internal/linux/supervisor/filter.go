//go:build linux

package supervisor

import (
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/seccomp"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A rule sends a call to the supervisor if it passes every test. The supervisor charges it to the resource, if any.
type rule struct {
	call     uint32
	resource *resource
	tests    []test
	// amount, unless zero, is the position of the argument that says how much the call takes, counted from 1.
	amount int
}

// A test is a BPF jump that must hold between an argument and a value, or must not if it is negated.
type test struct {
	jump            uint16
	argument, value uint32
	negated         bool
}

// firstRealTime is SIGRTMIN. The two below it are the C library's.
const firstRealTime = 34

// nativeRules are for the resources that a user namespace does not divide either.
var nativeRules = []rule{
	{
		call: unix.SYS_FCNTL, resource: pipeBuffers, amount: 3,
		tests: []test{{jump: unix.BPF_JEQ, argument: 1, value: unix.F_SETPIPE_SZ}},
	},
	{call: unix.SYS_IO_SETUP, resource: aioEvents, amount: 1},
}

var rules = append(append([]rule{
	{call: unix.SYS_INOTIFY_INIT1, resource: inotifyInstances},
	{call: unix.SYS_INOTIFY_ADD_WATCH, resource: inotifyWatches},
	{
		call: unix.SYS_MQ_OPEN, resource: messageQueues,
		tests: []test{{jump: unix.BPF_JSET, argument: 1, value: unix.O_CREAT}},
	},
	{call: unix.SYS_TIMER_CREATE, resource: queuedSignals},
	signalRule(unix.SYS_KILL, 1), signalRule(unix.SYS_TKILL, 1),
	signalRule(unix.SYS_TGKILL, 2), signalRule(unix.SYS_PIDFD_SEND_SIGNAL, 1),
	signalRule(unix.SYS_RT_SIGQUEUEINFO, 1), signalRule(unix.SYS_RT_TGSIGQUEUEINFO, 2),
}, legacyRules()...), nativeRules...)

func signalRule(call, argument uint32) rule {
	return rule{
		call: call, resource: queuedSignals,
		tests: []test{{jump: unix.BPF_JGE, argument: argument, value: firstRealTime}},
	}
}

func legacyRules() []rule {
	const inotifyInit = 253
	if runtime.GOARCH != "amd64" {
		return nil
	}
	return []rule{{call: inotifyInit, resource: inotifyInstances}}
}

func (r rule) cost(call notification) int64 {
	if r.amount == 0 {
		return 1
	}
	return r.resource.round(int64(uint32(call.args[r.amount-1])))
}

// FilterTemplate puts this process and its descendants under a supervisor. If Linux refuses a listener,
// as it does when another supervisor is above this process, the calls fail instead, and the listener is nil.
func FilterTemplate() (listener *os.File, err error) {
	chosen := append([]rule{{call: unix.SYS_FALLOCATE}}, nativeRules...)
	listener = listen(chosen, seccomp.AllThreads)
	if listener == nil {
		_, err = load(chosen, unix.SECCOMP_RET_ERRNO|uint32(unix.EOPNOTSUPP), seccomp.AllThreads)
	}
	return listener, err
}

// FilterContainer does so for the calling thread's children. It returns nil where
// Linux refuses, since no workload could do without all these calls.
func FilterContainer() (listener *os.File) { return listen(rules, 0) }

func listen(chosen []rule, flags uintptr) *os.File {
	flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	// From Linux 5.19 a call that the supervisor has received is safe from signals. Before that, an answer could
	// be written to memory that the caller has since put to another use.
	fd, err := load(slices.Concat(chosen, machineRules), unix.SECCOMP_RET_USER_NOTIF,
		flags|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if err != nil {
		fd, err = load(chosen, unix.SECCOMP_RET_USER_NOTIF, flags)
	}
	if err != nil {
		return nil
	}
	return wire.Pollable(fd)
}

// load adds a filter that gives the chosen calls that action. It does not check the ABI, so an earlier filter
// must refuse all but the native one.
func load(chosen []rule, action uint32, flags uintptr) (int, error) {
	const number, arguments = 0, 16 // offsets in struct seccomp_data
	const read, jump, end = unix.BPF_LD | unix.BPF_W |
		unix.BPF_ABS, unix.BPF_JMP | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	allow := unix.SockFilter{Code: end, K: unix.SECCOMP_RET_ALLOW}
	filter := []unix.SockFilter{{Code: read, K: number}}
	for _, r := range chosen {
		verdict := []unix.SockFilter{{Code: end, K: action}}
		for _, t := range r.tests {
			skipAllow := unix.SockFilter{Code: jump | t.jump, K: t.value, Jt: 1}
			if t.negated {
				skipAllow.Jt, skipAllow.Jf = 0, 1
			}
			verdict = append([]unix.SockFilter{{Code: read, K: arguments + 8*t.argument}, skipAllow, allow}, verdict...)
		}
		filter = append(append(filter, unix.SockFilter{Code: jump | unix.BPF_JEQ, K: r.call, Jf: uint8(len(verdict))}),
			verdict...)
	}
	listener, err := seccomp.Load(append(filter, allow), flags)
	return listener, os.NewSyscallError("seccomp", err)
}
