//go:build linux

package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A resource is one that the kernel limits per user, or for the whole machine.
type resource struct {
	share func() int64
	// errno is the error by which Linux itself says that there is no more.
	errno unix.Errno
	// count returns an upper bound on what these processes hold, or an error if it cannot tell.
	count func(processes []string) (int64, error)
	// round gives what Linux charges for an amount.
	round func(int64) int64
}

// Allowance is what this process's user had when it was first called.
var Allowance = sync.OnceValue(wire.OwnAllowance)

func share() wire.Allowance { return Allowance().Share() }

var (
	inotifyInstances = &resource{
		share: func() int64 { return share().InotifyInstances }, errno: unix.EMFILE,
		count: sumOverInotify(func(string) (int64, error) { return 1, nil }),
	}
	inotifyWatches = &resource{
		share: func() int64 { return share().InotifyWatches }, errno: unix.ENOSPC,
		count: sumOverInotify(func(info string) (int64, error) { return occurrences(info, "inotify wd:") }),
	}
	queuedSignals = &resource{
		share: func() int64 { return share().QueuedSignals }, errno: unix.EAGAIN, count: sum(countSignals),
	}
	messageQueues = &resource{
		share: func() int64 { return share().QueueBytes / largestQueue }, errno: unix.EMFILE,
		count: func([]string) (int64, error) {
			queues, err := readNames("/dev/mqueue")
			return int64(len(queues)), err
		},
	}
	aioEvents = &resource{
		share: sync.OnceValue(func() int64 { return wire.Sysctl("fs/aio-max-nr") / 8 }),
		errno: unix.EAGAIN, count: countAIO, round: func(events int64) int64 { return max(events, 1) },
	}
	pipeBuffers = &resource{
		share: func() int64 { return pipeSoftLimit() / 4 }, errno: unix.EPERM,
		count: countPipes,
		round: func(size int64) int64 { return 1 << bits.Len64(uint64(max(size, 1)-1)) },
	}
)

// largestQueue is what a message queue is charged at most, under the limits of a new IPC namespace.
const largestQueue = 10 * (8192 + 128)

// sum adds up over processes. One that has ended holds nothing.
func sum(count func(process string) (int64, error)) func([]string) (int64, error) {
	return func(processes []string) (total int64, failure error) {
		for _, process := range processes {
			held, err := count(process)
			total += held
			if err != nil && unix.Access(process, unix.F_OK) == nil &&
				!hasStatus(process, "State:\tZ (zombie)", "Threads:\t1") {
				failure = err
			}
		}
		return total, failure
	}
}

// eachDescriptor visits a process's, with the text of their links.
func eachDescriptor(process string, visit func(fd, target string)) error {
	fds, err := readNames(process + "/fd")
	for _, fd := range fds {
		if target, linkErr := os.Readlink(process + "/fd/" + fd); linkErr == nil {
			visit(fd, target)
		} else if errors.Is(linkErr, fs.ErrPermission) {
			return linkErr
		}
	}
	return err
}

// sumOverInotify counts an instance once for each descriptor that it has, since /proc gives it no identity.
func sumOverInotify(count func(fdinfo string) (int64, error)) func([]string) (int64, error) {
	return sum(func(process string) (total int64, err error) {
		err = eachDescriptor(process, func(fd, target string) {
			if target == "anon_inode:inotify" {
				held, _ := count(process + "/fdinfo/" + fd) // it may have been closed
				total += held
			}
		})
		return total, err
	})
}

func occurrences(path, text string) (int64, error) {
	content, err := os.ReadFile(path)
	return int64(bytes.Count(content, []byte(text))), err
}

var errPending = errors.New("a real-time signal is pending, and Linux does not say how many times")

// countSignals counts timers, each of which holds a place in the queue.
func countSignals(process string) (int64, error) {
	for _, thread := range names(process + "/task") {
		status, _ := os.ReadFile(process + "/task/" + thread + "/status")
		for line := range strings.Lines(string(status)) {
			var pending uint64
			if label, mask, _ := strings.Cut(line, ":"); label == "SigPnd" || label == "ShdPnd" {
				if _, err := fmt.Sscanf(mask, "%x", &pending); err != nil || pending>>(firstRealTime-1) != 0 {
					return 0, errPending
				}
			}
		}
	}
	return occurrences(process+"/timers", "\nsignal:")
}

var errAIONearlyFull = errors.New(
	"most of the machine's AIO events are taken, perhaps by contexts whose rings were unmapped")

func countAIO(processes []string) (int64, error) {
	if wire.Sysctl("fs/aio-nr") > wire.Sysctl("fs/aio-max-nr")/2 {
		return 0, errAIONearlyFull
	}
	return sum(measureRings)(processes)
}

// measureRings finds the ring that each AIO context maps, which has two slots of 32 bytes for each event.
func measureRings(process string) (events int64, err error) {
	maps, err := os.ReadFile(process + "/maps")
	for line := range bytes.Lines(maps) {
		var start, end uint64
		if bytes.Contains(line, []byte(" /[aio]")) {
			if _, err := fmt.Sscanf(string(line), "%x-%x", &start, &end); err != nil {
				return 0, err
			}
			events += int64(end-start) / 64
		}
	}
	return events, err
}
