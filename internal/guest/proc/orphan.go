//go:build linux

package proc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var errNoOrphan = errors.New("no child of the guest has the tag and leads a session")

// AdoptTagged tracks the process that has given itself a tag from NewTag, leads a session, and has become the
// guest's child. It finds that in /proc, so the workload names no pid, and no command's own process qualifies.
func (s *Spawner) AdoptTagged(tag Tag) (*Process, error) {
	for _, pid := range trees()[tag] {
		process, err := s.Adopt(pid, tag, func() error {
			session, _ := unix.Getsid(pid)
			value, _ := tagOf(pid)
			if Tag(value) != tag || session != pid || statOf(pid).field(4) != int64(os.Getpid()) { // the PPid
				return errNoOrphan
			}
			return nil
		})
		if err == nil {
			return process, nil
		}
	}
	return nil, errNoOrphan
}

// KillAll ends every process with the tag.
func (t Tag) KillAll() { t.kill() }
