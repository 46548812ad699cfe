package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agent-spaces/spaces/internal/hosttar"
	"github.com/agent-spaces/spaces/protocol"
)

// A copySpec says what a local file or directory becomes in a space.
type copySpec struct {
	source, target string
	isDir          bool
	// partWillDo makes it no failure that the policy leaves some entries out.
	partWillDo bool
	// withhold, if set, picks the files of a directory that stay behind.
	withhold func(path string, info fs.FileInfo) bool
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
		target += inside(target) + baseName(source)
	}
	target, err = protocol.CleanPath(target)
	return copySpec{source: source, target: target, isDir: info.IsDir(), partWillDo: info.IsDir()}, err
}

// inside returns what must follow dir to name something in it.
func inside(dir string) string {
	if dir == "" || strings.HasSuffix(dir, "/") {
		return ""
	}
	return "/"
}

func isTopDirectory(given string) bool {
	clean, err := protocol.CleanPath(given)
	if err != nil {
		return false
	}
	_, err = protocol.CleanPath(path.Dir(clean))
	return err != nil
}

// baseName is the name that source takes inside another directory. As with cp,
// "dir/." takes none, and so stands for what dir holds.
func baseName(source string) string {
	if name := filepath.Base(source); name != ".." && name != "/" {
		return "./" + name
	}
	return "."
}

func (a *app) copyIn(ctx context.Context, spaces service, id string, specs ...copySpec) error {
	for _, spec := range specs {
		dir, pack := spec.target, func(w io.Writer) error { return hosttar.PackDir(w, spec.source, a.noteSkipped, spec.withhold) }
		if !spec.isDir {
			dir, pack = path.Dir(dir), func(w io.Writer) error { return hosttar.PackFile(w, spec.source, path.Base(spec.target)) }
		}
		archive := piped(pack)
		err := errors.Join(spaces.WriteTar(ctx, id, dir, archive), archive.Close())
		if refusal, ok := errors.AsType[*protocol.Error](err); ok && spec.partWillDo && refusal.Details["omitted"] != nil {
			a.note("copy %s in: %v", spec.source, refusal.Details["reason"])
		} else if err != nil {
			return fmt.Errorf("copy %s in: %w", spec.source, err)
		}
	}
	return nil
}

// piped returns what pack writes, and then its error. It buffers, since a tar
// archive is written in small pieces, and each would wake the reader or fill an HTTP chunk.
func piped(pack func(io.Writer) error) io.ReadCloser {
	archive, packing := io.Pipe()
	go func() {
		buffered := bufio.NewWriterSize(packing, 64<<10)
		packing.CloseWithError(cmp.Or(pack(buffered), buffered.Flush()))
	}()
	return archive
}

// copyOut unpacks what a space's directory holds into a local one.
func (a *app) copyOut(ctx context.Context, spaces service, space protocol.Space, source, target string) error {
	archive, err := spaces.ReadTar(ctx, space.ID, source)
	if err == nil {
		defer archive.Close()
		err = hosttar.Unpack(archive, target, capacity(space), a.noteSkipped)
	}
	if err != nil {
		return fmt.Errorf("copy out to %s: %w", target, err)
	}
	return nil
}

// capacity is the most that a space's files can really hold; some may be in memory.
func capacity(space protocol.Space) int64 {
	return int64(space.Limits.DiskMB+space.Limits.MemoryMB) << 20
}
