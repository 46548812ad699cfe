package files

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const maxArchiveEntries = 2_000_000

func tooManyEntries() error {
	return protocol.Errorf(protocol.CodeTooLarge,
		"the archive is over the limit of %d entries; send it in parts", maxArchiveEntries)
}

// ReadArchive writes a directory's content as a tar archive. It writes nothing
// if the directory cannot be listed, and no end marker after any other failure.
// What the policy withholds or the space's user may not read is left out. The
// archive is then well formed, and the error has "omitted" in its details.
func (f FS) ReadArchive(ctx context.Context, dir string, out io.Writer) error {
	root, err := f.clean(ctx, dir)
	if err != nil {
		return err
	}
	f.rawNames = true
	archive := tar.NewWriter(out)
	var left omissions
	err = f.walk(ctx, root, guestclient.ListOptions{Recursive: true, Inline: true},
		func(info wire.Entry, err error) error {
			if err == nil && !info.Unreadable {
				err = f.pack(ctx, archive, root, info)
			}
			switch {
			case info.Unreadable && err != nil: // it was counted when it was first listed
			case info.Unreadable, wire.HasReason(err, wire.Denied):
				left.unreadable.add(info.Path)
			default:
				return left.absorb(info.Path, err)
			}
			return nil
		})
	if err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return left.err()
}

func (f FS) pack(ctx context.Context, archive *tar.Writer, root string, listed wire.Entry) error {
	switch {
	case listed.Mode.IsDir():
		return archive.WriteHeader(headerOf(tar.TypeDir, listed.Path+"/", listed.FileInfo))
	case listed.Mode&fs.ModeSymlink != 0:
		header := headerOf(tar.TypeSymlink, listed.Path, listed.FileInfo)
		header.Linkname = listed.Target
		return archive.WriteHeader(header)
	case listed.Inline:
		if err := f.Policy.FileSize(listed.Size).Err(); err != nil {
			return err
		}
		return packFile(archive, listed.Path, listed.FileInfo, bytes.NewReader(listed.Content))
	}
	content, opened, err := f.Open(ctx, path.Join(root, listed.Path))
	if wire.HasReason(err, wire.NotFound) {
		return nil // deleted since it was listed
	}
	if err != nil {
		return err
	}
	defer content.Close()
	return packFile(archive, listed.Path, opened, content)
}

func packFile(archive *tar.Writer, name string, info wire.FileInfo, content io.Reader) error {
	header := headerOf(tar.TypeReg, name, info)
	header.Size = info.Size
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

// headerOf leaves out owners and set-id bits, which must not reach another machine.
func headerOf(kind byte, name string, info wire.FileInfo) *tar.Header {
	// Left to itself, the writer would round a time up into the future.
	return &tar.Header{
		Typeflag: kind, Name: name, Mode: int64(info.Mode.Perm()), ModTime: info.ModTime.Truncate(time.Second),
	}
}
