//go:build linux

// Package snapshots keeps the native backend's snapshots, and frees each when
// it has been released and no sandbox uses it as a layer.
//
// A sandbox's directory names its snapshot in a link, so a reference goes with
// the files that need it, however the process ends. Under the store's lock a snapshot is only renamed. The
// request that removed it, or else the background, deletes it, so that no other request waits for that.
package snapshots

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	recordFile = "snapshot.json"
	// heldMarker is in a snapshot's directory from Commit until Release.
	heldMarker = "held"
	// useLink is in the directory of each sandbox that uses a snapshot as a layer.
	useLink = "snapshot"
)

// A Record says what a snapshot's directory holds. It is stored as JSON.
type Record struct {
	// Base is the image that the first snapshot in its ancestry started from.
	Base string
	// System is set if it holds a root.
	System bool
	// OnBase is set if that holds only the changes to an OCI image. In older snapshots it replaces the image's.
	OnBase bool `json:",omitempty"`
	// Root is set if root, not agent, owns the workload's own files.
	Root bool
	// Sudo is set if the sandbox that took it had sudo, and Swapped if that saw root and agent trade places in
	// those files. The first release set neither.
	Sudo, Swapped bool `json:",omitempty"`
	// KeepOwners is as in sandbox.Spec.
	KeepOwners bool `json:",omitempty"`
}

// Pins keeps base images from being removed.
type Pins interface {
	Pin(image, holder string) error
	Unpin(holder string) error
}

// A Store holds snapshots. Its methods may run at once, in several processes too.
type Store struct {
	Dir string
	// Scratch is on the same filesystem, and is swept if this process dies.
	Scratch string
	// Trash deletes what nobody has asked to wait for.
	Trash *datadir.Trash
	Pins  Pins
	// Sandboxes yields the directories of all sandboxes, and misses none that is being moved.
	Sandboxes iter.Seq2[string, error]

	// superseded is set when a baseline has been replaced, and may need freeing.
	superseded atomic.Bool
}

// Path returns a snapshot's directory.
func (s *Store) Path(id string) string { return filepath.Join(s.Dir, id) }

func (s *Store) locked(how int, action func() error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	dir, err := os.Open(s.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(dir.Fd()), how)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", s.Dir, err)
	}
	return action()
}

// Commit makes a snapshot of a directory in Scratch, whose content must be durable already.
func (s *Store) Commit(id, draft string, record Record) error {
	text, err := json.Marshal(record)
	if err == nil {
		err = datadir.Dir(draft).WriteFile(recordFile, text)
	}
	if err != nil {
		return err
	}
	system, err := os.Lstat(filepath.Join(draft, systemLink))
	newSystem := err == nil && system.IsDir()
	// The mark comes last, so Collect undoes whatever a crash cuts short.
	err = s.locked(unix.LOCK_SH, func() error {
		if err := os.Rename(draft, s.Path(id)); err != nil {
			return err
		}
		if record.System {
			if err := s.shareSystem(id); err != nil {
				return err
			}
		}
		if err := s.Pins.Pin(record.Base, id); err != nil {
			return err
		}
		if err := datadir.Dir(s.Path(id)).WriteFile(heldMarker, nil); err != nil {
			return err
		}
		return datadir.Sync(s.Dir, filepath.Dir(s.Dir))
	})
	if err == nil && newSystem {
		err = datadir.SyncFilesystem(s.Dir) // for the new symbolic link, which fsync does not take
	}
	if err != nil {
		return errors.Join(err, s.Release(id))
	}
	return nil
}

