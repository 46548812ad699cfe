package build

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// maxMatches bounds the names that one directory offers to a wildcard, and those that one COPY's wildcards find.
const maxMatches = 100_000

var errTooManyMatches = protocol.Errorf(protocol.CodeTooLarge,
	"a wildcard meets over %d files; copy their directory instead", maxMatches)

// A source is what a COPY reads: the context, or the files of a stage or an image.
// Its methods take absolute paths, and follow links in them.
type source interface {
	// stat fails with fs.ErrNotExist where there is nothing.
	stat(ctx context.Context, name string) (isDir bool, err error)
	// list returns the sorted names in a directory.
	list(ctx context.Context, dir string) ([]string, error)
	// walk visits a file, or all that is in a directory. Its own name, if it is visited, is ".".
	walk(ctx context.Context, name string, visit visitor) error
	// attributes fills in the owners and modes of files, unless walk has told them.
	attributes(ctx context.Context, of []wire.Attributes) error
}

type visitor func(header *tar.Header, content io.Reader) error

// A match is a file or a directory of a source.
type match struct {
	name             string
	isDir, isArchive bool
}

// glob returns what a pattern stands for. A wildcard may match nothing, as in Docker.
func glob(ctx context.Context, from source, pattern string) ([]match, error) {
	if climbs(path.Clean(pattern)) {
		return nil, invalid(
			"%.200q is outside the context; move it in, or build from a directory that holds it", pattern)
	}
	found, hasWildcard := []match{{name: "/", isDir: true}}, false
	for part := range strings.SplitSeq(path.Join("/", pattern)[1:], "/") {
		hasWildcard = hasWildcard || strings.ContainsAny(part, "*?[")
		var err error
		if found, err = descend(ctx, from, found, part); err != nil {
			return nil, err
		}
	}
	if len(found) == 0 && !hasWildcard {
		where := "in the stage or image that --from names; give its absolute path there"
		if _, isContext := from.(*Context); isContext {
			where = "in the context; " +
				"check that it is there, that .dockerignore spares it, and that no link leads outside"
		}
		return nil, protocol.Errorf(protocol.CodeFileNotFound, "%.200q is not %s", pattern, where)
	}
	return found, nil
}

// descend is one step of glob.
func descend(ctx context.Context, from source, parents []match, pattern string) (found []match, err error) {
	for _, parent := range parents {
		names, isWildcard := []string{pattern}, strings.ContainsAny(pattern, "*?[")
		if !parent.isDir {
			continue
		}
		if isWildcard {
			if names, err = from.list(ctx, parent.name); err != nil {
				return nil, err
			}
		}
		for _, name := range names {
			if ctx.Err() != nil { // links can make the names of a small context countless
				return nil, context.Cause(ctx)
			}
			if matched, err := path.Match(pattern, name); isWildcard && err != nil {
				return nil, invalid("%.200q is not a pattern; write a literal [ as [[]", pattern)
			} else if isWildcard && !matched {
				continue
			}
			name = path.Join(parent.name, name)
			if isDir, err := from.stat(ctx, name); err == nil {
				found = append(found, match{name: name, isDir: isDir})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		if len(found) > maxMatches {
			return nil, errTooManyMatches
		}
	}
	return found, nil
}

// spaceFiles is the source of COPY --from.
type spaceFiles struct{ files.FS }

func (s spaceFiles) stat(ctx context.Context, name string) (bool, error) {
	info, err := s.Guest.Stat(ctx, name)
	if wire.HasReason(err, wire.NotFound) {
		return false, fs.ErrNotExist
	}
	return info.Mode.IsDir(), err
}

func (s spaceFiles) list(ctx context.Context, dir string) (names []string, err error) {
	const longestName = 255
	err = s.Guest.List(ctx, dir, guestclient.ListOptions{}, func(entry wire.Entry) error {
		if len(names) == maxMatches || len(entry.Path) > longestName {
			return errTooManyMatches
		}
		names = append(names, entry.Path)
		return nil
	})
	return names, err
}

func (s spaceFiles) walk(ctx context.Context, name string, visit visitor) error {
	if name == "/" { // which holds /proc and /sys too
		return unsupported("COPY --from of a whole root", "name its directories, or begin the stage FROM it")
	}
	if isDir, err := s.stat(ctx, name); err != nil || isDir {
		return pipe(func(out io.Writer) error { return s.ReadArchive(ctx, name, out) },
			func(in io.Reader) error { return eachEntry(in, visit) })
	}
	content, info, err := s.Open(ctx, name)
	if err != nil {
		return err
	}
	defer content.Close()
	return visit(&tar.Header{Typeflag: tar.TypeReg, Name: ".", Size: info.Size, ModTime: info.ModTime}, content)
}

func (s spaceFiles) attributes(ctx context.Context, of []wire.Attributes) error {
	return s.Guest.GetAttributes(ctx, of)
}

func eachEntry(archive io.Reader, visit visitor) error {
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(header, entries)
		}
		if err != nil {
			return err
		}
	}
}

// pipe runs write and read at once, and returns the failure that came first.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	in, out := io.Pipe()
	written := make(chan error)
	go func() {
		err := write(out)
		_ = out.CloseWithError(err)
		written <- err
	}()
	readErr := read(in)
	if readErr == nil {
		_, readErr = io.Copy(io.Discard, in)
	}
	_ = in.CloseWithError(readErr) // which write then returns
	if err := <-written; err != nil {
		return err
	}
	return readErr
}
