package space

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const maxArchiveEntries = 2_000_000

func tooManyEntries() error {
	return protocol.Errorf(protocol.CodeTooLarge, "the archive is over the limit of %d entries; send it in parts", maxArchiveEntries)
}

// ReadArchive writes a directory's content as a tar archive. It writes nothing
// if the directory cannot be listed, and no end marker after any other failure.
func (s *Service) ReadArchive(ctx context.Context, caller Caller, id, dir string, out io.Writer) error {
	return s.withFiles(ctx, caller, id, func(f files) error {
		root, err := f.locate(dir)
		if err != nil {
			return err
		}
		f.rawNames = true
		archive, entries := tar.NewWriter(out), 0
		err = f.list(ctx, root, true, func(info wire.FileInfo) error {
			if entries++; entries > maxArchiveEntries {
				return tooManyEntries()
			}
			return f.pack(ctx, archive, root, info)
		})
		if err != nil {
			return err
		}
		return archive.Close()
	})
}

func (f files) pack(ctx context.Context, archive *tar.Writer, root string, listed wire.FileInfo) error {
	switch {
	case listed.Mode.IsDir():
		return archive.WriteHeader(headerOf(tar.TypeDir, listed.Path+"/", listed))
	case listed.Mode&fs.ModeSymlink != 0:
		header := headerOf(tar.TypeSymlink, listed.Path, listed)
		header.Linkname = listed.Target
		return archive.WriteHeader(header)
	}
	content, opened, err := f.open(ctx, path.Join(root, listed.Path))
	if declinedFor(err, wire.NotFound) {
		return nil // deleted since it was listed
	}
	if err != nil {
		return err
	}
	defer content.Close()
	header := headerOf(tar.TypeReg, listed.Path, opened)
	header.Size = opened.Size
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}

// headerOf leaves out owners and set-id bits, which must not reach another machine.
func headerOf(kind byte, name string, info wire.FileInfo) *tar.Header {
	// Left to itself, the writer would round a time up into the future.
	return &tar.Header{Typeflag: kind, Name: name, Mode: int64(info.Mode.Perm()), ModTime: info.ModTime.Truncate(time.Second)}
}
