//go:build linux

package supervisor

import (
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

const watchInterval = 100 * time.Millisecond

// Watch looks at pipes, and in a container at terminals, while busy says so and until done is closed.
// It takes at most a fiftieth of a processor.
func (s *Supervisor) Watch(done <-chan struct{}, busy func() bool) {
	for pause := watchInterval; ; {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
		started := time.Now()
		if busy() {
			for _, processes := range s.spaces() {
				s.watchSpace(processes)
			}
		}
		pause = max(watchInterval, 50*time.Since(started))
	}
}

func (s *Supervisor) watchSpace(processes []string) {
	// Past its share a space's pipes become as small as Linux would make them, had it an account of its own.
	share := pipeBuffers.share()
	if found, _ := findPipes(processes); int64(len(found))*usualPipe() > share/2 {
		total := found.resize(func(before, size int64) int64 {
			if before+size > share {
				return smallPipe()
			}
			return size
		})
		if total > 3*share {
			killLargest(processes, func(link, _ string) bool { _, ok := pipeAt(link); return ok })
		}
	}
	if s.Container && len(names("/dev/pts")) > wire.MaxTerminals+1 { // one is ptmx
		killLargest(processes, func(_, target string) bool { return path.Base(target) == "ptmx" })
	}
}

// killLargest kills the process with the most descriptors that match.
func killLargest(processes []string, match func(link, target string) bool) {
	largest, most := "", 0
	for _, process := range processes {
		held := 0
		_ = eachDescriptor(process, func(fd, target string) {
			if match(process+"/fd/"+fd, target) {
				held++
			}
		})
		if held > most {
			largest, most = process, held
		}
	}
	// A process's directory serves as its pidfd, whichever pid namespace shows it.
	if fd, err := unix.Open(largest, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) // it may have ended
		_ = unix.Close(fd)
	}
}
