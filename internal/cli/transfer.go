package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agent-spaces/spaces/internal/cli/hosttar"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

// A copySpec says what a local file or directory becomes in a space.
type copySpec struct {
	source, target string
	isDir          bool
}

func parseCopySpec(text string) (copySpec, error) {
	source, target := text, ""
	if _, err := os.Stat(text); err != nil && strings.Contains(text, ":") {
		at := strings.LastIndex(text, ":")
		source, target = text[:at], text[at+1:]
	}
	info, err := os.Stat(source)
	if err != nil {
		return copySpec{}, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return copySpec{}, errors.New("want a regular file or a directory")
	}
	if target == "" || strings.HasSuffix(target, "/") || !info.IsDir() && isTopDirectory(target) {
		target += separatorAfter(target) + baseName(source)
	}
	target, err = tidyPath(target)
	return copySpec{source: source, target: target, isDir: info.IsDir()}, err
}

// separatorAfter returns what must follow dir to name something in it.
func separatorAfter(dir string) string {
	if dir == "" || strings.HasSuffix(dir, "/") {
		return ""
	}
	return "/"
}

// tidyPath checks and cleans a path in a space. It keeps the form, since only the space knows its workdir and home.
func tidyPath(given string) (string, error) {
	_, err := protocol.CleanPath(given)
	switch clean := path.Clean(given); {
	case protocol.InHome(given):
		return strings.TrimSuffix("~/"+path.Clean("."+given[1:]), "/."), err
	case protocol.InHome(clean):
		return "./" + clean, err
	default:
		return clean, err
	}
}

// isTopDirectory reports whether a path is a directory in every space.
func isTopDirectory(given string) bool {
	clean, _ := tidyPath(given)
	return slices.Contains([]string{".", "..", "~", "/", "/workspace", "/tmp", "/home/agent"}, clean)
}

// baseName is the name that source takes inside another directory. As with cp,
// "dir/." takes none, and so stands for what dir holds.
func baseName(source string) string {
	if name := filepath.Base(source); name != ".." && name != "/" {
		return "./" + name
	}
	return "."
}

// filterFor returns the rule for credentials that all of a command's transfers share, or nil under --copy-all.
func (a *app) filterFor(flags *spaceFlags) *hosttar.Filter {
	flags.filterOnce.Do(func() {
		if flags.copyAll {
			return
		}
		var hint sync.Once
		flags.filter = &hosttar.Filter{
			Secret: config.DotenvNames(), // these may be links to files with other names
			Withheld: func(name string, scrubbed bool) {
				hint.Do(func() {
					a.note(
						"credentials stay on this machine, unless you copy the file by its own name or give --copy-all")
				})
				if scrubbed {
					a.note("left out the credentials in %s", termtext.Line(name))
				} else {
					a.note("left out %s", termtext.Line(name))
				}
			},
			Untracked: func(name string) {
				a.note("took your %s out of git's index, where the space had added it; it may hold credentials",
					termtext.Line(name))
			},
			Protected: func(name, savedAs string) {
				a.note("kept your %s, which may hold credentials; the space's version is %s",
					termtext.Line(name), termtext.Line(savedAs))
			},
		}
		for _, spec := range flags.copies {
			if !spec.isDir {
				flags.filter.Named = append(flags.filter.Named, spec.source)
			}
		}
	})
	return flags.filter
}

// copyIn carries out each --copy.
func (a *app) copyIn(ctx context.Context, into host.Space, flags *spaceFlags) error {
	for _, spec := range flags.copies {
		dir := spec.target
		pack := func(w io.Writer) error { return hosttar.PackDir(w, spec.source, a.noteSkipped, a.filterFor(flags)) }
		if !spec.isDir {
			var name string
			dir, name = path.Split(dir)
			dir = cmp.Or(dir, ".")
			pack = func(w io.Writer) error { return hosttar.PackFile(w, spec.source, name) }
		}
		archive := host.Pipe(pack)
		err := into.WriteTar(ctx, dir, archive)
		_ = archive.Close() // it is a pipe, whose writer this releases
		if err != nil {
			return fmt.Errorf("copy %s in: %w", spec.source, err)
		}
	}
	return nil
}

// copyOut unpacks what a space's directory holds into a local one.
func (a *app) copyOut(ctx context.Context, from host.Space, source, target string, flags *spaceFlags) error {
	filter := a.filterFor(flags)
	// A space that was there before, or a snapshot, may hold what an earlier command copied from target.
	if flags.spaceID != "" || !slices.Contains([]string{
		"", sandbox.HostImage, sandbox.StandardImage, sandbox.DesktopImage,
	}, flags.options.Image) {
		if err := filter.Protect(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	archive, err := from.ReadTar(ctx, source)
	if err == nil {
		defer archive.Close()
		err = hosttar.Unpack(archive, target, capacity(from.Info().Limits), a.noteSkipped, filter)
	}
	if err != nil {
		return fmt.Errorf("copy out to %s: %w", target, err)
	}
	return nil
}

// isPartialCopy reports whether a transfer moved all but the entries that err names.
func isPartialCopy(err error) bool {
	refusal, ok := errors.AsType[*protocol.Error](err)
	return ok && refusal.Details["omitted"] != nil
}

// capacity bounds the size of a space's files. Those on a tmpfs count as memory.
func capacity(limits protocol.Limits) int64 {
	return int64(limits.DiskMB+limits.MemoryMB) << 20
}
