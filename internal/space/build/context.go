package build

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/agent-spaces/spaces/internal/config/textfile"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxListing bounds the memory of a context's names, or of those in one COPY, at entryCost more for each.
	maxListing = 128 << 20
	entryCost  = 384
	maxLinks   = 40
	// spoolChunk is how much is written between two looks at the free space.
	spoolChunk = 8 << 20
)

// A Context holds the files that COPY may read. Their content is in one nameless file, and their names and links
// are only in memory, so no path in it can lead to anything of the host's.
type Context struct {
	root  *node
	spool *os.File
	// file is the Dockerfile, found before .dockerignore could hide it.
	file *node
	// limit is the build's disk limit, in bytes.
	limit int64
}

type node struct {
	header tar.Header
	offset int64
	// children is nil unless it is a directory.
	children map[string]*node
}

func newDirectory() *node {
	return &node{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}, children: map[string]*node{}}
}

// ReadContext takes in a tar archive, plain or compressed, whose files come to at most limit bytes, and leaves
// out what .dockerignore lists. file is the Dockerfile's path. A nil archive is empty. The result must be closed.
func ReadContext(ctx context.Context, archive io.Reader, file, scratchDir string, limit int64) (_ *Context, err error) {
	c := &Context{root: newDirectory(), limit: limit}
	if archive == nil {
		return c, nil
	}
	if c.spool, err = os.CreateTemp(scratchDir, "context-"); err != nil {
		return nil, err
	}
	l := &loader{Context: c, disk: datadir.Dir(scratchDir), memory: quota.ReservationFrom(ctx)}
	err = os.Remove(c.spool.Name())
	if err == nil {
		err = l.load(ctx, archive)
	}
	if err == nil {
		c.file = c.find(file)
		err = c.applyIgnoreFile(ctx, file)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close frees the files.
func (c *Context) Close() { _ = c.spool.Close() } // it is nil in an empty context

type loader struct {
	*Context
	out    *bufio.Writer
	disk   datadir.Dir
	memory *quota.Reservation
	// size counts the bytes in the spool, and listed those in memory.
	size, listed int64
	// nextCheck is the size at which to look at the free space again.
	nextCheck int64
}

func (l *loader) load(ctx context.Context, archive io.Reader) error {
	source := bufio.NewReaderSize(archive, wire.ChunkSize)
	plain, err := decompress(ctx, source, l.limit)
	if err != nil {
		return unreadable(err)
	}
	defer plain.close()
	l.out = bufio.NewWriterSize(l.spool, wire.ChunkSize)
	for entries := tar.NewReader(plain); ctx.Err() == nil; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			if _, err := io.CopyN(io.Discard, source, spoolChunk); !errors.Is(err, io.EOF) {
				return unreadable(errors.Join(err, errors.New("it goes on after its end")))
			}
			return l.out.Flush()
		}
		if err != nil {
			return unreadable(err)
		}
		if err := l.add(header, entries); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func unreadable(err error) error {
	if protocol.CodeOf(err) != "" {
		return err
	}
	return protocol.Invalid("context", "is cut off, or is not a tar archive (%v); send it whole", err)
}

func (l *loader) add(header *tar.Header, content io.Reader) error {
	name := path.Clean(strings.TrimLeft(header.Name, "/"))
	if climbs(name) || len(name) > wire.MaxPath || len(header.Linkname) > wire.MaxPath {
		return protocol.Invalid("context",
			"entry %.200q leads outside, or is too long; give names relative to the context's directory", header.Name)
	}
	if err := l.charge(len(name) + len(header.Linkname)); err != nil {
		return err
	}
	added := &node{offset: l.size, header: tar.Header{
		Typeflag: header.Typeflag, Mode: header.Mode & 0o7777, ModTime: header.ModTime,
	}}
	switch header.Typeflag {
	case tar.TypeDir:
		added.children = map[string]*node{}
	case tar.TypeSymlink:
		added.header.Linkname = strings.Clone(header.Linkname)
	case tar.TypeLink:
		added = l.find(header.Linkname)
		if added == nil || added.children != nil {
			return protocol.Invalid("context", "entry %.200q is a hard link to no file before it", header.Name)
		}
	case tar.TypeReg, tar.TypeGNUSparse:
		added.header.Typeflag, added.header.Size = tar.TypeReg, header.Size
		if err := l.store(content, header.Size); err != nil {
			return err
		}
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo, tar.TypeXGlobalHeader:
		return nil // there is nothing to copy
	default:
		return protocol.Invalid("context", "entry %.200q is of an unknown type; leave it out", header.Name)
	}
	return l.insert(name, added)
}

func (l *loader) charge(nameBytes int) error {
	l.listed += int64(entryCost + nameBytes)
	if l.listed > maxListing {
		return protocol.Errorf(protocol.CodeTooLarge, "the context has too many files; list some in .dockerignore")
	}
	return l.memory.TryReserve(int64(entryCost + nameBytes))
}

func (l *loader) store(content io.Reader, size int64) error {
	if size > l.limit-l.size {
		return protocol.Errorf(protocol.CodeTooLarge, "the context is over the build's disk limit of %d MiB; "+
			"list some files in .dockerignore, or raise limits.diskMb (--disk)", l.limit>>20)
	}
	for end := l.size + size; l.size < end; {
		if l.size >= l.nextCheck {
			l.nextCheck = l.size + spoolChunk
			if l.disk.Free() < wire.DiskReserve+spoolChunk {
				return protocol.Errorf(protocol.CodeAtCapacity,
					"the disk that holds the data directory has no room for the context; free some, or send less")
			}
		}
		copied, err := io.CopyN(l.out, content, min(end, l.nextCheck)-l.size)
		if _, ofSpool := errors.AsType[*fs.PathError](err); ofSpool {
			return err
		}
		if err != nil {
			return unreadable(err)
		}
		l.size += copied
	}
	return nil
}

// insert makes the directories that a name implies. It follows no link.
func (l *loader) insert(name string, added *node) error {
	if name == "." {
		return nil
	}
	parent, parts := l.root, strings.Split(strings.Clone(name), "/")
	for _, part := range parts[:len(parts)-1] {
		if parent.children[part] == nil {
			parent.children[part] = newDirectory()
			if err := l.charge(0); err != nil {
				return err
			}
		}
		parent = parent.children[part]
		if parent.children == nil {
			return protocol.Invalid("context",
				"entry %.200q lies below a file or a link; store it under its real name", name)
		}
	}
	base := parts[len(parts)-1]
	if old := parent.children[base]; old != nil && old.children != nil && added.children != nil {
		added.children = old.children
	}
	parent.children[base] = added
	return nil
}

func climbs(clean string) bool { return clean == ".." || strings.HasPrefix(clean, "../") }

// find returns what a path leads to, or nil. Links are followed as if the context were the root.
func (c *Context) find(name string) *node {
	trail := []*node{c.root}
	for rest, links := strings.Split(name, "/"), 0; len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		next := trail[len(trail)-1].children[part]
		switch {
		case part == "" || part == ".":
		case part == "..":
			trail = trail[:max(1, len(trail)-1)]
		case next == nil || links > maxLinks:
			return nil
		case next.header.Typeflag == tar.TypeSymlink:
			links++
			if path.IsAbs(next.header.Linkname) {
				trail = trail[:1]
			}
			rest = append(strings.Split(next.header.Linkname, "/"), rest...)
		default:
			trail = append(trail, next)
		}
	}
	return trail[len(trail)-1]
}

func (c *Context) open(file *node) io.Reader {
	return io.NewSectionReader(c.spool, file.offset, file.header.Size)
}

func (c *Context) readText(file *node, name string) ([]byte, error) {
	if file.header.Size > protocol.MaxDockerfileBytes {
		return nil, protocol.Errorf(protocol.CodeTooLarge,
			"%s is over the limit of %d KiB; shorten it", name, protocol.MaxDockerfileBytes>>10)
	}
	return textfile.ReadAll(c.open(file))
}

// dockerfile returns the text to build.
func (c *Context) dockerfile(options protocol.BuildOptions) (string, error) {
	text, err := textfile.ReadAll(strings.NewReader(options.Dockerfile))
	if options.Dockerfile == "" {
		if c.file == nil || c.file.children != nil {
			return "", protocol.Invalid("file",
				`the context has no file %q; name another, or give the text as "dockerfile"`, options.DockerfilePath())
		}
		text, err = c.readText(c.file, "the Dockerfile")
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return "", invalid("the Dockerfile is not text; save it as UTF-8")
	}
	return string(text), err
}

func (c *Context) applyIgnoreFile(ctx context.Context, dockerfile string) error {
	name := dockerfile + ".dockerignore"
	if c.find(name) == nil {
		name = ".dockerignore"
	}
	file := c.find(name)
	if file == nil {
		return nil
	}
	text, err := c.readText(file, name)
	if err != nil {
		return err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	var matcher *patternmatcher.PatternMatcher
	if err == nil {
		matcher, err = patternmatcher.New(patterns)
	}
	if err == nil {
		err = prune(ctx, c.root, "", matcher, patternmatcher.MatchInfo{})
	}
	if err != nil && ctx.Err() == nil {
		return invalid("%s has a bad pattern (%v); write each as in Go's path.Match, or with **", name, err)
	}
	return err
}

// prune removes what matches. A directory stays if an exception keeps something in it.
func prune(
	ctx context.Context, dir *node, prefix string,
	matcher *patternmatcher.PatternMatcher, above patternmatcher.MatchInfo,
) error {
	for name, child := range dir.children {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		ignored, matches, err := matcher.MatchesUsingParentResults(prefix+name, above)
		if err == nil {
			err = prune(ctx, child, prefix+name+"/", matcher, matches)
		}
		if err != nil {
			return err
		}
		if ignored && len(child.children) == 0 {
			delete(dir.children, name)
		}
	}
	return nil
}

func (c *Context) stat(_ context.Context, name string) (isDir bool, err error) {
	found := c.find(name)
	if found == nil {
		return false, fs.ErrNotExist
	}
	return found.children != nil, nil
}

func (c *Context) list(_ context.Context, dir string) ([]string, error) {
	return slices.Sorted(maps.Keys(c.find(dir).children)), nil
}

func (c *Context) walk(ctx context.Context, name string, visit visitor) error {
	var descend func(at *node, relative string) error
	descend = func(at *node, relative string) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		header := at.header
		header.Name = relative
		if err := visit(&header, c.open(at)); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(at.children)) {
			if err := descend(at.children[name], path.Join(relative, name)); err != nil {
				return err
			}
		}
		return nil
	}
	return descend(c.find(name), ".")
}

// attributes leaves the headers' own, which make root the owner.
func (c *Context) attributes(context.Context, []wire.Attributes) error { return nil }
