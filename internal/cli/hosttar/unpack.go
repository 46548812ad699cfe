package hosttar

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

// entryCost is charged for every entry, so that empty ones are not endless.
const entryCost = 256

// Unpack writes an archive into dir, which it makes if need be, and changes nothing outside it. Links that lead
// out of dir and special files are skipped, and set-id bits dropped. It stops at maxBytes, since a sparse file
// can be far larger than the space that holds it.
//
// Two kinds of file are saved as NAME.from-space instead of under their own name, unless they are unchanged:
// those that the filter protects and, with any filter or none, those that could make git run a program (see
// gitguard.go).
func Unpack(r io.Reader, dir string, maxBytes int64, skipped Skipped, filter *Filter) (err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	top, err := realPath(dir)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root, dir: dir, skipped: skipped, scan: filter.newScan()}
	defer u.closeCurrent()
	if filter.protectsBelow(top) {
		withheld := u.scan.findWithheld(top)
		defer func() { err = errors.Join(err, filter.keepUntracked(withheld)) }()
	}
	defer func() { err = errors.Join(err, u.checkIndexes()) }()
	archive, remaining := tar.NewReader(r), maxBytes
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.CopyN(io.Discard, r, 1<<20) // a sender may fail after the last entry
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if protocol.CodeOf(err) != "" { // an error from the sender, which needs no context
			return err
		}
		if err != nil {
			return fmt.Errorf("read the archive: %w", err)
		}
		if header.Size < 0 || header.Size > remaining-entryCost {
			return tooLarge(header.Name, maxBytes)
		}
		remaining -= header.Size + entryCost
		if err := u.extract(header, archive); err != nil {
			return fmt.Errorf("unpack %q into %s: %w", header.Name, dir, err)
		}
	}
}

// SaveFile stores up to maxBytes of content at path, all or nothing. Like cp,
// it keeps the permissions of a file that is there; unlike cp, it replaces a
// link instead of writing through it.
func SaveFile(content io.Reader, path string, maxBytes int64) error {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	name, mode := filepath.Base(path), fs.FileMode(0o666)
	old, err := root.Lstat(name)
	replacing := err == nil && old.Mode().IsRegular()
	if replacing {
		mode = old.Mode().Perm()
	}
	return replace(root, name, func(temp string) error {
		limited := &io.LimitedReader{R: content, N: maxBytes + 1}
		err := create(root, temp, mode, limited)
		if limited.N == 0 {
			return tooLarge(name, maxBytes)
		}
		if err == nil && replacing {
			// The umask may have narrowed it. Some filesystems take no modes.
			_ = root.Chmod(temp, mode)
		}
		return err
	})
}

func tooLarge(name string, maxBytes int64) error {
	return fmt.Errorf("stopped at %q: the files pass %d MiB, which is more than the space can really hold",
		name, maxBytes>>20)
}

type unpacker struct {
	root *os.Root
	// dir is the root as the user named it.
	dir     string
	skipped Skipped
	scan    *scan
	// checked is the last directory known to have no link in its path.
	checked string
	// current is the open directory at currentName, or nil. Through root, each call would walk a file's whole path.
	current     *os.Root
	currentName string
	// changedIndexes are the git directories, relative to root, whose index the archive has changed.
	changedIndexes []string
}

func (u *unpacker) extract(header *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(header.Name) {
		return errors.New("its path leads outside")
	}
	name := path.Clean(header.Name)
	var write func(temp string) error
	switch header.Typeflag {
	case tar.TypeDir:
		return u.makeDir(name, fs.FileMode(header.Mode).Perm()|0o700)
	case tar.TypeReg:
		write = func(temp string) error {
			// The limit lets io.Copy take a buffer no larger than the file.
			err := create(u.current, temp, fs.FileMode(header.Mode), io.LimitReader(content, header.Size))
			if err != nil {
				return err
			}
			return u.current.Chtimes(temp, header.ModTime, header.ModTime)
		}
	case tar.TypeSymlink:
		// Cleaned, a target climbs only at its start, through real directories.
		// Otherwise "a/.." would climb from wherever the link a leads.
		to := path.Clean(header.Linkname)
		if path.IsAbs(to) || !filepath.IsLocal(path.Join(path.Dir(name), to)) {
			u.skipped(name, "it links to "+header.Linkname+", outside the copy")
			return nil
		}
		write = func(temp string) error { return u.current.Symlink(to, temp) }
	default:
		u.skipped(name, unsupportedType)
		return nil
	}
	if err := u.enter(path.Dir(name)); err != nil {
		return err
	}
	return u.install(name, write)
}

