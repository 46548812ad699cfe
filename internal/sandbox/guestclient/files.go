package guestclient

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Files makes a guest's file calls as one user. They take absolute paths, and follow symbolic links;
// Remove, Move and Symlink do not follow the last one.
type Files struct {
	client *Client
	user   string
}

// As returns the calls of a user, which is empty for the space's own.
func (f Files) As(user string) Files { return Files{f.client, user} }

func (f Files) request(method wire.Method, file wire.File) wire.Request {
	file.User = f.user
	return wire.Request{Method: method, File: &file}
}

// Resolve returns a path with its links resolved. It need not exist.
func (f Files) Resolve(ctx context.Context, name string) (string, error) {
	var resolved []byte
	err := f.client.roundTrip(ctx, f.request(wire.Resolve, wire.File{Path: name}), &resolved)
	return path.Join("/", string(resolved)), err
}

// Stat describes what path leads to.
func (f Files) Stat(ctx context.Context, path string) (info wire.FileInfo, err error) {
	err = f.client.roundTrip(ctx, f.request(wire.Stat, wire.File{Path: path}), &info)
	if err == nil {
		err = f.client.checkFile(info)
	}
	return info, err
}

// Describe is Stat with the owner, and with the target if path is a link.
func (f Files) Describe(ctx context.Context, path string) (found wire.Description, err error) {
	err = f.client.roundTrip(ctx, f.request(wire.Describe, wire.File{Path: path}), &found)
	if err == nil {
		err = f.client.checkFile(found.Info)
	}
	return found, err
}

func (c *call) fileInfo(kind wire.Kind, payload []byte) (info wire.FileInfo, err error) {
	if kind != wire.KindItem {
		return info, c.unexpected(kind)
	}
	if err := c.decode(payload, &info); err != nil {
		return info, err
	}
	return info, c.client.checkFile(info)
}

func (c *Client) checkFile(info wire.FileInfo) error {
	if info.Size < 0 || strings.ContainsRune(info.Path, 0) || strings.ContainsRune(info.Target, 0) {
		return c.abandon(errors.New("it described a file that cannot exist"))
	}
	return nil
}

// Read opens a regular file. The reader gives exactly info.Size bytes or an
// error, and must be closed.
func (f Files) Read(ctx context.Context, path string) (io.ReadCloser, wire.FileInfo, error) {
	call, err := f.client.open(ctx, f.request(wire.Read, wire.File{Path: path}))
	if err != nil {
		return nil, wire.FileInfo{}, err
	}
	var info wire.FileInfo
	kind, payload, err := call.receive()
	if err == nil {
		info, err = call.fileInfo(kind, payload)
	}
	if err != nil {
		call.close()
		return nil, wire.FileInfo{}, err
	}
	return &download{call: call, remaining: info.Size}, info, nil
}

type download struct {
	call      *call
	remaining int64
	unread    []byte
}

