// Package oci keeps OCI images as root filesystems on this machine's disk.
//
// A store's directory holds:
//
//	layers/HEX   an unpacked layer, by diff id
//	images/HEX   an image, by id: its record, and its root as hard links to the layers
//	names, pins  the references that keep images
//
// Layers and images are made in a scratch directory and appear by a rename, so
// each is whole or absent. A shared lock on one keeps it from being collected.
package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/layer"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	layersDir, imagesDir = "layers", "images"
	namesDir, pinsDir    = "names", "pins"
	recordFile, rootDir  = "image.json", "root"

	digestPrefix = "sha256:"
	diskReserve  = 256 << 20
)

// An Owner says who owns an image's files on the host.
type Owner = layer.Owner

// An Image is a root filesystem with the environment that it asks for.
type Image struct {
	// Name is in the short form that Docker shows. A lease's is empty.
	Name string
	// ID stands for the content, as sha256:hex.
	ID        string
	Size      int64
	CreatedAt time.Time
	Env       map[string]string
	// User and Workdir matter only to a build on the image.
	User, Workdir string
}

// Progress receives a job's progress, one call at a time. total is 0 where it is not known.
type Progress = func(step string, done, total int64)

// A record is what is kept beside an image's root.
type record struct {
	Image
	Layers []string
}

// A Store holds images. Its methods may run at once, in several processes too.
type Store struct {
	// Trash deletes the images that Unpin and the end of a lease set free.
	Trash datadir.Trash

	dir, scratch string
	owner        Owner
	reserve      int64
	names, pins  references
}

// Open returns the store in dir, and touches no disk. owner must be the same
// each time. scratch is on the same filesystem, and is swept if this process dies.
func Open(dir string, owner Owner, scratch string) (*Store, error) {
	if dir == "" || scratch == "" || owner.Count < 0 || owner.Base < 0 {
		return nil, fmt.Errorf("open the image store: bad directory %q, scratch %q or owner %v", dir, scratch, owner)
	}
	return &Store{
		dir: dir, scratch: scratch, owner: owner, reserve: diskReserve,
		names: references(filepath.Join(dir, namesDir)), pins: references(filepath.Join(dir, pinsDir)),
	}, nil
}

// Resolve returns the id of a named image, or IMAGE_NOT_FOUND.
func (s *Store) Resolve(name string) (id string, err error) {
	short, err := shortName(name)
	if err != nil {
		return "", protocol.Errorf(protocol.CodeImageNotFound, "%v", err)
	}
	id, err = s.names.get(short)
	if errors.Is(err, fs.ErrNotExist) {
		return "", notFound(name)
	}
	return id, err
}

// List returns the images in order of name, once for each name.
func (s *Store) List() ([]Image, error) {
	names, err := s.names.all()
	if err != nil {
		return nil, err
	}
	images := make([]Image, 0, len(names))
	for _, name := range names {
		found, err := s.record(name.ID)
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed meanwhile
		}
		if err != nil {
			return nil, err
		}
		found.Name = name.Key
		images = append(images, found.Image)
	}
	return images, nil
}

// Remove deletes a name. It is a CONFLICT if that is the last name of a pinned
// image. The content goes when no name, pin or lease needs it.
func (s *Store) Remove(name string) error {
	short, err := shortName(name)
	if err != nil {
		return err
	}
	err = s.locked(func() error {
		id, err := s.Resolve(name)
		if err != nil {
			return err
		}
		names, namesErr := s.names.to(id)
		holders, pinsErr := s.pins.to(id)
		if err := errors.Join(namesErr, pinsErr); err != nil {
			return err
		}
		if len(names) == 1 && len(holders) > 0 {
			return inUse(name, holders)
		}
		return s.names.remove(short)
	})
	if err != nil {
		return err
	}
	return s.Collect()
}

// Pin keeps an image until Unpin, across restarts. A holder has one pin, so a
// second replaces the first. Users see its name when they try to remove the image.
func (s *Store) Pin(id, holder string) error {
	return s.locked(func() error {
		if _, err := s.record(id); errors.Is(err, fs.ErrNotExist) {
			return gone(id)
		} else if err != nil {
			return err
		}
		return s.pins.set(holder, id)
	})
}

// Unpin lets go of a holder's image. It is no error if there is none.
func (s *Store) Unpin(holder string) error {
	id, err := s.pins.get(holder)
	if err == nil {
		err = s.pins.remove(holder)
	}
	if err != nil {
		return ignoreMissing(err)
	}
	if names, err := s.names.to(id); err != nil || len(names) > 0 {
		return err
	}
	return s.collectInBackground()
}

// A Lease keeps an image's content until Close or the end of the process.
type Lease struct {
	Image
	// Root is the image as one directory. Its files are shared with other images, and must never be written.
	Root  string
	store *Store
	hold  *os.File
}

// Use takes a lease on the image with this id, or returns IMAGE_NOT_FOUND.
func (s *Store) Use(id string) (*Lease, error) {
	if !isDigest(id) {
		return nil, gone(id)
	}
	held, err := hold(s.path(imagesDir, id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, gone(id)
	}
	if err != nil {
		return nil, err
	}
	found, err := s.record(id)
	if err != nil {
		return nil, errors.Join(err, release(held))
	}
	return &Lease{Image: found.Image, Root: filepath.Join(held.Name(), rootDir), store: s, hold: held}, nil
}

// Close ends the lease, and frees the image if nothing else needs it. It may be repeated.
func (l *Lease) Close() error {
	if err := release(l.hold); errors.Is(err, os.ErrClosed) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := os.Lstat(filepath.Join(l.hold.Name(), unreferencedMarker)); err != nil {
		return ignoreMissing(err)
	}
	return l.store.collectInBackground()
}

func (s *Store) record(id string) (found record, err error) {
	if !isDigest(id) {
		return found, fs.ErrNotExist
	}
	err = readJSON(filepath.Join(s.path(imagesDir, id), recordFile), &found)
	return found, err
}

// path takes a digest that isDigest has passed.
func (s *Store) path(kind, digest string) string {
	return filepath.Join(s.dir, kind, strings.TrimPrefix(digest, digestPrefix))
}

// prepare makes the store's directories. They are private because images hold set-id programs.
func (s *Store) prepare() error {
	for _, kind := range []string{layersDir, imagesDir, namesDir, pinsDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, kind), 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) newScratch() (string, error) {
	if err := os.MkdirAll(s.scratch, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(s.scratch, "image-")
}

func isDigest(text string) bool {
	hex, ok := strings.CutPrefix(text, digestPrefix)
	return ok && len(hex) == 64 && strings.Trim(hex, "0123456789abcdef") == ""
}

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// visibleNames lists a directory that may not exist yet, without the files still being written.
func visibleNames(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return slices.DeleteFunc(names, func(name string) bool { return name[0] == '.' }), ignoreMissing(err)
}
