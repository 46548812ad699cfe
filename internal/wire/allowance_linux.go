package wire

import (
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// OwnAllowance is what the kernel lets this process's user have.
func OwnAllowance() Allowance {
	rlimit := func(resource int) int64 {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit) // cannot fail
		return int64(min(limit.Cur, math.MaxInt32))
	}
	return Allowance{
		InotifyInstances: Sysctl("fs/inotify/max_user_instances"),
		InotifyWatches:   Sysctl("fs/inotify/max_user_watches"),
		QueuedSignals:    rlimit(unix.RLIMIT_SIGPENDING), QueueBytes: rlimit(unix.RLIMIT_MSGQUEUE),
	}
}

// Rlimits returns the part of an allowance that rlimits hold, by resource.
func (a Allowance) Rlimits() map[int]uint64 {
	return map[int]uint64{unix.RLIMIT_SIGPENDING: uint64(a.QueuedSignals), unix.RLIMIT_MSGQUEUE: uint64(a.QueueBytes)}
}

// Sysctl returns a number from /proc/sys, or 0 if the kernel has no such setting.
func Sysctl(name string) int64 {
	text, _ := os.ReadFile("/proc/sys/" + name)
	value, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return value
}
