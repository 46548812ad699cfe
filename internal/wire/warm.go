package wire

import (
	"path"
	"strings"
)

// WarmFlags are the options of Python that a warm parent can be started with.
const WarmFlags = "BObqsu"

// IsPython reports whether a clean, absolute path has the name of a Python interpreter.
func IsPython(file string) bool {
	version, ok := strings.CutPrefix(path.Base(file), "python")
	return ok && strings.Trim(version, "0123456789.") == "" && path.IsAbs(file) && path.Clean(file) == file
}

// A WarmRequest is a guest's request for a forked Python. Attached are a socket
// for the child, and then the sandbox's namespaces in the order of
// WarmNamespaces. The host closes them if it has no parent that fits.
type WarmRequest struct {
	// Python is the interpreter's path, and Flags the letters of its options.
	Python, Flags string
	// Imports are those that the program begins with.
	Imports []string
}

// WarmNamespaces lists the namespaces in the order in which a child enters them.
// The network's belongs to the template, so it comes before the user's. Under
// cgroup v2 the last is left out, and the child makes its own.
var WarmNamespaces = []string{"pid", "net", "user", "ipc", "uts", "mnt", "cgroup"}

// KernelImports stands, in a list of imports, for all that a Python kernel loads as it starts.
const KernelImports = "(kernel)"

// Parent tells a process in a template how to confine itself, and which
// interpreter to become. Attached are a pipe for its output, one for its
// report, and the files by which it joins its cgroups.
type Parent struct {
	Root     Root
	Hostname string
	Machine  Machine
	// Files maps paths to what is to be written there.
	Files map[string]string
	// User, unless zero, is the user and group to become.
	User    int
	Rlimits map[int]uint64
	Seccomp []byte
	Argv    []string
	Env     []string
}

// ReportFD is where a warm parent describes itself. Its requests come on ChannelFD.
const ReportFD = 4
