// Package layertest writes small archives and reads back trees, for tests.
package layertest

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
)

// An Entry is a member of an archive.
type Entry struct {
	tar.Header
	Content string
}

// Parse reads entries written as "dir/", "file=content", "symlink -> target" or "hardlink => target".
func Parse(specs ...string) (entries []Entry) {
	for _, spec := range specs {
		entry := Entry{Header: tar.Header{Mode: 0o755}}
		if name, target, ok := strings.Cut(spec, " -> "); ok {
			entry.Name, entry.Linkname, entry.Typeflag = name, target, tar.TypeSymlink
		} else if name, target, ok := strings.Cut(spec, " => "); ok {
			entry.Name, entry.Linkname, entry.Typeflag = name, target, tar.TypeLink
		} else {
			entry.Name, entry.Content, _ = strings.Cut(spec, "=")
		}
		entries = append(entries, entry)
	}
	return entries
}

// Archive returns a tar archive of entries.
func Archive(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, entry := range entries {
		entry.Size = int64(len(entry.Content))
		Must(t, writer.WriteHeader(&entry.Header))
		_, err := writer.Write([]byte(entry.Content))
		Must(t, err)
	}
	Must(t, writer.Close())
	return archive.Bytes()
}

// Tar returns an archive of the entries that Parse reads.
func Tar(t testing.TB, specs ...string) []byte {
	t.Helper()
	return Archive(t, Parse(specs...)...)
}

// Describe lists what is below root in the form that Parse reads, in order of name.
func Describe(t testing.TB, root string) (specs []string) {
	t.Helper()
	Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		spec := strings.TrimPrefix(path, root+"/")
		switch entry.Type() {
		case fs.ModeDir:
			spec += "/"
		case fs.ModeSymlink:
			var target string
			target, err = os.Readlink(path)
			spec += " -> " + target
		case 0:
			var content []byte
			content, err = os.ReadFile(path)
			spec += "=" + string(content)
		}
		specs = append(specs, spec)
		return err
	}))
	return specs
}

// TempDir is t.TempDir for trees with read-only directories.
func TempDir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { Must(t, datadir.RemoveTree(dir)) })
	return dir
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
