package oci

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agent-spaces/spaces/internal/datadir"
)

// unreferencedMarker, in an image's directory, tells a lease to collect when it ends.
const unreferencedMarker = "unwanted"

// Collect frees the images that no name, pin or lease needs, and the layers of no image.
func (s *Store) Collect() error {
	dir, err := s.takeUnneeded()
	if dir == "" {
		return err
	}
	return errors.Join(err, datadir.RemoveTree(dir))
}

// collectInBackground is for a caller that merely was the last to need an image, and may hold locks of its own.
func (s *Store) collectInBackground() error {
	dir, err := s.takeUnneeded()
	if dir != "" {
		s.Trash.Discard(dir)
	}
	return err
}

// takeUnneeded moves what Collect frees to a scratch directory, or returns "" if
// there is nothing. Deleting is slow, so it waits until the lock is free.
func (s *Store) takeUnneeded() (dir string, err error) {
	if _, err := os.Stat(s.dir); err != nil {
		return "", ignoreMissing(err)
	}
	bin := trash{store: s}
	err = s.locked(func() error {
		needed, err := s.collectImages(&bin)
		if err != nil {
			return err
		}
		layers, err := visibleNames(filepath.Join(s.dir, layersDir))
		for _, hex := range layers {
			if !needed[digestPrefix+hex] {
				_, takeErr := bin.take(layersDir, hex)
				err = errors.Join(err, takeErr)
			}
		}
		return err
	})
	return bin.dir, err
}

// collectImages returns the layers of the images that stay.
func (s *Store) collectImages(bin *trash) (layers map[string]bool, err error) {
	names, namesErr := s.names.all()
	pins, pinsErr := s.pins.all()
	images, imagesErr := visibleNames(filepath.Join(s.dir, imagesDir))
	if err := errors.Join(namesErr, pinsErr, imagesErr); err != nil {
		return nil, err
	}
	wanted, layers := map[string]bool{}, map[string]bool{}
	for _, found := range append(names, pins...) {
		wanted[found.ID] = true
	}
	for _, hex := range images {
		id := digestPrefix + hex
		// The mark only hastens collection, so failing to change it is no failure.
		mark := filepath.Join(s.path(imagesDir, id), unreferencedMarker)
		if wanted[id] {
			_ = os.Remove(mark)
		} else {
			// Marked first: a lease that ends too late for take then sees the mark.
			_ = os.WriteFile(mark, nil, 0o600)
			if taken, err := bin.take(imagesDir, hex); err != nil {
				return nil, err
			} else if taken {
				continue
			}
		}
		found, err := s.record(id)
		if err != nil {
			return nil, err
		}
		for _, diffID := range found.Layers {
			layers[diffID] = true
		}
	}
	return layers, nil
}

// trash is a scratch directory, made on first use, for what is to be deleted.
type trash struct {
	store *Store
	dir   string
}

// take moves a layer or an image out of the store, unless it is held.
func (t *trash) take(kind, hex string) (taken bool, err error) {
	file, err := lock(t.store.path(kind, hex), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if t.dir == "" {
		t.dir, err = t.store.newScratch()
	}
	if err == nil {
		err = os.Rename(file.Name(), filepath.Join(t.dir, kind+"-"+hex))
	}
	return err == nil, errors.Join(err, release(file))
}
