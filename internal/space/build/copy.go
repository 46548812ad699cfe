package build

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/agent-spaces/spaces/internal/sandbox/layer"
	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A transfer is a COPY or an ADD. Its exported fields are in the cache key.
type transfer struct {
	instructions.SourcesAndDest
	Chown, Chmod string
	// Unpack makes a tar archive among the sources stand for its content.
	Unpack bool
	// IntoDir says that DestPath was spelt as a directory's.
	IntoDir bool
	// Content is the id of the image that it reads, or a hash of the files that it reads in the context.
	Content string

	mode uint32
}

// copy carries out a COPY or an ADD. from is empty for the context.
func (b *builder) copy(ctx context.Context, s *stage, e *expander, t transfer, from string) error {
	if err := t.expand(s, e); err != nil {
		return err
	}
	work := func(space Space) error { return t.write(ctx, b.Context, space.Files) }
	if from == "" {
		var err error
		if t.Content, err = hashSources(ctx, b.Context, t.SourcePaths); err != nil {
			return err
		}
	} else {
		origin, err := b.open(ctx, from, b.file.sourceStage(from, s.index))
		if err != nil {
			return err
		}
		t.Content = origin.imageID
		work = func(space Space) error {
			return b.InSpace(ctx, origin.imageID, asRoot, func(other Space) error {
				return t.write(ctx, spaceFiles{other.Files}, space.Files)
			})
		}
	}
	return b.runStep(ctx, s, step{t, asRoot, func(space Space) error {
		err := work(space)
		space.Audit("writeArchive", t.DestPath, err)
		return err
	}})
}

func (t *transfer) expand(s *stage, e *expander) error {
	if err := t.Expand(e.expand); err != nil {
		return err
	}
	if err := t.ExpandRaw(e.expandHeredoc); err != nil {
		return err
	}
	if err := e.expandAll(&t.Chown, &t.Chmod); err != nil {
		return err
	}
	t.IntoDir = strings.HasSuffix(t.DestPath, "/") || path.Base(t.DestPath) == "."
	t.DestPath = s.resolve(t.DestPath)
	if protocol.User(t.Chown).Validate() != nil {
		return invalid("--chown takes USER or USER:GROUP, each a name or a number, not %.200q", t.Chown)
	}
	mode, err := strconv.ParseUint(t.Chmod, 8, 12)
	if t.Chmod != "" && err != nil {
		return unsupported("--chmod="+t.Chmod, "give an octal mode, such as 755")
	}
	t.mode = uint32(mode)
	return nil
}

