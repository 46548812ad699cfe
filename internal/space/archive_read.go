package space

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const maxArchiveEntries = 2_000_000

func tooManyEntries() error {
	return protocol.Errorf(protocol.CodeTooLarge, "the archive is over the limit of %d entries; send it in parts", maxArchiveEntries)
}

// ReadArchive writes a directory's content as a tar archive. It writes nothing
// if the directory cannot be listed, and no end marker after any other failure.
// What the policy withholds or a mode forbids is left out, and named in a comment.
func (s *Service) ReadArchive(ctx context.Context, caller Caller, id, dir string, out io.Writer) error {
	return s.withFiles(ctx, caller, id, "readArchive", dir, func(f files) error {
		root, err := f.clean(dir)
		if err != nil {
			return err
		}
		f.rawNames = true
		archive := tar.NewWriter(out)
		var left, unreadable omissions
		err = f.list(ctx, root, guest.ListOptions{Recursive: true, Inline: true}, func(info wire.Entry, err error) error {
			if err == nil {
				err = f.pack(ctx, archive, root, info)
			}
			if declinedFor(err, wire.Denied) || err == nil && info.Mode.IsDir() && info.Mode&0o500 != 0o500 {
				unreadable.add(info.Path)
				return nil
			}
			return left.absorb(info.Path, err)
		})
		if err == nil && left.count > 0 {
			withheld := left.denial()
			f.space.auditRequest(protocol.AuditEntry{Action: "readArchive", Target: dir}, withheld)
			err = comment(archive, withheld.Error())
		}
		if err == nil && unreadable.count > 0 {
			err = comment(archive, fmt.Sprintf("the mode of %d of the entries forbids reading them (%s)", unreadable.count, strings.Join(unreadable.names, ", ")))
		}
		if err != nil {
			return err
		}
		return archive.Close()
	})
}

// comment adds a global header, which tar programs pass over in silence.
func comment(archive *tar.Writer, text string) error {
	return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": text}})
}

// omissions are entries that were left out of an archive.
type omissions struct {
	first denial
	names []string
	count int
}

// absorb notes a denial, and passes any other error on.
func (o *omissions) absorb(name string, err error) error {
	denied, ok := errors.AsType[denial](err)
	if !ok {
		return err
	}
	if o.count == 0 {
		o.first = denied
	}
	o.add(name)
	return nil
}

func (o *omissions) add(name string) {
	const named = 10
	if o.count++; o.count <= named {
		o.names = append(o.names, strconv.Quote(path.Clean(name)))
	} else if o.count == named+1 {
		o.names = append(o.names, "…")
	}
}

func (o *omissions) denial() denial {
	summary := o.first
	summary.omitted = o.count
	summary.Reason = fmt.Sprintf("the policy left %d of the entries out (%s): %s", o.count, strings.Join(o.names, ", "), summary.Reason)
	return summary
}

func (f files) pack(ctx context.Context, archive *tar.Writer, root string, listed wire.Entry) error {
	switch {
	case listed.Mode.IsDir():
		return archive.WriteHeader(headerOf(tar.TypeDir, listed.Path+"/", listed.FileInfo))
	case listed.Mode&fs.ModeSymlink != 0:
		header := headerOf(tar.TypeSymlink, listed.Path, listed.FileInfo)
		header.Linkname = listed.Target
		return archive.WriteHeader(header)
	case listed.Inline:
		if err := refuse(f.rules.FileSize(listed.Size)); err != nil {
			return err
		}
		return packFile(archive, listed.Path, listed.FileInfo, bytes.NewReader(listed.Content))
	}
	content, opened, err := f.open(ctx, path.Join(root, listed.Path))
	if declinedFor(err, wire.NotFound) {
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
	return &tar.Header{Typeflag: kind, Name: name, Mode: int64(info.Mode.Perm()), ModTime: info.ModTime.Truncate(time.Second)}
}
