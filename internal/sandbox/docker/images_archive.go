package docker

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agent-spaces/spaces/internal/linux/elfheader"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/layer"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	savedManifest = "manifest.json"
	maxManifest   = 4 << 20
	// tarTrailer is the length of the zeros that end an archive.
	tarTrailer = 1024
)

// A spooledArchive is a whole, uncompressed tar archive in a file with no name.
type spooledArchive struct {
	file *os.File
	size int64
	// saved is the manifest that `docker save` wrote, or nil for a root filesystem.
	saved tarball.Manifest
	// programs lists the architectures of a root filesystem's programs.
	programs []string
}

func spoolArchive(ctx context.Context, source io.Reader, progress sandbox.Progress) (*spooledArchive, error) {
	file, err := os.CreateTemp("", "spaces-import-")
	if err != nil {
		return nil, err
	}
	archive := &spooledArchive{file: file}
	err = os.Remove(file.Name())
	if err == nil {
		err = archive.fill(&meteredReader{Reader: source, onRead: func(done int64) error {
			progress("reading the archive", done, 0)
			return context.Cause(ctx)
		}})
	}
	if err == nil {
		return archive, nil
	}
	_ = file.Close()
	if _, ofFile := errors.AsType[*fs.PathError](err); ofFile || ctx.Err() != nil {
		return nil, fmt.Errorf("read the archive: %w", err)
	}
	return nil, damagedArchive(err)
}

func damagedArchive(cause error) error {
	if refused, ok := errors.AsType[*layer.RefusedError](cause); ok {
		return protocol.Errorf(protocol.CodeValidation,
			"the archive is refused: %v; rebuild it without that entry", refused)
	}
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		return protocol.Errorf(protocol.CodeValidation,
			"the archive is cut off, or is no tar archive; make or download it again")
	}
	return protocol.Errorf(protocol.CodeValidation,
		"cannot use the archive (%v); want what `docker save` writes or a tar of a root filesystem, "+
			"plain or under gzip, zstd, bzip2 or xz", cause)
}

func (a *spooledArchive) fill(source io.Reader) error {
	plain, err := layer.Decompress(bufio.NewReaderSize(source, 256<<10))
	if err != nil {
		return err
	}
	defer plain.Close()
	if a.size, err = io.Copy(a.file, plain); err != nil {
		return err
	}
	if err := a.scan(); err != nil {
		return err
	}
	return a.checkLayers()
}

// checkLayers refuses the names that the engine would quietly move back under the root.
func (a *spooledArchive) checkLayers() error {
	if a.saved == nil {
		return layer.CheckNames(a.open())
	}
	for entries := tar.NewReader(a.open()); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && slices.Contains(a.saved[0].Layers, path.Clean(header.Name)) {
			err = layer.CheckNames(entries)
		}
		if err != nil {
			return err
		}
	}
}

func (a *spooledArchive) open() *io.SectionReader { return io.NewSectionReader(a.file, 0, a.size) }

func (a *spooledArchive) send(progress sandbox.Progress) io.Reader {
	return &meteredReader{Reader: a.open(), onRead: func(done int64) error {
		progress("sending it to Docker", done, a.size)
		return nil
	}}
}

// scan finds out what the archive holds, and that none of it is missing.
func (a *spooledArchive) scan() error {
	content := a.open()
	entries := tar.NewReader(content)
	var end int64
	var hasLayout bool
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		name := path.Clean("./" + header.Name)
		if !filepath.IsLocal(name) {
			return fmt.Errorf("%q lies outside its root", header.Name)
		}
		switch {
		case name == savedManifest:
			// A root filesystem may have a file of that name, with something else in it.
			var saved tarball.Manifest
			if json.NewDecoder(io.LimitReader(entries, maxManifest)).Decode(&saved) == nil && len(saved) > 0 &&
				saved[0].Config != "" {
				a.saved = saved
			}
		case name == "oci-layout":
			hasLayout = true
		case strings.HasSuffix(path.Dir(name), "bin"):
			if program := elfheader.Architecture(entries); program != "" && !slices.Contains(a.programs, program) {
				a.programs = append(a.programs, program)
			}
		}
		if _, err := io.Copy(io.Discard, entries); err != nil {
			return err
		}
		end, _ = content.Seek(0, io.SeekCurrent)
	}
	switch {
	case a.size-end < tarTrailer: // the reader takes a cut between two entries for the end
		return io.ErrUnexpectedEOF
	case end == 0:
		return errors.New("it is empty")
	case hasLayout && a.saved == nil:
		return errors.New("it is an OCI layout with no manifest.json")
	}
	return nil
}

// architecture returns wanted, unless the archive has programs and none is for it.
func (a *spooledArchive) architecture(wanted string) string {
	if len(a.programs) == 0 || slices.Contains(a.programs, wanted) {
		return wanted
	}
	return a.programs[0]
}

// A meteredReader calls onRead with the bytes read so far, and stops if that fails.
type meteredReader struct {
	io.Reader
	onRead func(done int64) error
	done   int64
}

func (r *meteredReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	r.done += int64(n)
	if stop := r.onRead(r.done); stop != nil {
		return n, stop
	}
	return n, err
}
