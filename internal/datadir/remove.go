package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveTree is os.RemoveAll for a tree that a workload wrote, which may have
// taken away the permissions of its own directories, or given them to subordinate ids. It follows no link.
func RemoveTree(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	chmodTree(parent, filepath.Base(path))
	if err = errors.Join(os.RemoveAll(path), parent.Close()); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if otherErr := removeAsOtherIDs(path); otherErr != nil {
		return errors.Join(err, otherErr)
	}
	return nil
}

// chmodTree does what it can; the removal that follows reports what is left.
func chmodTree(parent *os.Root, name string) {
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			chmodTree(dir, entry.Name())
		}
	}
}
