//go:build linux

package supervisor

import (
	"math"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// pipeAllowance is the size of all a user's pipes past which Linux gives each new one smallPipe.
var pipeAllowance = sync.OnceValue(func() int64 {
	if pages := wire.Sysctl("fs/pipe-user-pages-soft"); pages > 0 {
		return pages * int64(os.Getpagesize())
	}
	return math.MaxInt64 / 4
})

func usualPipe() int64 { return 16 * int64(os.Getpagesize()) }
func smallPipe() int64 { return 2 * int64(os.Getpagesize()) }

type inode struct{ device, number uint64 }

// pipes has, for each pipe, one link in /proc that leads to it.
type pipes map[inode]string

func findPipes(processes []string) (pipes, error) {
	found := pipes{}
	_, err := sum(func(process string) (int64, error) {
		return 0, eachDescriptor(process, func(fd, target string) {
			if link := process + "/fd/" + fd; strings.HasPrefix(target, "pipe:") || strings.HasPrefix(target, "/") {
				if id, ok := pipeAt(link); ok {
					found[id] = link
				}
			}
		})
	})(processes)
	return found, err
}

func pipeAt(link string) (id inode, ok bool) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, link, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &stat)
	return inode{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, err == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
}

// resize gives each pipe the size that choose returns, given its own and the total
// before it, and returns the whole total. A pipe that holds more keeps its size.
func (p pipes) resize(choose func(before, size int64) int64) (total int64) {
	for _, link := range p {
		size := usualPipe()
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
