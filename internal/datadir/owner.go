package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

const ownersDir = "owners"

// ErrLocked means that another live process holds the lock.
var ErrLocked = errors.New("held by another process")

// An Owner is one process's claim on the sandboxes and runs that it makes. It
// is a locked directory, so the kernel ends the claim when the process dies.
type Owner struct {
	// ID is unique among all owners, past and present.
	ID string
	// Scratch is a private directory for what must not outlive the owner.
	Scratch string
	lock    *os.File
}

// NewOwner makes a claim that lasts until Release or the end of the process.
func (d Dir) NewOwner() (*Owner, error) {
	for {
		id := strings.ToLower(rand.Text()[:12])
		if err := os.MkdirAll(d.Path(ownersDir, id), 0o700); err != nil {
			return nil, fmt.Errorf("write to the data directory: %w", err)
		}
		// Another process may take the directory for a dead owner's before it is locked.
		owner, err := d.claim(id)
		if !errors.Is(err, ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			return owner, err
		}
	}
}

func (d Dir) claim(id string) (*Owner, error) {
	path := d.Path(ownersDir, id)
	file, err := lock(path, os.O_RDONLY, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Owner{ID: id, Scratch: path, lock: file}, nil
}

// Release ends the claim and removes the scratch directory.
func (o *Owner) Release() error {
	return errors.Join(RemoveTree(o.Scratch), o.lock.Close())
}

// Alive reports whether the owner with this id may still be running.
func (d Dir) Alive(id string) bool {
	// A dead owner that is being swept is locked too, but is marked first.
	if _, err := os.Stat(d.Path(ownersDir, id, deadMarker)); err == nil {
		return false
	}
	file, err := lock(d.Path(ownersDir, id), os.O_RDONLY, syscall.LOCK_SH)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	_ = file.Close()
	return false
}

const deadMarker = "dead"

// Sweep calls clean for each dead owner, then removes its scratch directory.
// An owner for which clean fails stays for the next sweep.
func (d Dir) Sweep(clean func(dead *Owner) error) error {
	entries, err := os.ReadDir(d.Path(ownersDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		dead, claimErr := d.claim(entry.Name())
		if claimErr != nil {
			continue
		}
		_ = os.WriteFile(d.Path(ownersDir, dead.ID, deadMarker), nil, 0o600) // a full disk must not stop the sweep
		if cleanErr := clean(dead); cleanErr != nil {
			err = errors.Join(err, cleanErr, dead.lock.Close())
			continue
		}
		err = errors.Join(err, dead.Release())
	}
	return err
}

// SweepEmpty is Sweep for a caller that keeps nothing in scratch directories.
// An owner that left something there stays for a sweep that knows how to undo it.
func (d Dir) SweepEmpty() error {
	return d.Sweep(func(dead *Owner) error {
		entries, err := os.ReadDir(dead.Scratch)
		for _, entry := range entries {
			if entry.Name() != deadMarker {
				return fmt.Errorf("the dead owner %s left %s", dead.ID, entry.Name())
			}
		}
		return err
	})
}

// Lock takes the named lock until the file is closed or the process ends, or
// fails at once with ErrLocked.
func (d Dir) Lock(name string) (*os.File, error) {
	return lock(d.Path(name+".lock"), os.O_RDWR|os.O_CREATE, syscall.LOCK_EX)
}

func lock(path string, flags, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}
