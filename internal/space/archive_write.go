package space

import (
	"archive/tar"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/protocol"
)

// WriteArchive unpacks a tar archive into a directory, which it makes if need
// be, and returns the size of the files written. Each file is written whole or
// not at all; after a failure, the entries before it stay. A hard link becomes
// a copy, and a directory is always open to its owner. Entries that the policy
// refuses are left out, and named in a POLICY_DENIED once the rest are written.
func (s *Service) WriteArchive(ctx context.Context, caller Caller, id, dir string, in io.Reader) (written int64, err error) {
	err = s.withFiles(ctx, caller, id, "writeArchive", dir, func(f files) error {
		root, err := f.clean(dir)
		if err != nil {
			return err
		}
		f.rawNames = true
		source := &archiveSource{in: in}
		u := unpacker{files: f, root: root, source: source, archive: tar.NewReader(source), seed: maphash.MakeSeed(), links: make(map[uint64]bool)}
		if err = u.unpack(ctx); err == nil && u.left.count > 0 {
			err = u.left.denial()
		}
		written = u.written
		return err
	})
	return written, err
}

type unpacker struct {
	files   files
	root    string
	source  *archiveSource
	archive *tar.Reader
	written int64
	left    omissions
	// links holds the symbolic links made so far, as hashes to bound its size.
	links map[uint64]bool
	seed  maphash.Seed
}

func (u *unpacker) unpack(ctx context.Context) error {
	for count := 0; count <= maxArchiveEntries; count++ {
		header, err := u.archive.Next()
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return u.unreadable(err)
		}
		if count == 0 { // only now, so that what is no archive leaves nothing
			if err := u.files.mkdir(ctx, u.root, 0); err != nil {
				return err
			}
		}
		if ended {
			return nil
		}
		if err := u.left.absorb(header.Name, u.place(ctx, header)); err != nil {
			return err
		}
	}
	return tooManyEntries()
}

func (u *unpacker) place(ctx context.Context, header *tar.Header) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := u.destination(header.Name)
	if err != nil {
		return err
	}
	mode := fs.FileMode(header.Mode).Perm()
	var content io.Reader
	switch header.Typeflag {
	case tar.TypeDir:
		return u.files.mkdir(ctx, name, mode|0o700)
	case tar.TypeSymlink:
		u.links[maphash.String(u.seed, name)] = true
		return u.files.symlink(ctx, name, header.Linkname)
	case tar.TypeReg, tar.TypeGNUSparse:
		content = u
	case tar.TypeLink:
		original, err := u.destination(header.Linkname)
		if err != nil {
			return err
		}
		reader, _, err := u.files.open(ctx, original)
		if err != nil {
			return err
		}
		defer reader.Close()
		content = reader
	default:
		return protocol.Errorf(protocol.CodeValidation, "archive entry %.200q is not a file, a directory or a link; leave it out", header.Name)
	}
	options := guest.WriteOptions{Overwrite: true, Mode: mode, ModTime: header.ModTime.UTC()}
	if year := options.ModTime.Year(); year < 0 || year > 9999 { // the guest could not be told it
		options.ModTime = time.Time{}
	}
	size, err := u.files.write(ctx, name, content, options)
	u.written += size
	return err
}

// destination returns where an entry goes, unless it would leave the directory
// by its name or through one of the archive's own links.
func (u *unpacker) destination(entry string) (string, error) {
	relative := path.Clean(entry)
	if relative == ".." || path.IsAbs(relative) || strings.HasPrefix(relative, "../") {
		return "", protocol.Errorf(protocol.CodeValidation, "archive entry %.200q climbs out of %s; give names relative to that directory", entry, u.root)
	}
	name, err := u.files.clean(path.Join(u.root, relative))
	if err != nil {
		return "", err
	}
	for step := name; len(step) > len(u.root); step = path.Dir(step) {
		if u.links[maphash.String(u.seed, step)] {
			return "", protocol.Errorf(protocol.CodeValidation, "archive entry %.200q goes through the archive's own symbolic link %s; store it under its real name", entry, step)
		}
	}
	return name, nil
}

// Read gives the content of the current entry.
func (u *unpacker) Read(p []byte) (int, error) {
	n, err := u.archive.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = u.unreadable(err)
	}
	return n, err
}

func (u *unpacker) unreadable(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return protocol.Errorf(protocol.CodeValidation, "the archive is cut off, or is not a tar archive; send it whole and uncompressed")
	case u.source.failed:
		return err
	}
	return protocol.Errorf(protocol.CodeValidation, "the archive is damaged, or is not a tar archive (%v); send it whole and uncompressed", err)
}

// An archiveSource has no proper end. A tar reader stops by itself at the end
// marker, and would take an archive that is cut between two entries for whole.
type archiveSource struct {
	in     io.Reader
	failed bool
}

func (s *archiveSource) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	switch {
	case !errors.Is(err, io.EOF):
		s.failed = s.failed || err != nil
		return n, err
	case n > 0:
		return n, nil
	}
	return 0, io.ErrUnexpectedEOF
}
