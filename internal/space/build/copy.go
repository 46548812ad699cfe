package build

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A transfer is a COPY or an ADD. Its exported fields are in the cache key.
type transfer struct {
	instructions.SourcesAndDest
	Chown, Chmod string
	// URLs are those of an ADD's sources, which are not among SourcePaths. Checksum is for each.
	URLs     []string
	Checksum string
	// Unpack makes a tar archive among the sources stand for its content.
	Unpack bool
	// IntoDir says that DestPath was spelt as a directory's.
	IntoDir bool
	// Content is the id of the image that it reads, or a hash of the files that it reads in the context.
	Content string

	mode  uint32
	isAdd bool
	// diskLimit is in bytes.
	diskLimit int64
}

// copy carries out a COPY or an ADD. from is empty for the context.
func (b *builder) copy(ctx context.Context, s *stage, e *expander, t transfer, from string) error {
	if err := t.expand(s, e); err != nil {
		return err
	}
	t.diskLimit = b.Context.limit
	work := func(space Space) error { return t.write(ctx, b.Context, space) }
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
				return t.write(ctx, spaceFiles{other.Files}, space)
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
	if err := e.expandAll(&t.Chown, &t.Chmod, &t.Checksum); err != nil {
		return err
	}
	if err := t.takeURLs(); err != nil {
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

func (t *transfer) takeURLs() error {
	for _, source := range t.SourcePaths {
		if !isURL(source) {
			continue
		}
		if !t.isAdd {
			return invalid("COPY takes no URL; use ADD")
		}
		if err := checkURL(source); err != nil {
			return err
		}
		t.URLs = append(t.URLs, source)
	}
	t.SourcePaths = slices.DeleteFunc(t.SourcePaths, isURL)
	if t.Checksum != "" && len(t.SourcePaths)+len(t.SourceContents) > 0 {
		return invalid("--checksum is for a URL; give the other files an ADD of their own")
	}
	return nil
}

// hashSources hashes names, modes and content. As in Docker, a file that is only newer has not changed.
func hashSources(ctx context.Context, from *Context, patterns []string) (string, error) {
	hash, buffer := sha256.New(), make([]byte, wire.ChunkSize)
	matches, err := globAll(ctx, from, patterns)
	room := from.limit // links and wildcards can name one file countless times
	for i := 0; i < len(matches) && err == nil; i++ {
		err = from.walk(ctx, matches[i].name, func(header *tar.Header, content io.Reader) error {
			if room -= max(header.Size, entryCost); room < 0 {
				return protocol.Errorf(protocol.CodeTooLarge,
					"the files come to more than the build's disk limit; raise limits.diskMb (--disk)")
			}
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
func (t *transfer) write(ctx context.Context, from source, space Space) error {
	to := space.Files
	matches, err := globAll(ctx, from, t.SourcePaths)
	if err != nil {
		return err
	}
	p := &packer{transfer: t, from: from, network: space.Network, dir: t.DestPath}
	if err := p.markArchives(ctx, matches); err != nil {
		return err
	}
	isOneFile := len(matches)+len(t.SourceContents)+len(t.URLs) == 1 &&
		!slices.ContainsFunc(matches, func(m match) bool { return m.isDir || m.isArchive })
	if existing, _ := to.Guest.Stat(ctx, t.DestPath); isOneFile && !t.IntoDir && !existing.Mode.IsDir() {
		p.dir, p.rename = path.Dir(t.DestPath), path.Base(t.DestPath)
	}
	to.ReplaceLinks = p.rename == "" // as in Docker, only a link that the instruction names is followed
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
	from    source
	network http.RoundTripper
	dir     string
	// rename is the new name of a single file.
	rename string

	archive *tar.Writer
	// written describes the entries so far, and listed counts their memory.
	written []wire.Attributes
	listed  int
}

// markArchives finds the sources to unpack, by their content.
func (p *packer) markArchives(ctx context.Context, matches []match) error {
	for i, m := range matches {
		if m.isDir || !p.Unpack {
			continue
		}
		err := p.walkArchive(ctx, m.name, func(entries io.Reader) error {
			_, err := tar.NewReader(entries).Next()
			return err
		})
		if protocol.CodeOf(err) != "" { // which is no fault of the file's
			return err
		}
		matches[i].isArchive = err == nil
	}
	return nil
}

// walkArchive calls read with a file's content, decompressed.
func (p *packer) walkArchive(ctx context.Context, name string, read func(io.Reader) error) error {
	return p.from.walk(ctx, name, func(_ *tar.Header, content io.Reader) error {
		plain, err := decompress(ctx, bufio.NewReader(content), p.diskLimit)
		if err != nil {
			return err
		}
		defer plain.close()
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
	for _, source := range p.URLs {
		if err := download(ctx, p.network, source, p.Checksum, p.packDownload); err != nil {
			return err
		}
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (p *packer) packDownload(name string, content []byte) error {
	name = p.nameOf(name)
	if name == "/" || name == "." || name == ".." {
		return invalid("the URL names no file; give the destination a file's name")
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()}
	return p.add(name, header, bytes.NewReader(content))
}

func (p *packer) nameOf(file string) string {
	if p.rename != "" {
		return p.rename
	}
	return path.Base(file)
}

func (p *packer) packMatch(ctx context.Context, m match) error {
	if m.isArchive {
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
			if errors.Is(err, io.EOF) {
				return nil
			}
			if protocol.CodeOf(err) != "" {
				return err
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
			case tar.TypeChar, tar.TypeBlock, tar.TypeFifo, tar.TypeXGlobalHeader:
				continue
			default:
				return invalid("%.200q in the archive is of an unknown type; unpack that in a RUN", inside)
			}
			if inside == "" && header.Typeflag == tar.TypeDir { // the destination keeps its own mode
				continue
			}
			if err := p.add(inside, header, entries); err != nil {
				return err
			}
		}
	})
}

// ownerID gives root what an archive has under an id that no space has.
func ownerID(id int) uint32 {
	if id < 0 || id > math.MaxUint16 {
		return 0
	}
	return uint32(id)
}

func (p *packer) add(name string, header *tar.Header, content io.Reader) error {
	full := path.Join(p.dir, name)
	p.listed += entryCost + 2*len(full)
	if p.listed > 2*maxListing {
		return protocol.Errorf(protocol.CodeTooLarge,
			"there are too many files for one instruction; copy them in parts")
	}
	p.written = append(p.written, wire.Attributes{
		Path: []byte(full), IsLink: header.Typeflag == tar.TypeSymlink,
		UID: ownerID(header.Uid), GID: ownerID(header.Gid), Mode: uint32(header.Mode & 0o7777),
	})
	err := p.archive.WriteHeader(&tar.Header{
		Typeflag: header.Typeflag, Name: name, Linkname: header.Linkname, Size: header.Size,
		Mode: header.Mode & 0o777, ModTime: header.ModTime.Truncate(time.Second),
	})
	if err == nil && header.Typeflag == tar.TypeReg {
		_, err = io.Copy(p.archive, content)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return invalid("%.200q is cut off in its archive; make that again", name)
	}
	return err
}
