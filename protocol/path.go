package protocol

import (
	"path"
	"strings"
	"unicode/utf8"
)

// The working directory and the home directory of a space that asks for no others.
const (
	workspaceDir = "/workspace"
	homeDir      = "/home/agent"
)

// Linux's own limits.
const (
	maxPathBytes = 4095
	maxNameBytes = 255
)

// ResolvePath returns the absolute path in a space that a request's path or cwd stands for. A relative path
// starts from workdir, and one that begins with ~/ from home. Each .. cancels the name before it.
func ResolvePath(given, workdir, home string) (string, error) {
	absolute, err := resolvePath(given, workdir, home)
	return absolute, err.within("path").orNil()
}

// CleanPath is ResolvePath for a space with the default workdir and user.
func CleanPath(given string) (string, error) { return ResolvePath(given, workspaceDir, homeDir) }

// InHome reports whether a request's path starts from the home directory.
func InHome(given string) bool { return given == "~" || strings.HasPrefix(given, "~/") }

func cleanPath(given string) (string, *Error) { return resolvePath(given, workspaceDir, homeDir) }

func resolvePath(given, workdir, home string) (string, *Error) {
	switch {
	case strings.ContainsRune(given, 0):
		return "", Invalid("", "%s holds a NUL character", quote(given))
	case !utf8.ValidString(given):
		return "", Invalid("", "%s is not valid UTF-8", quote(given))
	}
	absolute := joinPath(given, workdir, home)
	if len(absolute) > maxPathBytes {
		return "", Invalid("", "is longer than the limit of %d bytes", maxPathBytes)
	}
	for name := range strings.SplitSeq(absolute, "/") {
		if len(name) > maxNameBytes {
			return "", Invalid("", "the name %s is longer than the limit of %d bytes", quote(name), maxNameBytes)
		}
	}
	return absolute, nil
}

func joinPath(given, workdir, home string) string {
	switch {
	case InHome(given):
		return path.Join(home, given[1:])
	case path.IsAbs(given):
		return path.Clean(given)
	}
	return path.Join(workdir, given)
}
