//go:build linux

package boot

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// gatherThreads keeps a new guest's threads on one CPU until release. A change of
// privilege spins until each thread has made it, which takes long if that one
// waits behind another process on another CPU. It is only an optimisation.
func gatherThreads() (release func()) {
	var usual, one unix.CPUSet
	var cpu uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	if errno != 0 || unix.SchedGetaffinity(0, &usual) != nil {
		return func() {}
	}
	// The pid namespace is new, so its ids are those of our threads, from 1 on.
	setAll := func(cpus *unix.CPUSet) {
		for thread := 1; unix.SchedSetaffinity(thread, cpus) == nil; thread++ {
		}
	}
	one.Set(int(cpu))
	setAll(&one)
	return func() { setAll(&usual) }
}
