package hosttar

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// spaceVersionSuffix names the space's version of a file that Unpack does not put in place.
const spaceVersionSuffix = ".from-space"

// headSize is how much of a file is searched for a key. A CA bundle fits.
const headSize = 512 << 10

// A Filter keeps credentials on this machine. When a directory is packed, credential files and private keys are
// left out unless git tracks them, and git's own files are scrubbed of theirs. When an archive is unpacked, it
// keeps those originals from being overwritten.
//
// It inspects the bytes that are being sent anyway, and asks git only once it has found something, so a
// directory with no credentials costs no extra read and no process.
//
// One may serve several transfers at once. A nil one lets everything pass.
type Filter struct {
	// Named are files that the user asked for singly, and so always pass.
	Named []string
	// Secret are files that hold credentials, whatever their names.
	Secret []string
	// Withheld is called, once, for each file that is left out or scrubbed.
	Withheld func(name string, scrubbed bool)
	// Untracked is called for each withheld file that a space added to git's index, after it is removed from
	// there.
	Untracked func(name string)
	// Protected is called for each file that was not replaced, with the name under which the space's version is
	// saved.
	Protected func(name, savedAs string)

	protectedDirs, reported sync.Map
}

// Protect has Unpack keep the credentials below dir. PackDir does so for what it packs.
func (f *Filter) Protect(dir string) error {
	if f == nil {
		return nil
	}
	top, err := realPath(dir)
	if err == nil {
		f.protectedDirs.Store(strings.TrimSuffix(top, "/")+"/", true)
	}
	return err
}

// Withholds reports whether a file would stay behind.
func (f *Filter) Withholds(name string) bool {
	dir, err := realPath(filepath.Dir(name))
	if err != nil {
		return false
	}
	path := filepath.Join(dir, filepath.Base(name))
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	out, err := f.newScan().open(path, info)
	out.close()
	return err == nil && out.withheld
}

// realPath returns an absolute path with no links. filepath.Abs would resolve ".." by name alone.
func realPath(name string) (string, error) {
	if !filepath.IsAbs(name) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		name = dir + string(filepath.Separator) + name
	}
	return filepath.EvalSymlinks(name)
}

// A scan applies a Filter to one transfer. Its methods take real paths.
type scan struct {
	filter        *Filter
	named, secret []fs.FileInfo
	indexes       gitIndexes
	head          []byte
}

func (f *Filter) newScan() *scan {
	s := &scan{filter: f, indexes: gitIndexes{}}
	if f != nil {
		s.named, s.secret = statAll(f.Named...), statAll(f.Secret...)
	}
	return s
}

func statAll(paths ...string) (found []fs.FileInfo) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			found = append(found, info)
		}
	}
	return found
}

func containsFile(files []fs.FileInfo, info fs.FileInfo) bool {
	return slices.ContainsFunc(files, func(other fs.FileInfo) bool { return os.SameFile(other, info) })
}

// A filteredFile is a file as a space gets it: head, and then the rest of file.
type filteredFile struct {
	head               []byte
	file               *os.File
	size               int64
	withheld, scrubbed bool
}

func (o filteredFile) close() {
	if o.file != nil {
		_ = o.file.Close() // it was only read
	}
}

// open applies the filter to a regular file. The caller closes the result, whose head is valid until the next
// call.
func (s *scan) open(path string, info fs.FileInfo) (out filteredFile, err error) {
	exempt := s.filter == nil || containsFile(s.named, info)
	if !exempt && (hasCredentialName(path) || containsFile(s.secret, info)) && !s.tracked(path) {
		return filteredFile{withheld: true}, nil
	}
	out.file, err = os.Open(path)
	if err != nil {
		return out, err
	}
	out.size = info.Size()
	s.head = slices.Grow(s.head[:0], int(min(out.size, headSize)))
	out.head = s.head[:min(out.size, headSize)]
	if _, err := io.ReadFull(out.file, out.head); err != nil {
		return out, fmt.Errorf("copy %s: %w", path, err)
	}
	if exempt {
		return out, nil
	}
	scrub := gitScrubber(path, out.head)
	if scrub == nil {
		out.withheld = hasCredentialContent(path, out.head) && !s.tracked(path)
		return out, nil
	}
	rest, err := io.ReadAll(out.file)
	out.head = append(out.head, rest...)
	if clean := scrub(out.head); !bytes.Equal(clean, out.head) && !s.tracked(path) {
		out.head, out.scrubbed = clean, true
	}
	out.size = int64(len(out.head))
	return out, err
}

