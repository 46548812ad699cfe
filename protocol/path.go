package protocol

import (
	"path"
	"strings"
	"unicode/utf8"
)

// The directories of a space that a path may lie in.
const (
	workspaceDir = "/workspace"
	homeDir      = "/home/agent"
	tmpDir       = "/tmp"
)

// Linux's own limits.
const (
	maxPathBytes = 4095
	maxNameBytes = 255
)

// CleanPath returns the absolute path in a space that a request's path or cwd
// stands for. A path is relative to /workspace, or lies under /workspace, /tmp
// or the home directory (~). One that climbs out of where it began is an error.
func CleanPath(given string) (string, error) {
	absolute, err := cleanPath(given)
	return absolute, err.within("path").orNil()
}

func cleanPath(given string) (string, *Error) {
	switch {
	case strings.ContainsRune(given, 0):
		return "", Invalid("", "%s holds a NUL character", quote(given))
	case !utf8.ValidString(given):
		return "", Invalid("", "%s is not valid UTF-8", quote(given))
	}
	root, rest, ok := splitRoot(given)
	if !ok {
		return "", Invalid("",
			"%s is not under %s, %s or ~; give a path relative to %[2]s", quote(given), workspaceDir, tmpDir)
	}
	rest = path.Clean("./" + rest)
	if rest == ".." || strings.HasPrefix(rest, "../") {
		return "", Invalid("", "%s climbs out of %s", quote(given), root)
	}
	absolute := path.Join(root, rest)
	if len(absolute) > maxPathBytes {
		return "", Invalid("", "is longer than the limit of %d bytes", maxPathBytes)
	}
	for name := range strings.SplitSeq(rest, "/") {
		if len(name) > maxNameBytes {
			return "", Invalid("", "the name %s is longer than the limit of %d bytes", quote(name), maxNameBytes)
		}
	}
	return absolute, nil
}

func splitRoot(given string) (root, rest string, ok bool) {
	if given == "~" || strings.HasPrefix(given, "~/") {
		return homeDir, given[1:], true
	}
	if !path.IsAbs(given) {
		return workspaceDir, given, true
	}
	reached := "/"
	for rest = given; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == ".." {
			break
		}
		reached = path.Join(reached, name)
		if reached == workspaceDir || reached == homeDir || reached == tmpDir {
			return reached, rest, true
		}
		if len(reached) > len(homeDir) {
			break
		}
	}
	return "", "", false
}
