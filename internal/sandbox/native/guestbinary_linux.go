package native

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// sealGuest copies the guest program into memory that nobody can change, so
// that no sandbox can reach the installed file through /proc/1/exe. All guests
// share its pages, and an upgrade on disk does not affect a running server.
//
// With a mode that denies reading, Linux makes the process undumpable from its first instruction. Then not
// even a warm parent that has entered the guest's user namespace can ptrace it.
func sealGuest(path string, mode os.FileMode) (*os.File, error) {
	installed, err := sandbox.OpenGuest(path)
	if err != nil {
		return nil, err
	}
	defer installed.Close()

	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate("spaces-guest", flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3
		fd, err = unix.MemfdCreate("spaces-guest", flags)
	}
	if err != nil {
		return nil, unavailable(
			"cannot load the guest program into memory (%v); the sysctl vm.memfd_noexec must be below 2", err)
	}
	writable := os.NewFile(uintptr(fd), "spaces-guest")
	defer writable.Close()
	// This copies once, where io.Copy would do it twice.
	for copied := 1; copied > 0 && err == nil; {
		copied, err = unix.Sendfile(fd, int(installed.Fd()), nil, 1<<30)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS,
			unix.F_SEAL_SEAL|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_WRITE)
	}
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", installed.Name(), err)
	}
	sealed, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
	if err != nil {
		return nil, err
	}
	return sealed, sealed.Chmod(mode)
}

// A guestFile is a copy of the guest program on disk, since Linux cannot mount one that is in memory.
// No guest runs from it. The zero value has yet to be written.
type guestFile struct {
	mu      sync.Mutex
	written bool
}

// path writes the copy on first use.
func (g *guestFile) path(b *backend) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	path := filepath.Join(b.owner.Scratch, "spaces-guest")
	if g.written {
		return path, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, io.NewSectionReader(b.guest, 0, math.MaxInt64))
	err = errors.Join(err, file.Chmod(0o755), file.Close())
	g.written = err == nil
	return path, err
}
