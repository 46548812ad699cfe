// Package hostpath tells how paths of this machine lie to each other, whatever links they go through.
package hostpath

import (
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is how many links the kernel follows in one path.
const maxLinks = 40

// Contains reports whether dir is path or one of its parents, under any name.
// Both are absolute, and path should be resolved.
func Contains(dir, path string) bool {
	want, err := os.Stat(dir)
	if err != nil {
		return path == dir || strings.HasPrefix(path, dir+"/")
	}
	for {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, want) {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
		path = filepath.Dir(path)
	}
}

// LeadsThrough reports whether finding path looks up a name in dir or below
// it, so that whoever can write there decides where path ends. Both are
// absolute, and neither need exist.
func LeadsThrough(path, dir string) bool {
	dir = Resolve(dir)
	return walk(path, func(at string) bool { return Contains(dir, at) }) == ""
}

// Resolve returns an absolute path with its links followed, as far as it exists.
func Resolve(path string) string { return walk(path, func(string) bool { return false }) }

// walk follows path as the kernel does, and returns its end, or "" if stop says so of a directory that it looks in.
func walk(path string, stop func(dir string) bool) string {
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		if name == "" || name == "." {
			continue
		}
		if stop(at) {
			return ""
		}
		next := filepath.Join(at, name)
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			at = next
			continue
		}
		links++
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at
}
