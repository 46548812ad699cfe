package files

import (
	"context"
	"io/fs"
	"path"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Bounds on a listing, which is held in memory.
const (
	maxListedFiles = 100_000
	maxListedBytes = protocol.MaxMessageBytes
	// entryBytes is about what an entry takes in JSON, without its name and paths.
	entryBytes = 110
)

// Stat describes what a path leads to.
func (f FS) Stat(ctx context.Context, name string) (protocol.FileEntry, error) {
	info, err := f.stat(ctx, name, f.Guest.Stat)
	if err != nil {
		return protocol.FileEntry{}, err
	}
	return entryOf(displayPath(name), info), nil
}

// Describe is Stat with the owner, and with the target if the path is a link.
func (f FS) Describe(ctx context.Context, name string) (protocol.FileStat, error) {
	var found wire.Description
	info, err := f.stat(ctx, name, func(ctx context.Context, path string) (_ wire.FileInfo, err error) {
		found, err = f.Guest.Describe(ctx, path)
		return found.Info, err
	})
	if err != nil {
		return protocol.FileStat{}, err
	}
	return protocol.FileStat{FileEntry: entryOf(displayPath(name), info), Owner: found.Owner, Group: found.Group}, nil
}

// List lists a directory by name, without what the policy withholds. Each entry's
// Path can be given to the other methods. A listing that would be huge is TOO_LARGE.
func (f FS) List(ctx context.Context, name string, recursive bool) (protocol.Directory, error) {
	listing := protocol.Directory{Path: displayPath(name), Files: []protocol.FileEntry{}}
	size, memory := 0, quota.ReservationFrom(ctx)
	err := f.walk(ctx, name, guestclient.ListOptions{Recursive: recursive},
		func(info wire.Entry, withheld error) error {
			if withheld != nil || info.Unreadable {
				return nil
			}
			entry := entryOf(childPath(listing.Path, info.Path), info.FileInfo)
			text := len(entry.Name) + len(entry.Path) + len(entry.Target)
			size += text
			if len(listing.Files) == maxListedFiles || size > maxListedBytes {
				return protocol.Errorf(protocol.CodeTooLarge,
					"the listing of %s is over the limit of %d entries or %d MiB; "+
						"list a part of it, or download it with Accept: application/x-tar",
					listing.Path, maxListedFiles, maxListedBytes>>20)
			}
			listing.Files = append(listing.Files, entry)
			return memory.Reserve(ctx, quota.AnswerCopies*int64(entryBytes+text))
		})
	if err != nil {
		return protocol.Directory{}, err
	}
	return listing, nil
}

func (f FS) stat(
	ctx context.Context, path string, ask func(context.Context, string) (wire.FileInfo, error),
) (wire.FileInfo, error) {
	// Some rules tell a directory from a file, and only the answer says which this is.
	at, asDir := f.locate(ctx, path, use{access: policy.Read, isDir: true})
	if asDir != nil {
		var asFile error
		at, asFile = f.locate(ctx, path, use{access: policy.Read})
		if asFile != nil {
			return wire.FileInfo{}, asFile
		}
	}
	info, err := ask(ctx, at.named)
	if denied := f.judge(at, "", use{access: policy.Read, isDir: info.Mode.IsDir()}); denied != nil {
		return wire.FileInfo{}, denied
	}
	return info, err
}

// walk gives visit each entry, with the denial if the policy withholds it.
func (f FS) walk(
	ctx context.Context, path string, options guestclient.ListOptions,
	visit func(entry wire.Entry, withheld error) error,
) error {
	at, err := f.locate(ctx, path, use{access: policy.Read, isDir: true})
	if err != nil {
		return err
	}
	seen := 0
	return f.Guest.List(ctx, at.named, options, func(entry wire.Entry) error {
		seen++
		if seen > maxArchiveEntries {
			return tooManyEntries()
		}
		return visit(entry, f.judgeListed(at, entry.FileInfo, policy.Read))
	})
}

// displayPath tidies a path and keeps its form: relative, absolute or under ~.
func displayPath(given string) string {
	if protocol.InHome(given) || path.IsAbs(given) {
		return path.Clean(given)
	}
	return childPath(".", given)
}

// childPath joins paths so that a file named ~ is not taken for the home directory.
func childPath(dir, relative string) string {
	joined := path.Join(dir, relative)
	if protocol.InHome(joined) && !protocol.InHome(dir) {
		return "./" + joined
	}
	return joined
}

func entryOf(name string, info wire.FileInfo) protocol.FileEntry {
	entry := protocol.FileEntry{
		Name: path.Base(name), Path: name, Type: protocol.TypeFile, Size: info.Size, ModifiedAt: info.ModTime.UTC(),
		Mode: int(info.Mode.Perm()), Target: info.Target,
	}
	if year := entry.ModifiedAt.Year(); year < 0 || year > 9999 { // JSON could not say it
		entry.ModifiedAt = time.Time{}
	}
	switch {
	case info.Mode.IsDir():
		entry.Type = protocol.TypeDirectory
	case info.Mode&fs.ModeSymlink != 0:
		entry.Type = protocol.TypeSymlink
	case !info.Mode.IsRegular():
		entry.Type = protocol.TypeOther
	}
	return entry
}
