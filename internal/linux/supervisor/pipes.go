//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// pipeSoftLimit is the size of all a user's pipes past which Linux gives each new one minPipeSize.
var pipeSoftLimit = sync.OnceValue(func() int64 {
	if pages := wire.Sysctl("fs/pipe-user-pages-soft"); pages > 0 {
		return pages * int64(os.Getpagesize())
	}
	return math.MaxInt64 / 4
})

func defaultPipeSize() int64 { return 16 * int64(os.Getpagesize()) }
func minPipeSize() int64     { return 2 * int64(os.Getpagesize()) }

type inode struct{ device, number uint64 }

// pipes has, for each pipe, one link in /proc that leads to it.
type pipes map[inode]string

// findPipes also counts the descriptors that are on their way through a socket, any of which may be a pipe.
func findPipes(processes []string) (found pipes, inFlight int64, err error) {
	found, sockets := pipes{}, map[string]bool{}
	inFlight, err = sum(func(process string) (waiting int64, err error) {
		err = eachDescriptor(process, func(fd, target string) {
			link := process + "/fd/" + fd
			if strings.HasPrefix(target, "pipe:") || strings.HasPrefix(target, "/") {
				if id, ok := pipeAt(link); ok {
					found[id] = link
				}
			} else if strings.HasPrefix(target, "socket:") && !sockets[target] {
				sockets[target], waiting = true, waiting+descriptorsIn(process, fd)
			}
		})
		return waiting, err
	})(processes)
	return found, inFlight, err
}

func descriptorsIn(process, socket string) (count int64) {
	info, _ := os.ReadFile(process + "/fdinfo/" + socket)
	if _, rest, ok := strings.Cut(string(info), "\nscm_fds:"); ok {
		_, _ = fmt.Sscan(rest, &count)
	}
	return count
}

var errInFlight = errors.New("descriptors are on their way through a socket")

func countPipes(processes []string) (int64, error) {
	found, inFlight, err := findPipes(processes)
	if inFlight > 0 {
		return 0, errInFlight
	}
	return found.resize(func(_, size int64) int64 { return size }), err
}

func pipeAt(link string) (id inode, ok bool) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, link, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &stat)
	return inode{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, err == nil &&
		stat.Mode&unix.S_IFMT == unix.S_IFIFO
}

// resize gives each pipe the size that choose returns, given its own and the total
// before it, and returns the whole total. A pipe that holds more keeps its size.
func (p pipes) resize(choose func(before, size int64) int64) (total int64) {
	for _, link := range p {
		size := defaultPipeSize()
		if fd, ok := openPipe(link); ok {
			if got, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0); err == nil {
				size = int64(got)
			}
			if want := choose(total, size); want < size {
				if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, int(want)); err == nil {
					size = want
				}
			}
			_ = unix.Close(fd)
		}
		total += size
	}
	return total
}

// openPipe opens nothing else, whatever the process has meanwhile put in the descriptor's place.
func openPipe(link string) (fd int, ok bool) {
	held, err := os.OpenFile(link, unix.O_PATH, 0)
	if err != nil {
		return 0, false
	}
	defer held.Close()
	link = wire.FDPath(held)
	if _, ok := pipeAt(link); !ok {
		return 0, false
	}
	fd, err = unix.Open(link, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return fd, err == nil
}