// Record returns a snapshot's record, or IMAGE_NOT_FOUND.
func (s *Store) Record(id string) (record Record, err error) {
	text, err := os.ReadFile(filepath.Join(s.Path(id), recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return record, protocol.Errorf(protocol.CodeImageNotFound, "%s has been removed; start from another image", id)
	}
	if err == nil {
		err = json.Unmarshal(text, &record)
	}
	return record, err
}

// Use keeps a snapshot for as long as a sandbox's directory exists.
func (s *Store) Use(id, sandboxDir string) (record Record, err error) {
	err = s.locked(unix.LOCK_SH, func() error {
		record, err = s.Record(id)
		if err == nil {
			err = os.Symlink(id, filepath.Join(sandboxDir, useLink))
		}
		if errors.Is(err, fs.ErrExist) {
			return nil
		}
		return err
	})
	return record, err
}

// list returns the snapshots that are held, or those that are not.
func (s *Store) list(held bool) (ids []string, err error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	for _, entry := range entries {
		_, err := os.Lstat(filepath.Join(s.Path(entry.Name()), heldMarker))
		if ignoreMissing(err) != nil {
			return nil, err
		}
		if sandbox.IsSnapshotID(entry.Name()) && held == (err == nil) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, nil
}

// Held lists the snapshots that have not been released.
func (s *Store) Held() ([]string, error) { return s.list(true) }

// Release lets go of a snapshot, if there is one. If nothing needs it, its room is free on return.
func (s *Store) Release(id string) error {
	if !sandbox.IsSnapshotID(id) {
		return nil
	}
	if err := ignoreMissing(os.Remove(filepath.Join(s.Path(id), heldMarker))); err != nil {
		return err
	}
	// Its record goes next, and a snapshot that is held without one is never freed.
	if err := ignoreMissing(datadir.Sync(s.Path(id))); err != nil {
		return err
	}
	system := filepath.Base(s.System(id))
	garbage, err := s.takeUnused(s.keepingLinks()...)
	for _, dir := range garbage {
		if name := filepath.Base(dir); name == id || name == system+"."+systemLink {
			err = errors.Join(err, datadir.RemoveTree(dir))
		} else {
			s.Trash.Discard(dir)
		}
	}
	return err
}

// Collect frees the released snapshots that no sandbox has as a layer or as its
// baseline. They may be anyone's, so they are deleted in the background.
func (s *Store) Collect() error {
	garbage, err := s.takeUnused(s.keepingLinks()...)
	for _, dir := range garbage {
		s.Trash.Discard(dir)
	}
	return err
}

func (s *Store) keepingLinks() []string {
	if s.diskIsLow() {
		return []string{useLink}
	}
	return []string{useLink, baselineLink}
}

// takeUnused moves to Scratch the released snapshots that none of these links names
// in any sandbox's directory, with their roots. Under the lock it only renames.
func (s *Store) takeUnused(links ...string) (garbage []string, err error) {
	if released, err := s.list(false); len(released) == 0 {
		return nil, err
	}
	err = s.locked(unix.LOCK_EX, func() error {
		unused, err := s.unused(links)
		if err != nil {
			return err
		}
		for _, id := range unused {
			if err := s.Pins.Unpin(id); err != nil {
				return err
			}
			if err := os.Rename(s.Path(id), filepath.Join(s.Scratch, id)); err != nil {
				return err
			}
			garbage = append(garbage, filepath.Join(s.Scratch, id))
		}
		systems, err := s.unusedSystems()
		if err != nil || len(systems) == 0 {
			return err
		}
		// A snapshot that came back after a power failure would lack its root.
		if err := datadir.Sync(s.Dir); err != nil {
			return err
		}
		for _, name := range systems {
			dir := filepath.Join(s.Scratch, name+"."+systemLink)
			if err := os.Rename(filepath.Join(s.systems(), name), dir); err != nil {
				return err
			}
			garbage = append(garbage, dir)
		}
		return nil
	})
	return garbage, err
}

func (s *Store) unused(links []string) ([]string, error) {
	ids, err := s.list(false)
	if err != nil {
		return nil, err
	}
	for dir, err := range s.Sandboxes {
		if ignoreMissing(err) != nil {
			return nil, err
		}
		for _, link := range links {
			used, err := os.Readlink(filepath.Join(dir, link))
			if ignoreMissing(err) != nil {
				return nil, err
			}
			ids = slices.DeleteFunc(ids, func(id string) bool { return id == used })
		}
	}
	return ids, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}
