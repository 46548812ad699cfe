package space

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Bounds on a listing, which is held in memory.
const (
	maxListedFiles = 100_000
	maxListedBytes = protocol.MaxMessageBytes
	// entryBytes is about what an entry takes in JSON, without its name and path.
	entryBytes = 100
)

// statAction comes before most reads, so only its denial is worth an audit entry.
const statAction = "stat"

// withFiles calls use with the files of the caller's space, audits that as
// an action on a path, and explains its error.
func (s *Service) withFiles(ctx context.Context, caller Caller, id, action, name string, use func(files) error) error {
	sp, done, err := s.use(ctx, caller, id)
	if err != nil {
		return err
	}
	defer done()
	client, err := sp.guest(ctx)
	if err != nil {
		return err
	}
	err = use(sp.files(client))
	if _, denied := errors.AsType[denial](err); denied || action != statAction {
		sp.auditRequest(protocol.AuditEntry{Action: action, Target: name}, err)
	}
	return sp.explain(err)
}

// Stat describes what a path leads to.
func (s *Service) Stat(ctx context.Context, caller Caller, id, name string) (entry protocol.FileEntry, err error) {
	err = s.withFiles(ctx, caller, id, statAction, name, func(f files) error {
		info, err := f.stat(ctx, name)
		if err == nil {
			entry = entryOf(displayPath(name), info)
		}
		return err
	})
	return entry, err
}

// ReadFile returns a file that is small enough to be sent as JSON.
func (s *Service) ReadFile(ctx context.Context, caller Caller, id, name string, encoding protocol.Encoding) (file protocol.File, err error) {
	err = s.withFiles(ctx, caller, id, "readFile", name, func(f files) error {
		file, err = f.readEncoded(ctx, name, encoding)
		return err
	})
	return file, err
}

// OpenFile returns a reader of exactly size bytes, which must be closed.
func (s *Service) OpenFile(ctx context.Context, caller Caller, id, name string) (content io.ReadCloser, size int64, err error) {
	err = s.withFiles(ctx, caller, id, "readFile", name, func(f files) error {
		reader, info, err := f.open(ctx, name)
		if err == nil {
			content, size = download{reader, f.space, sync.OnceFunc(f.space.use())}, info.Size
		}
		return err
	})
	return content, size, err
}

type download struct {
	io.ReadCloser
	space *space
	done  func()
}

func (d download) Close() error {
	defer d.done()
	return d.ReadCloser.Close()
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	return n, d.space.explain(err)
}

// WriteFile stores content, all or nothing, in place of any file at that path.
func (s *Service) WriteFile(ctx context.Context, caller Caller, id, name string, content io.Reader) (written int64, err error) {
	err = s.withFiles(ctx, caller, id, "writeFile", name, func(f files) error {
		written, err = f.write(ctx, name, content, guestclient.WriteOptions{Overwrite: true})
		return err
	})
	return written, err
}

// ListFiles lists a directory by name, without what the policy withholds. Each
// entry's Path can be given to the other file methods. A listing that would be huge is TOO_LARGE.
func (s *Service) ListFiles(ctx context.Context, caller Caller, id, name string, recursive bool) (protocol.Directory, error) {
	listing := protocol.Directory{Path: displayPath(name), Files: []protocol.FileEntry{}}
	size, hold := 0, quota.ReservationFrom(ctx)
	err := s.withFiles(ctx, caller, id, "listFiles", name, func(f files) error {
		return f.list(ctx, name, guestclient.ListOptions{Recursive: recursive}, func(info wire.Entry, withheld error) error {
			if withheld != nil {
				return nil
			}
			entry := entryOf(childPath(listing.Path, info.Path), info.FileInfo)
			if size += len(entry.Name) + len(entry.Path); len(listing.Files) == maxListedFiles || size > maxListedBytes {
				return protocol.Errorf(protocol.CodeTooLarge, "the listing of %s is over the limit of %d entries or %d MiB; list a part of it, or download it with Accept: application/x-tar",
					listing.Path, maxListedFiles, maxListedBytes>>20)
			}
			listing.Files = append(listing.Files, entry)
			return hold.Reserve(ctx, quota.AnswerCopies*int64(entryBytes+len(entry.Name)+len(entry.Path)))
		})
	})
	if err != nil {
		return protocol.Directory{}, err
	}
	return listing, nil
}

// DeleteFile deletes a file, a link or an empty directory; with recursive, any directory.
func (s *Service) DeleteFile(ctx context.Context, caller Caller, id, name string, recursive bool) error {
	return s.withFiles(ctx, caller, id, "deleteFile", name, func(f files) error { return f.remove(ctx, name, recursive) })
}

// displayPath tidies a path and keeps its form: relative, absolute or under ~.
func displayPath(given string) string {
	if inHome(given) || path.IsAbs(given) {
		return path.Clean(given)
	}
	return childPath(".", given)
}

func inHome(name string) bool { return name == "~" || strings.HasPrefix(name, "~/") }

// childPath joins paths so that a file named ~ is not taken for the home directory.
func childPath(dir, relative string) string {
	joined := path.Join(dir, relative)
	if inHome(joined) && !inHome(dir) {
		return "./" + joined
	}
	return joined
}

func entryOf(name string, info wire.FileInfo) protocol.FileEntry {
	entry := protocol.FileEntry{Name: path.Base(name), Path: name, Type: protocol.TypeFile, Size: info.Size, ModifiedAt: info.ModTime.UTC()}
	if year := entry.ModifiedAt.Year(); year < 0 || year > 9999 { // JSON could not say it
		entry.ModifiedAt = time.Time{}
	}
	switch {
	case info.Mode.IsDir():
		entry.Type = protocol.TypeDirectory
	case info.Mode&fs.ModeSymlink != 0:
		entry.Type = protocol.TypeSymlink
	}
	return entry
}