// hashSources hashes names, modes and content. As in Docker, a file that is only newer has not changed.
func hashSources(ctx context.Context, from source, patterns []string) (string, error) {
	hash, buffer := sha256.New(), make([]byte, wire.ChunkSize)
	matches, err := globAll(ctx, from, patterns)
	for i := 0; i < len(matches) && err == nil; i++ {
		err = from.walk(ctx, matches[i].name, func(header *tar.Header, content io.Reader) error {
			fmt.Fprintf(hash, "%q %q %c %o %q %d\n",
				matches[i].name, header.Name, header.Typeflag, header.Mode, header.Linkname, header.Size)
			_, err := io.CopyBuffer(hash, content, buffer)
			return err
		})
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func globAll(ctx context.Context, from source, patterns []string) (all []match, err error) {
	for _, pattern := range patterns {
		matches, err := glob(ctx, from, pattern)
		if err != nil {
			return nil, err
		}
		all = append(all, matches...)
		if len(all) > maxMatches {
			return nil, errTooManyMatches
		}
	}
	return all, nil
}

// write sends the files to a space as one archive. Since that carries no owner or set-id bit, it sets those after.
func (t *transfer) write(ctx context.Context, from source, to files.FS) error {
	matches, err := globAll(ctx, from, t.SourcePaths)
	if err != nil {
		return err
	}
	p := &packer{transfer: t, from: from, dir: t.DestPath}
	if existing, _ := to.Guest.Stat(ctx, t.DestPath); !t.IntoDir && !existing.Mode.IsDir() &&
		len(matches)+len(t.SourceContents) == 1 && !slices.ContainsFunc(matches, p.isTree(ctx)) {
		p.dir, p.rename = path.Dir(t.DestPath), path.Base(t.DestPath)
	}
	if err := makeDir(ctx, to, p.dir, t.Chown); err != nil {
		return err
	}
	err = pipe(func(out io.Writer) error { return p.pack(ctx, matches, out) }, func(in io.Reader) error {
		_, err := to.WriteArchive(ctx, p.dir, in)
		return err
	})
	if err != nil {
		return err
	}
	for i := range p.written {
		if t.Chmod != "" {
			p.written[i].Mode = t.mode
		}
	}
	return to.Guest.SetAttributes(ctx, p.written, t.Chown)
}

// makeDir makes a directory and its parents, and gives those that were missing to an owner, unless that is empty.
func makeDir(ctx context.Context, in files.FS, dir, owner string) error {
	var missing []wire.Attributes
	for name := dir; name != "/"; name = path.Dir(name) {
		if _, err := in.Guest.Stat(ctx, name); !wire.HasReason(err, wire.NotFound) {
			break
		}
		missing = append(missing, wire.Attributes{Path: []byte(name), Mode: 0o755})
	}
	if err := in.Guest.Mkdir(ctx, dir, 0); err != nil {
		return err
	}
	return in.Guest.SetAttributes(ctx, missing, owner)
}

// A packer writes a transfer's files under the names that they get in dir.
type packer struct {
	*transfer
	from source
	dir  string
	// rename is the new name of a single file.
	rename string

	archive *tar.Writer
	// written describes the entries so far, and listed counts their memory.
	written []wire.Attributes
	listed  int
}

// isTree returns a test for whether a source stands for several files.
func (p *packer) isTree(ctx context.Context) func(match) bool {
	return func(m match) bool {
		return m.isDir || p.Unpack && p.walkArchive(ctx, m.name, func(entries io.Reader) error {
			_, err := tar.NewReader(entries).Next()
			return err
		}) == nil
	}
}

// walkArchive calls read with a file's content, decompressed.
func (p *packer) walkArchive(ctx context.Context, name string, read func(io.Reader) error) error {
	return p.from.walk(ctx, name, func(_ *tar.Header, content io.Reader) error {
		plain, err := layer.Decompress(bufio.NewReader(content))
		if err != nil {
			return err
		}
		defer plain.Close()
		return read(plain)
	})
}

func (p *packer) pack(ctx context.Context, matches []match, out io.Writer) error {
	buffered := bufio.NewWriterSize(out, wire.ChunkSize)
	p.archive = tar.NewWriter(buffered)
	for _, m := range matches {
		if err := p.packMatch(ctx, m); err != nil {
			return err
		}
	}
	for _, document := range p.SourceContents {
		header := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(document.Data)), ModTime: time.Now()}
		if err := p.add(p.nameOf(document.Path), header, strings.NewReader(document.Data)); err != nil {
			return err
		}
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (p *packer) nameOf(file string) string {
	if p.rename != "" {
		return p.rename
	}
	return path.Base(file)
}

func (p *packer) packMatch(ctx context.Context, m match) error {
	if !m.isDir && p.isTree(ctx)(m) {
		return p.packArchive(ctx, m.name)
	}
	first := len(p.written)
	var originals []wire.Attributes
	err := p.from.walk(ctx, m.name, func(header *tar.Header, content io.Reader) error {
		name := path.Clean(header.Name)
		if m.isDir && name == "." { // only its content is copied
			return nil
		}
		original := []byte(path.Join(m.name, name))
		if !m.isDir {
			name = p.nameOf(m.name)
		}
		if err := p.add(name, header, content); err != nil {
			return err
		}
		originals = append(originals, p.written[len(p.written)-1])
		originals[len(originals)-1].Path = original
		return nil
	})
	if err == nil {
		err = p.from.attributes(ctx, originals)
	}
	for i, original := range originals {
		original.Path = p.written[first+i].Path
		p.written[first+i] = original
	}
	return err
}

// packArchive is ADD's unpacking. Names are taken as if the destination were the root.
func (p *packer) packArchive(ctx context.Context, name string) error {
	return p.walkArchive(ctx, name, func(archive io.Reader) error {
		for entries := tar.NewReader(archive); ; {
			header, err := entries.Next()
			if err == io.EOF {
				return nil
			}
			if err != nil {
				return invalid("the archive %.200q is damaged (%v); make it again", name[1:], err)
			}
			inside := path.Join("/", header.Name)[1:]
			switch header.Typeflag {
			case tar.TypeLink:
				header.Linkname = path.Join("/", header.Linkname)[1:]
			case tar.TypeGNUSparse:
				header.Typeflag = tar.TypeReg
			case tar.TypeReg, tar.TypeDir, tar.TypeSymlink:
			default:
				continue
			}
			if inside != "" {
				if err := p.add(inside, header, entries); err != nil {
					return err
				}
			}
		}
	})
}

func (p *packer) add(name string, header *tar.Header, content io.Reader) error {
	full := path.Join(p.dir, name)
	p.listed += entryCost + 2*len(full)
	if p.listed > 2*maxListing {
		return protocol.Errorf(protocol.CodeTooLarge, "there are too many files for one instruction; copy them in parts")
	}
	p.written = append(p.written, wire.Attributes{
		Path: []byte(full), IsLink: header.Typeflag == tar.TypeSymlink,
		UID: uint32(header.Uid), GID: uint32(header.Gid), Mode: uint32(header.Mode & 0o7777),
	})
	err := p.archive.WriteHeader(&tar.Header{
		Typeflag: header.Typeflag, Name: name, Linkname: header.Linkname, Size: header.Size,
		Mode: header.Mode & 0o777, ModTime: header.ModTime.Truncate(time.Second),
	})
	if err == nil && header.Typeflag == tar.TypeReg {
		_, err = io.Copy(p.archive, content)
	}
	if err == io.ErrUnexpectedEOF {
		return invalid("%.200q is cut off in its archive; make that again", name)
	}
	return err
}