// install has write make a file or a link in the current directory. It then moves that to name, or beside it.
func (u *unpacker) install(name string, write func(temp string) error) error {
	own, base := u.abs(name), path.Base(name)
	protected, kind := u.scan.protects(own), gitFileKind(own)
	if !protected && kind == ordinaryFile {
		return replace(u.current, base, write)
	}
	temp := tempName()
	defer u.current.Remove(temp) //nolint:errcheck // it is gone if it was moved
	if err := write(temp); err != nil {
		return err
	}
	incoming := filepath.Join(filepath.Dir(own), temp)
	if isUnchanged(own, incoming) && (protected || isExecutable(own) == isExecutable(incoming)) {
		return nil
	}
	moveTo := func(base string) error {
		return replace(u.current, base, func(to string) error { return u.current.Rename(temp, to) })
	}
	if !protected && u.isSafeForGit(kind, name, incoming) {
		return moveTo(base)
	}
	if kind != ordinaryFile && isExecutable(incoming) {
		// A hook of the user's may run every executable file in a directory. Some filesystems take no modes.
		_ = u.current.Chmod(temp, 0o600)
	}
	if err := moveTo(base + spaceVersionSuffix); err != nil {
		return err
	}
	shown := filepath.Join(u.dir, name)
	if protected {
		u.scan.filter.Protected(shown, shown+spaceVersionSuffix)
	} else {
		u.skipped(shown, "it could make git run a program; the space's version is "+shown+spaceVersionSuffix)
	}
	return nil
}

// abs returns the real path of an entry.
func (u *unpacker) abs(name string) string { return filepath.Join(u.root.Name(), name) }

func isExecutable(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0
}

// enter makes dir the current directory, and creates it if need be.
func (u *unpacker) enter(dir string) error {
	if u.current != nil && u.currentName == dir {
		return nil
	}
	if err := u.makeDir(dir, 0o777); err != nil {
		return err
	}
	opened, err := u.root.OpenRoot(dir)
	if err != nil {
		return err
	}
	u.closeCurrent()
	u.current, u.currentName = opened, dir
	return nil
}

func (u *unpacker) closeCurrent() {
	if u.current != nil {
		_ = u.current.Close() // a directory has nothing to flush
	}
}

// makeDir makes sure that dir and its parents are directories, and not links to any.
func (u *unpacker) makeDir(dir string, mode fs.FileMode) error {
	if dir == "." || strings.HasPrefix(u.checked+"/", dir+"/") {
		return nil
	}
	if err := u.makeDir(path.Dir(dir), 0o777); err != nil {
		return err
	}
	info, err := u.root.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = u.root.Mkdir(dir, mode)
	} else if err == nil && !info.IsDir() {
		err = fmt.Errorf("%q is a file or a link, where a directory is needed", dir)
	}
	if err == nil {
		u.checked = dir
	}
	return err
}

// replace has write make a new entry, then moves that over name, a child of root.
// Nothing is thus written through a link, hard or symbolic, and a failure loses nothing.
func replace(root *os.Root, name string, write func(temp string) error) error {
	if old, err := root.Lstat(name); err == nil && old.Mode()&^fs.ModeSymlink&fs.ModeType != 0 {
		return fmt.Errorf("%q is a directory or a special file, and cannot be replaced", name)
	}
	temp := tempName()
	err := write(temp)
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp) // it may never have been made
	}
	return err
}

func tempName() string { return ".spaces-" + rand.Text() }

func create(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