func (d *download) Read(p []byte) (int, error) {
	if len(d.unread) == 0 {
		if d.remaining == 0 {
			return 0, io.EOF
		}
		kind, payload, err := d.call.receive()
		if err != nil {
			return 0, err
		}
		if kind != wire.KindData || len(payload) == 0 || int64(len(payload)) > d.remaining {
			return 0, d.call.unexpected(kind)
		}
		d.unread, d.remaining = payload, d.remaining-int64(len(payload))
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *download) Close() error {
	d.call.close()
	return nil
}

// SyncWrites makes each later file of Write and Unpack survive a power failure:
// as its old content or its new. After Write, or Unpack of a few entries, it is the new.
func (c *Client) SyncWrites() { c.durable.Store(true) }

// WriteOptions adjust Write.
type WriteOptions struct {
	// Overwrite allows replacing a file. Without it that is a wire.Exists.
	Overwrite bool
	// Force replaces a file whatever its own mode and owner, as tar does.
	Force bool
	// Mode defaults to the replaced file's, or 0644.
	Mode fs.FileMode
	// ModTime defaults to now.
	ModTime time.Time
}

// Write stores content at path, all or nothing, and makes parent directories.
// It reads content no more once it has returned.
func (f Files) Write(
	ctx context.Context, path string, content io.Reader, options WriteOptions,
) (written int64, err error) {
	call, err := f.client.open(ctx, f.request(wire.Write, wire.File{
		Path: path, Overwrite: options.Overwrite, Force: options.Force, Mode: options.Mode, ModTime: options.ModTime,
		Sync: f.client.durable.Load(),
	}))
	if err != nil {
		return 0, err
	}
	// The guest owes no answer while the content is still arriving, but it must take what has.
	call.noTimeout.Store(true)
	source := &timedReader{content: content, timer: time.AfterFunc(replyTimeout, func() {
		call.abort(f.client.abandon(errors.New("it did not take a write in time")))
	})}
	defer source.timer.Stop()
	// An abort would return before the guest has removed what it wrote, so the guest is told, and answers.
	unreadable := make(chan error, 1)
	uploaded := call.upload(source, func(err error) {
		unreadable <- err
		_ = call.Send(wire.KindFailure, nil)
	})
	err = call.finish(&written, nil)
	select {
	case err = <-unreadable:
	default:
	}
	call.close()
	<-uploaded
	if err == nil && written != source.size {
		return 0, f.client.abandon(errors.New("it wrote another size than it was sent"))
	}
	return written, err
}

// A timedReader stops a timer during each Read and restarts it afterwards, so that the timer measures only how
// long the guest takes to accept the data.
type timedReader struct {
	content io.Reader
	timer   *time.Timer
	size    int64
}

func (s *timedReader) Read(p []byte) (int, error) {
	s.timer.Stop()
	defer s.timer.Reset(replyTimeout)
	n, err := s.content.Read(p)
	s.size += int64(n)
	return n, err
}

// Mkdir makes a directory and its parents, unless it exists. A zero mode is 0755.
func (f Files) Mkdir(ctx context.Context, path string, mode fs.FileMode) error {
	return f.client.roundTrip(ctx, f.request(wire.Mkdir, wire.File{Path: path, Mode: mode}), nil)
}

// EnsureDir is Mkdir, and reports whether the directory was missing.
func (f Files) EnsureDir(ctx context.Context, path string) (made bool, err error) {
	err = f.client.roundTrip(ctx, f.request(wire.Mkdir, wire.File{Path: path}), &made)
	return made, err
}

// MkdirForOwnUser is Mkdir, after which the directory belongs to the space's own user.
func (f Files) MkdirForOwnUser(ctx context.Context, path string) error {
	return f.client.roundTrip(ctx, f.request(wire.Mkdir, wire.File{Path: path, ForOwnUser: true}), nil)
}

// Symlink makes path a link to target, in place of any file or link there.
func (f Files) Symlink(ctx context.Context, path, target string) error {
	return f.client.roundTrip(ctx, f.request(wire.Symlink, wire.File{Path: path, Target: target}), nil)
}

// Remove deletes a file, a link or an empty directory; with recursive, any directory.
func (f Files) Remove(ctx context.Context, path string, recursive bool) error {
	return f.client.roundTrip(ctx, f.request(wire.Remove, wire.File{Path: path, Recursive: recursive}), nil)
}

// moveTimeout bounds a move, which between filesystems is a copy that may fill the disk.
const moveTimeout = 30 * time.Minute

// Move gives a file, a link or a directory the path to, and makes the directories on the way there.
func (f Files) Move(ctx context.Context, from, to string, overwrite bool) error {
	call, err := f.client.open(ctx, f.request(wire.Move, wire.File{
		Path: from, Target: to, Overwrite: overwrite, Sync: f.client.durable.Load(),
	}))
	if err != nil {
		return err
	}
	defer call.close()
	call.waited = replyTimeout - moveTimeout // a credit
	return call.finish(nil, nil)
}
