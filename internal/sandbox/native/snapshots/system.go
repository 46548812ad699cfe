//go:build linux

package snapshots

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
)

// systemLink, in a snapshot that holds a root, is a symbolic link to a directory
// in systemsDir. Linking its every file is slow, so a space's snapshots share
// one until the space changes it. In those of the first release it is the directory itself.
const (
	systemLink = "system"
	systemsDir = "systems"
)

// ErrBaselineGone is Commit's error for a draft whose root was that of a baseline, which has been freed since.
var ErrBaselineGone = errors.New("the last snapshot was freed while this one was taken")

// System returns the directory of a snapshot's root, with no link in its path.
func (s *Store) System(id string) string {
	if target, err := os.Readlink(filepath.Join(s.Path(id), systemLink)); err == nil {
		return filepath.Join(s.Path(id), target)
	}
	return filepath.Join(s.Path(id), systemLink)
}

func (s *Store) systems() string { return filepath.Join(filepath.Dir(s.Dir), systemsDir) }

// shareSystem moves a new root to where later snapshots can name it. It needs the lock.
func (s *Store) shareSystem(id string) error {
	link := filepath.Join(s.Path(id), systemLink)
	if system := s.System(id); system != link {
		_, err := os.Stat(system)
		if errors.Is(err, fs.ErrNotExist) {
			return ErrBaselineGone
		}
		return err
	}
	if err := os.MkdirAll(s.systems(), 0o700); err != nil {
		return err
	}
	if err := os.Rename(link, filepath.Join(s.systems(), id)); err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join("..", "..", systemsDir, id), link); err != nil {
		return err
	}
	return datadir.Sync(s.systems())
}

// unusedSystems returns the roots that no snapshot names. It needs the exclusive lock.
func (s *Store) unusedSystems() (unused []string, err error) {
	systems, err := os.ReadDir(s.systems())
	if len(systems) == 0 {
		return nil, ignoreMissing(err)
	}
	for _, system := range systems {
		unused = append(unused, system.Name())
	}
	snapshots, err := os.ReadDir(s.Dir)
	if err != nil {
		return nil, err
	}
	for _, snapshot := range snapshots {
		target, err := os.Readlink(filepath.Join(s.Path(snapshot.Name()), systemLink))
		if ignoreMissing(err) != nil && !errors.Is(err, unix.EINVAL) {
			return nil, err
		}
		unused = slices.DeleteFunc(unused, func(name string) bool { return name == filepath.Base(target) })
	}
	return unused, nil
}
