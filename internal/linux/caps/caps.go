//go:build linux

// Package caps changes the capabilities of the calling thread.
package caps

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// WithPermitted runs measure with all permitted capabilities in effect, on this thread
// alone. It then sees into the directories and processes that the workload has closed.
func WithPermitted(measure func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var usual [2]unix.CapUserData
	if unix.Capget(&header, &usual[0]) == nil {
		raised := usual
		raised[0].Effective = raised[0].Permitted
		_ = unix.Capset(&header, &raised[0])
		defer func() {
			if err := unix.Capset(&header, &usual[0]); err != nil {
				panic(err) // file calls must never run with them
			}
		}()
	}
	measure()
}
