package space

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/protocol"
)

// Files are a space's files. Package files documents each call; here it is admitted, audited and explained.
type Files struct {
	space *space
	user  protocol.User
}

// As returns the files as a user sees them. Any but the space's own needs a space with sudo.
func (f Files) As(user protocol.User) Files { return Files{f.space, user} }

// statAction comes before most reads, so only its denial is worth an audit entry.
const statAction = "stat"

func (sp *space) fs(client *guestclient.Client, named protocol.User) (files.FS, error) {
	if sp.kind.keepsFiles {
		client.SyncWrites()
	}
	user, err := sp.userOf(named)
	return files.FS{
		Guest: client.As(user), Policy: sp.policy(), Workdir: sp.record().Workdir, Editing: sp.editing,
		Absolute: func(ctx context.Context, given string) (string, error) { return sp.resolvePath(ctx, user, given) },
	}, err
}

// withFS calls use with the space's files, and audits that as an action on a path.
func withFS[T any](ctx context.Context, f Files, action, name string, use func(files.FS) (T, error)) (T, error) {
	sp := f.space
	return withGuest(ctx, sp, func(client *guestclient.Client) (result T, _ error) {
		fs, err := sp.fs(client, f.user)
		if err != nil {
			return result, err
		}
		result, err = use(fs)
		if _, denied := errors.AsType[policy.Denial](err); denied || action != statAction {
			sp.auditDecision(protocol.AuditEntry{Action: action, Target: name, User: f.user}, err)
		}
		return result, err
	})
}

// Stat describes what a path leads to.
func (f Files) Stat(ctx context.Context, name string) (protocol.FileEntry, error) {
	return withFS(ctx, f, statAction, name, func(fs files.FS) (protocol.FileEntry, error) {
		return fs.Stat(ctx, name)
	})
}

// Describe is Stat with the owner, and with the target if the path is a link.
func (f Files) Describe(ctx context.Context, name string) (protocol.FileStat, error) {
	return withFS(ctx, f, "statFile", name, func(fs files.FS) (protocol.FileStat, error) {
		return fs.Describe(ctx, name)
	})
}

// Mkdir makes a directory and its parents, unless it exists.
func (f Files) Mkdir(ctx context.Context, name string) (protocol.MadeDirectory, error) {
	return withFS(ctx, f, "makeDirectory", name, func(fs files.FS) (protocol.MadeDirectory, error) {
		return fs.Mkdir(ctx, name)
	})
}

// Move gives a file, a link or a directory another path.
func (f Files) Move(ctx context.Context, move protocol.Move) error {
	if err := move.Validate(); err != nil {
		return err
	}
	_, err := withFS(ctx, f, "moveFile", move.Source+" -> "+move.Target, func(fs files.FS) (any, error) {
		return nil, fs.Move(ctx, move)
	})
	return err
}

// List lists a directory.
func (f Files) List(ctx context.Context, name string, recursive bool) (protocol.Directory, error) {
	return withFS(ctx, f, "listFiles", name, func(fs files.FS) (protocol.Directory, error) {
		return fs.List(ctx, name, recursive)
	})
}

// Search finds files, or lines in them.
func (f Files) Search(ctx context.Context, query protocol.Search) (protocol.SearchResult, error) {
	if err := query.Validate(); err != nil {
		return protocol.SearchResult{}, err
	}
	return withFS(ctx, f, "searchFiles", cmp.Or(query.Path, "."), func(fs files.FS) (protocol.SearchResult, error) {
		return fs.Search(ctx, query)
	})
}

// Read returns a file that is small enough to be sent as JSON.
func (f Files) Read(ctx context.Context, name string, encoding protocol.Encoding) (protocol.File, error) {
	return withFS(ctx, f, "readFile", name, func(fs files.FS) (protocol.File, error) {
		return fs.Read(ctx, name, encoding)
	})
}

// Open returns a reader of exactly size bytes, which must be closed.
func (f Files) Open(ctx context.Context, name string) (content io.ReadCloser, size int64, err error) {
	content, err = withFS(ctx, f, "readFile", name, func(fs files.FS) (io.ReadCloser, error) {
		reader, info, err := fs.Open(ctx, name)
		if err != nil {
			return nil, err
		}
		size = info.Size
		return download{reader, f.space, sync.OnceFunc(f.space.markUsed())}, nil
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

// Write stores content, all or nothing, in place of any file at that path.
func (f Files) Write(ctx context.Context, name string, content io.Reader) (written int64, err error) {
	return withFS(ctx, f, "writeFile", name, func(fs files.FS) (int64, error) {
		return fs.Write(ctx, name, content, guestclient.WriteOptions{Overwrite: true})
	})
}

// Delete deletes a file, a link or an empty directory; with recursive, any directory.
func (f Files) Delete(ctx context.Context, name string, recursive bool) error {
	_, err := withFS(ctx, f, "deleteFile", name, func(fs files.FS) (any, error) {
		return nil, fs.Remove(ctx, name, recursive)
	})
	return err
}

// ReadArchive writes a directory's content as a tar archive.
func (f Files) ReadArchive(ctx context.Context, dir string, out io.Writer) error {
	_, err := withFS(ctx, f, "readArchive", dir, func(fs files.FS) (any, error) {
		return nil, fs.ReadArchive(ctx, dir, out)
	})
	return err
}

// WriteArchive unpacks a tar archive into a directory, and returns the size of the files written.
func (f Files) WriteArchive(ctx context.Context, dir string, in io.Reader) (written int64, err error) {
	return withFS(ctx, f, "writeArchive", dir, func(fs files.FS) (int64, error) {
		return fs.WriteArchive(ctx, dir, in)
	})
}