// tracked is false for a file that has the space's version beside it. The index
// came back with that version, and says nothing of the user's own.
func (s *scan) tracked(path string) bool {
	return s.indexes.tracks(path) && len(statAll(path+spaceVersionSuffix)) == 0
}

// A treeEntry is a file that walk found, or the error of a path that it could not read.
type treeEntry struct {
	fs.DirEntry
	path string
	err  error
}

// walk lists dir and all below it, in the order of filepath.WalkDir. It also marks what a link such as .env
// leads to as a credential file. The whole tree is listed before any file is opened, since a link may sort after
// its target.
func (s *scan) walk(dir string) (tree []treeEntry) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		tree = append(tree, treeEntry{entry, path, err})
		if err == nil && entry.Type() == fs.ModeSymlink && hasCredentialName(path) {
			s.secret = append(s.secret, statAll(path)...)
		}
		return nil
	})
	return tree
}

// protects reports whether the file at path must not be replaced, because a space got it scrubbed or not at all.
func (s *scan) protects(path string) bool {
	if s.filter == nil || !s.filter.covers(path) {
		return false
	}
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	old, err := s.open(path, info)
	defer old.close()
	return err != nil || old.withheld || old.scrubbed
}

// findWithheld lists the files below dir that no space gets.
// It also reads the indexes that say so, before a space's replace them.
func (s *scan) findWithheld(dir string) (withheld []string) {
	for _, entry := range s.walk(dir) {
		if entry.err != nil || !entry.Type().IsRegular() || !s.filter.covers(entry.path) {
			continue // what cannot be read is not copied either
		}
		if info, err := entry.Info(); err == nil {
			out, _ := s.open(entry.path, info)
			out.close()
			if out.withheld {
				withheld = append(withheld, entry.path)
			}
		}
	}
	return withheld
}

// keepUntracked removes withheld files from the index that a space sent back. They would otherwise count as
// tracked, and the next copy would send them.
func (f *Filter) keepUntracked(withheld []string) error {
	returned := gitIndexes{}
	for _, path := range withheld {
		if !returned.tracks(path) {
			continue
		}
		if err := untrack(path); err != nil {
			return err
		}
		f.Untracked(path)
	}
	return nil
}

// protectsBelow reports whether any protected directory overlaps dir.
func (f *Filter) protectsBelow(dir string) bool {
	if f == nil {
		return false
	}
	return f.covers(dir+"/") ||
		f.anyProtected(func(protected string) bool { return strings.HasPrefix(protected, dir+"/") })
}

// covers reports whether path is in a protected directory.
func (f *Filter) covers(path string) bool {
	return f.anyProtected(func(protected string) bool { return strings.HasPrefix(path, protected) })
}

func (f *Filter) anyProtected(match func(dir string) bool) bool {
	for dir := range f.protectedDirs.Range {
		if match(dir.(string)) {
			return true
		}
	}
	return false
}

// isUnchanged reports whether the file at returned holds what the one at path does, scrubbed or not.
// A link is unchanged if it has the same target.
func isUnchanged(path, returned string) bool {
	if target, err := os.Readlink(returned); err == nil {
		ownTarget, err := os.Readlink(path)
		return err == nil && filepath.Clean(ownTarget) == target
	}
	own, err := os.ReadFile(path)
	info, statErr := os.Lstat(returned)
	if err != nil || statErr != nil || !info.Mode().IsRegular() || info.Size() > int64(len(own)) {
		return false
	}
	theirs, err := os.ReadFile(returned)
	scrub := gitScrubber(path, own)
	return err == nil && (bytes.Equal(theirs, own) || scrub != nil && bytes.Equal(theirs, scrub(own)))
}
