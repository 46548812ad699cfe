// Package layer unpacks an image's layers and flattens them into a root
// filesystem.
//
// No name from an archive reaches the disk while it is unpacked: a layer's
// directory holds numbered files and a listing. Names and links are resolved in
// a Tree, in memory, and only the result is written, each path once. So there is
// never a link on disk for a later entry to be written through.
package layer

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const listingFile = "listing.json"

// A Layer is an unpacked archive.
type Layer struct {
	// Dir holds its content. The directory may be moved, and Dir changed to match.
	Dir     string
	entries []entry
}

// An entry is one member of an archive. Its content, if any, is the file named
// for its place in the listing.
type entry struct {
	// Name and Link are bytes because JSON would change a name that is not UTF-8.
	Name, Link    []byte
	Type          byte
	Mode          fs.FileMode
	UID, GID      int
	Size          int64
	Seconds, Nano int64
}

// Open returns the layer that Unpack left in dir.
func Open(dir string) (*Layer, error) {
	listing, err := os.ReadFile(filepath.Join(dir, listingFile))
	if err != nil {
		return nil, err
	}
	layer := &Layer{Dir: dir}
	if err := json.Unmarshal(listing, &layer.entries); err != nil {
		return nil, fmt.Errorf("read the listing of %s: %w", dir, err)
	}
	return layer, nil
}

func (l *Layer) content(index int) string { return filepath.Join(l.Dir, strconv.Itoa(index)) }

// An Owner says who owns an image's files on the host. If Count is above zero,
// the image's id N becomes Base+N, which takes root. Otherwise all files stay
// the current user's.
type Owner struct{ Base, Count int }

const nobody = 65534

func (o Owner) hostID(id int) int {
	if id < 0 || id >= o.Count {
		id = min(nobody, o.Count-1)
	}
	return o.Base + id
}

// setMetadata gives path the entry's owner, mode and time. It follows no link.
func (o Owner) setMetadata(path string, e *entry) error {
	if o.Count > 0 {
		if err := os.Lchown(path, o.hostID(e.UID), o.hostID(e.GID)); err != nil {
			return err
		}
	}
	// After the change of owner, which clears the set-id bits.
	if e.Type != tar.TypeSymlink {
		if err := os.Chmod(path, e.Mode); err != nil {
			return err
		}
	}
	at := unix.Timespec{Sec: e.Seconds, Nsec: e.Nano}
	if err := unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return &fs.PathError{Op: "set the time of", Path: path, Err: err}
	}
	return nil
}

// A RefusedError says why an archive that could be read is unsafe or invalid as a layer.
type RefusedError struct{ Entry, Reason string }

func (e *RefusedError) Error() string { return fmt.Sprintf("entry %.200q %s", e.Entry, e.Reason) }
