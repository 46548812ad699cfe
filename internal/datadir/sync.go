package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// parallelSyncs wait at once, so that they share journal commits and cache flushes.
const parallelSyncs = 16

// Sync makes the content of files, and the entries of directories, survive a power failure.
func Sync(paths ...string) error {
	var group errgroup.Group
	group.SetLimit(parallelSyncs)
	for _, path := range paths {
		group.Go(func() error {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			if err := file.Sync(); !errors.Is(err, syscall.EINVAL) { // some filesystems have no fsync for a directory
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// MakeDir makes a private directory in d unless it is there, so that it survives a power failure.
func (d Dir) MakeDir(name string) error {
	if err := os.Mkdir(d.Path(name), 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return Sync(string(d))
}

// syncParents is for a path that may be new with any of its parents. This user made none that it cannot write.
func syncParents(path string) error {
	const writable = 2 // W_OK
	var parents []string
	for parent := filepath.Dir(path); parent != path &&
		syscall.Access(parent, writable) == nil; path, parent = parent, filepath.Dir(parent) {
		parents = append(parents, parent)
	}
	if err := Sync(parents...); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
