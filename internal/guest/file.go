//go:build linux

package guest

import (
	"bufio"
	"io"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/files"
	"github.com/agent-spaces/spaces/internal/wire"
)

func (g *guest) handleFile(stream *wire.Stream, method wire.Method, file wire.File) (any, error) {
	user, err := g.account(file.User)
	if err != nil {
		return nil, err
	}
	call := &fileCall{user: user, stream: stream, in: stream.Reader(), out: stream.Writer(wire.KindData)}
	if err := call.begin(); err != nil {
		return nil, err
	}
	defer call.end()
	switch method {
	case wire.Resolve:
		resolved, err := files.Resolve(file.Path)
		return []byte(resolved), err
	case wire.Stat:
		return files.Stat(file.Path)
	case wire.Describe:
		info, uid, gid, err := files.Describe(file.Path)
		owner, group := account.Names(uid, gid)
		return wire.Description{Info: info, Owner: owner, Group: group}, err
	case wire.Move:
		return nil, files.Move(file, g.disk)
	case wire.List:
		return nil, files.List(file, call)
	case wire.Read:
		return nil, files.Read(file.Path, call.announce, call)
	case wire.Write:
		return files.Write(file, call, g.disk)
	case wire.Unpack:
		return files.Unpack(file, bufio.NewReaderSize(call, wire.ChunkSize), g.disk)
	case wire.Mkdir:
		return g.mkdir(file)
	case wire.Symlink:
		return nil, files.Symlink(file)
	case wire.GetAttributes:
		return files.GetAttributes(file.Attributes)
	case wire.SetAttributes:
		return nil, setAttributes(file)
	case wire.Remove:
		return nil, files.Remove(file)
	}
	return nil, unknownMethod(method)
}

func (g *guest) mkdir(file wire.File) (made bool, err error) {
	made, err = files.Mkdir(file)
	if !made || !file.ForOwnUser {
		return made, err
	}
	owner, err := account.Lookup(g.ownUser)
	if err != nil {
		return made, err
	}
	return made, files.Chown(file.Path, int(owner.UID), int(owner.GID))
}

// watch is not a fileCall, since it needs its user's rights only to add directories.
func (g *guest) watch(stream *wire.Stream, file wire.File) (any, error) {
	user, err := g.account(file.User)
	if err != nil {
		return nil, err
	}
	watch, err := g.watches.Start(file, user.Do)
	if err != nil {
		return nil, err
	}
	defer watch.Close()
	go func() {
		_, _ = io.Copy(io.Discard, stream.Reader()) // until the host hangs up
		watch.Interrupt()
	}()
	if err := stream.SendJSON(wire.KindItem, []byte(watch.Path)); err != nil {
		return nil, err
	}
	return watch.Follow(func(change wire.Change) error { return stream.SendJSON(wire.KindItem, change) })
}
