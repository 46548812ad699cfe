package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// clean returns the absolute path that a caller's path stands for.
func (f FS) clean(ctx context.Context, name string) (string, error) {
	if f.rawNames {
		text := strings.ToValidUTF8(name, "?")
		if clean, err := protocol.CleanPath(text); err == nil && clean == text {
			return name, nil
		}
	}
	return f.Absolute(ctx, name)
}

// A use is what a file call does with its path.
type use struct {
	access policy.Access
	isDir  bool
	// ofLink is set for a call that acts on a last link, and does not follow it.
	ofLink bool
}

// A location is a path that the policy allows, as it was named and with its links resolved.
type location struct {
	named, real string
	// realWorkdir is where the rules that start from the workdir do so for real.
	realWorkdir string
}

// locate judges a caller's path, both as named and with its links resolved.
// A workload can swap a link afterwards, but it could as well copy the file.
func (f FS) locate(ctx context.Context, name string, use use) (location, error) {
	named, err := f.clean(ctx, name)
	if err != nil {
		return location{}, err
	}
	at := location{named, named, f.Workdir}
	if err := f.judge(at, "", use); err != nil || !f.Policy.HasPathRules() {
		return at, err
	}
	followed, last := named, ""
	if use.ofLink {
		followed, last = path.Split(named)
	}
	if at.real, err = f.Guest.Resolve(ctx, followed); err != nil {
		return at, err
	}
	at.real = path.Join(at.real, last)
	if at.realWorkdir, err = f.resolveWorkdir(ctx); err != nil {
		return at, err
	}
	return at, f.judge(at, "", use)
}

// resolveWorkdir returns the workdir with its links resolved, or as it is if it leads nowhere.
func (f FS) resolveWorkdir(ctx context.Context) (string, error) {
	if f.Workdir == wire.Workspace {
		return f.Workdir, nil
	}
	resolved, err := f.Guest.As("").Resolve(ctx, f.Workdir)
	if _, refused := errors.AsType[*wire.Error](err); refused {
		return f.Workdir, nil
	}
	return resolved, err
}

// spareWorkdir refuses to delete or move the directory that every command starts in, or one that holds it.
func (f FS) spareWorkdir(at location, done string) error {
	if !strings.HasPrefix(f.Workdir+"/", at.named+"/") {
		return nil
	}
	return protocol.Errorf(protocol.CodeValidation,
		"%q cannot be %s, since the space's work starts in %s; name what is in it", at.named, done, f.Workdir)
}

// judge decides on a location, or on the child at a path relative to it.
func (f FS) judge(at location, child string, use use) error {
	err := f.Policy.InWorkdir(f.Workdir).Path(path.Join(at.named, child), use.access, use.isDir).Err()
	if err != nil || at.real == at.named && at.realWorkdir == f.Workdir {
		return err
	}
	return f.Policy.InWorkdir(at.realWorkdir).Path(path.Join(at.real, child), use.access, use.isDir).Err()
}

// judgeListed decides on an entry below a location, with no link in between.
func (f FS) judgeListed(at location, entry wire.FileInfo, access policy.Access) error {
	return f.judge(at, entry.Path, use{access: access, isDir: entry.Mode&fs.ModeDir != 0})
}
