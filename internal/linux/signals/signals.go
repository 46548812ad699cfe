//go:build linux

// Package signals sets signal dispositions with rt_sigaction, where os/signal cannot do what is needed.
package signals

import (
	"fmt"
	"reflect"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's structure on amd64 and arm64.
type sigaction struct {
	handler  uintptr
	flags    uint64
	restorer uintptr
	mask     uint64
}

const (
	sigDefault = 0
	sigIgnore  = 1
	lastSignal = 64
)

// IgnoreAll makes every signal harmless to this process. Call it last: the Go runtime needs signals to change
// ids or capabilities on all threads.
//
// An ordinary user can map only one id, so the guest and the workload share it, and the workload may signal
// the guest. Ignoring signals costs nothing, where a nested pid namespace would cost a second process. The
// kernel spares PID 1 only SIGKILL and SIGSTOP for certain, and os/signal cannot help: the runtime takes a
// queued SIGSEGV for a real fault. So this bypasses the runtime, in two ways that both leave children with
// default dispositions:
//
//   - A signal that the runtime handles becomes ignored. The runtime still resets it after a fork, and a real
//     fault still ends the process.
//   - Any other gets a handler that does nothing, which exec resets.
func IgnoreAll() error {
	var harmless sigaction
	if err := rtSigaction(unix.SIGURG, nil, &harmless); err != nil {
		return err
	}
	harmless.handler = reflect.ValueOf(doNothing).Pointer()

	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		switch signal {
		case unix.SIGKILL, unix.SIGSTOP:
			continue
		case unix.SIGURG, unix.SIGCHLD:
			continue // the runtime needs one, and ignoring the other would discard exit codes
		}
		var current sigaction
		if err := rtSigaction(signal, nil, &current); err != nil {
			return err
		}
		next := sigaction{handler: sigIgnore}
		if current.handler == sigDefault || current.handler == sigIgnore {
			next = harmless
		}
		if err := rtSigaction(signal, &next, nil); err != nil {
			return err
		}
	}
	return nil
}

// doNothing compiles to a lone return instruction, so the kernel can call it.
//
//go:nosplit
//go:norace
func doNothing() {}

func rtSigaction(signal unix.Signal, next, current *sigaction) error {
	const maskSize = 8
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(current)), maskSize, 0, 0)
	if errno != 0 {
		return fmt.Errorf("set the action of signal %d: %w", signal, errno)
	}
	return nil
}

// AutoReap ignores SIGCHLD, so that the kernel reaps this process's children and none stays a zombie.
func AutoReap() error { return rtSigaction(unix.SIGCHLD, &sigaction{handler: sigIgnore}, nil) }
