//go:build linux

package supervisor

import (
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A space is polled every watchInterval. Where a poll is slow, the pause grows so that polling takes a
// fiftieth of the time, up to maxPause; and it is never under four times the poll's own duration.
const watchInterval, maxPause = 100 * time.Millisecond, time.Second

// Watch polls the use of pipes, and in a container of terminals, while busy is true and until done is closed.
func (s *Supervisor) Watch(done <-chan struct{}, busy func() bool) {
	var coolingDown sync.Map
	for pause := watchInterval; ; {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
		if !busy() {
			continue
		}
		started := time.Now()
		spaces := s.spaces()
		pause = pauseAfter(started)
		// Each space has its own pace, since it decides how long a look takes.
		for space, processes := range spaces {
			if len(processes) == 0 {
				continue
			}
			if _, ok := coolingDown.LoadOrStore(space, true); !ok {
				go func() {
					started := time.Now()
					caps.WithPermitted(func() { s.watchSpace(processes) })
					time.AfterFunc(pauseAfter(started)-watchInterval, func() { coolingDown.Delete(space) })
				}()
			}
		}
	}
}

func pauseAfter(started time.Time) time.Duration {
	took := time.Since(started)
	return max(watchInterval, min(50*took, maxPause), 4*took)
}

func (s *Supervisor) watchSpace(processes []string) {
	// Past its share a space's pipes become as small as Linux would make them, had it an account of its own.
	share := pipeBuffers.share()
	if found, inFlight, _ := findPipes(processes); (int64(len(found))+inFlight)*defaultPipeSize() > share/2 {
		total := found.resize(func(before, size int64) int64 {
			if before+size > share {
				return minPipeSize()
			}
			return size
		})
		if total+inFlight*defaultPipeSize() > 3*share {
			killLargest(processes, func(process, fd, _ string) int64 {
				if _, ok := pipeAt(process + "/fd/" + fd); ok {
					return 1
				}
				return descriptorsIn(process, fd)
			})
		}
	}
	if s.Container && len(names("/dev/pts")) > wire.MaxTerminals+1 { // one is ptmx
		killLargest(processes, func(_, _, target string) int64 {
			if path.Base(target) == "ptmx" {
				return 1
			}
			return 0
		})
	}
}

// killLargest kills the process whose descriptors weigh the most.
func killLargest(processes []string, weigh func(process, fd, target string) int64) {
	largest, most := "", int64(0)
	for _, process := range processes {
		var held int64
		_ = eachDescriptor(process, func(fd, target string) { held += weigh(process, fd, target) })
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
