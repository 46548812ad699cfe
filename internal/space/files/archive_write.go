package files

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// lastFlushTimeout is how long the entries that arrived whole get to be written once their sender has gone.
const lastFlushTimeout = 5 * time.Second

// WriteArchive unpacks a tar archive into a directory, which it makes if need
// be, and returns the size of the files written. Each file is written whole or
// not at all; after a failure, the entries before it stay. A hard link becomes
// a copy, and a directory is always open to its owner. Entries that the policy
// refuses are left out, and named in a POLICY_DENIED once the rest are written.
func (f FS) WriteArchive(ctx context.Context, dir string, in io.Reader) (written int64, err error) {
	root, err := f.clean(ctx, dir)
	if err != nil {
		return 0, err
	}
	f.rawNames = true
	source := &archiveSource{in: bufio.NewReaderSize(in, wire.ChunkSize)}
	u := unpacker{
		files: f, root: root, source: source, archive: tar.NewReader(source),
		seed: maphash.MakeSeed(), links: make(map[uint64]bool),
	}
	err = u.unpack(ctx)
	if err != nil && ctx.Err() != nil {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTimeout)
		defer cancel()
		_ = u.batch.flush(detached) // nobody is left to tell
	}
	// The entries that are pending came before whatever failed.
	if flushErr := u.batch.flush(ctx); flushErr != nil {
		return u.batch.written, flushErr
	}
	return u.batch.written, cmp.Or(err, u.batch.left.err())
}

type unpacker struct {
	files   FS
	root    string
	source  *archiveSource
	archive *tar.Reader
	batch   batch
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
			at, err := u.files.mkdir(ctx, u.root, 0)
			if err != nil {
				return err
			}
			u.batch = batch{files: u.files, root: at}
		}
		if ended {
			return nil
		}
		if err := u.batch.left.absorb(header.Name, u.place(ctx, header)); err != nil {
			return err
		}
	}
	return tooManyEntries()
}

func (u *unpacker) place(ctx context.Context, header *tar.Header) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := u.destination(ctx, header.Name)
	if err != nil {
		return err
	}
	info := wire.FileInfo{
		Path: cmp.Or(strings.TrimPrefix(name[len(u.root):], "/"), "."), Mode: fs.FileMode(header.Mode).Perm(),
	}
	if year := header.ModTime.UTC().Year(); year >= 0 && year <= 9999 { // the guest could be told no other
		info.ModTime = header.ModTime.UTC()
	}
	switch header.Typeflag {
	case tar.TypeDir:
		info.Mode |= fs.ModeDir | 0o700
	case tar.TypeSymlink:
		u.links[maphash.String(u.seed, name)] = true
		info.Mode, info.Target = fs.ModeSymlink, header.Linkname
	case tar.TypeReg, tar.TypeGNUSparse:
		info.Size = header.Size
	case tar.TypeLink:
		return u.copy(ctx, header.Linkname, info)
	default:
		return protocol.Errorf(protocol.CodeValidation,
			"archive entry %.200q is not a file, a directory or a link; leave it out", header.Name)
	}
	return u.batch.add(ctx, info, u)
}

// copy stands in for a hard link to the entry from.
func (u *unpacker) copy(ctx context.Context, from string, to wire.FileInfo) error {
	original, err := u.destination(ctx, from)
	if err != nil {
		return err
	}
	if err := u.batch.flush(ctx); err != nil {
		return err
	}
	content, _, err := u.files.Open(ctx, original)
	if err != nil {
		return err
	}
	defer content.Close()
	return u.batch.writeAlone(ctx, to, content)
}

// destination returns where an entry goes, unless it would leave the directory
// by its name or through one of the archive's own links.
func (u *unpacker) destination(ctx context.Context, entry string) (string, error) {
	relative := path.Clean(entry)
	if relative == ".." || path.IsAbs(relative) || strings.HasPrefix(relative, "../") {
		return "", protocol.Errorf(protocol.CodeValidation,
			"archive entry %.200q climbs out of %s; give names relative to that directory", entry, u.root)
	}
	name, err := u.files.clean(ctx, path.Join(u.root, relative))
	if err != nil {
		return "", err
	}
	for step := name; len(u.links) > 0 && len(step) > len(u.root); step = path.Dir(step) {
		if u.links[maphash.String(u.seed, step)] {
			return "", protocol.Errorf(protocol.CodeValidation,
				"archive entry %.200q goes through the archive's own symbolic link %s; store it under its real name",
				entry, step)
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
		return protocol.Errorf(protocol.CodeValidation,
			"the archive is cut off, or is not a tar archive; send it whole and uncompressed")
	case u.source.failed:
		return err
	}
	return protocol.Errorf(protocol.CodeValidation,
		"the archive is damaged, or is not a tar archive (%v); send it whole and uncompressed", err)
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
