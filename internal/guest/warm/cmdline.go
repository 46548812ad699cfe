//go:build linux

package warm

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/internal/wire/pyimports"
)

// A runRequest tells a child what to run. spaces_child.py reads it.
type runRequest struct {
	// Mode is "-c", "-m", or empty for a script. Target is the code, the module or the script.
	Mode, Target string
	// Script is the script's absolute path, and SearchFirst the first entry of sys.path.
	Script, SearchFirst string
	// Argv is the whole command line, and Args what follows Target there.
	Argv, Args, Env []string
	Dir             string
	// Rlimits holds each one's resource, soft limit and hard limit.
	Rlimits [][3]uint64
	// Mounts are the targets of the space's own, which the parent does not have.
	Mounts []string
	// Kernel says that the imports are a cell's, and come once a kernel has started.
	Kernel bool
}

// parse returns false unless a Python is the image's, and its command line is a plain one.
func parse(program proc.Program) (request wire.WarmRequest, o runRequest, ok bool) {
	if program.Terminal || isWritable(program.Path) {
		return request, o, false
	}
	request.Python, o = program.Path, runRequest{Argv: program.Argv, Env: program.Env, Dir: program.Dir}
	args := program.Argv[1:]
	for ; len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' &&
		strings.Trim(args[0][1:], wire.WarmFlags) == ""; args = args[1:] {
		request.Flags += args[0][1:]
	}
	if len(args) > 1 && (args[0] == "-c" || args[0] == "-m") {
		o.Mode, args = args[0], args[1:]
	}
	if len(args) == 0 || o.Mode == "" && strings.HasPrefix(args[0], "-") {
		return request, o, false
	}
	o.Target, o.Args = args[0], args[1:]

	dir, err := filepath.EvalSymlinks(o.Dir)
	switch o.Mode {
	case "-c":
		// Python 3.14 dedents the code, and older ones refuse it.
		ok, request.Imports = strings.IndexAny(strings.TrimLeft(o.Target, "\n"), " \t") != 0,
			pyimports.Leading(o.Target)
	case "-m":
		ok, o.SearchFirst, request.Imports = pyimports.Valid(o.Target), dir, []string{o.Target + ".__main__"}
	default:
		o.Script = o.Target
		if !path.IsAbs(o.Script) {
			o.Script = dir + "/" + o.Script
		}
		var resolved, source string
		resolved, source, ok = readScript(o.Script)
		o.SearchFirst, request.Imports = path.Dir(resolved), pyimports.Leading(source)
	}
	request.Imports = beforeOwnModule(request.Imports, cmp.Or(o.SearchFirst, dir))
	notText := func(text string) bool { return !utf8.ValidString(text) }
	return request, o, ok && err == nil &&
		!slices.ContainsFunc(slices.Concat(o.Argv, o.Env, []string{o.Dir, dir, o.SearchFirst}), notText)
}

func isWritable(file string) bool {
	resolved, err := filepath.EvalSymlinks(file)
	return err != nil ||
		slices.ContainsFunc(append([]string{wire.SharedMemory}, wire.WritableDirs...), func(dir string) bool {
			return strings.HasPrefix(file, dir+"/") || strings.HasPrefix(resolved, dir+"/")
		})
}

// readScript returns false unless a file is surely source code, and no compiled file or zip archive.
func readScript(name string) (resolved, source string, ok bool) {
	const largest = 4 << 20
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil || strings.HasSuffix(name, ".pyc") ||
		strings.HasPrefix(resolved, "/proc/") || strings.HasPrefix(name, "/proc/") {
		return "", "", false
	}
	// Opening anything else could block, or wake a writer.
	info, err := os.Stat(resolved)
	if err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return "", "", false
	}
	fd, err := unix.Open(resolved, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", "", false
	}
	defer unix.Close(fd)
	content := make([]byte, info.Size())
	size, err := unix.Read(fd, content)
	return resolved, string(content[:min(len(content), pyimports.MaxSource)]), err == nil && size == len(content) &&
		!slices.Contains(content, 0)
}

// beforeOwnModule cuts the imports at the first that dir seems to have, so that
// no parent is started for it. The child makes the exact check.
func beforeOwnModule(imports []string, dir string) []string {
	for i, name := range imports {
		base := dir + "/" + pyimports.Top(name)
		if unix.Access(base+".py", unix.F_OK) == nil || unix.Access(base, unix.F_OK) == nil {
			return imports[:i]
		}
	}
	return imports
}
