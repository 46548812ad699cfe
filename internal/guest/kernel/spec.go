//go:build linux

package kernel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

const maxSpecBytes = 64 << 10

// A spec is a kernelspec: the kernel.json in dir. That of a runner that comes with the guest has no dir.
type spec struct {
	dir string
	// runtime is the program of the runner for JavaScript and TypeScript.
	runtime       string
	Argv          []string
	Env           map[string]string
	Language      string
	InterruptMode string `json:"interrupt_mode"`
}

func (s spec) name() string   { return path.Base(s.dir) }
func (s spec) isRunner() bool { return s.dir == "" }
func (s spec) isPython() bool { return s.isRunner() && s.runtime == "" }

// isWritable reports whether file operations reach the spec.
func (s spec) isWritable() bool {
	file, err := filepath.EvalSymlinks(s.dir + "/kernel.json")
	// A link that they made to a spec of the image's could give that any name.
	return err != nil || isWithinReach(file) || isWithinReach(s.dir)
}

// isWithinReach reports whether a path, or a directory on the way to it, may be written.
func isWithinReach(name string) bool {
	return slices.Contains(wire.WritableDirs, name) ||
		unix.Faccessat(unix.AT_FDCWD, name, unix.W_OK, unix.AT_EACCESS) == nil ||
		name != "/" && isWithinReach(path.Dir(name))
}

// findSpec prefers a kernelspec's name to its language, and both to the runner for JavaScript and TypeScript.
func findSpec(cell wire.Cell, getenv func(string) string) (spec, error) {
	language := cell.Language
	if language == wire.Python {
		return spec{Language: wire.Python}, nil
	}
	specs := installed(getenv)
	for _, matches := range []func(spec) bool{
		func(s spec) bool { return s.name() == language },
		func(s spec) bool { return strings.EqualFold(s.Language, language) },
	} {
		if i := slices.IndexFunc(specs, matches); i >= 0 && cell.ImageOnly && specs[i].isWritable() {
			return spec{}, fmt.Errorf("the kernelspec in %s could start any command, so a policy that "+
				"does not let python3 run freely refuses it; install the kernel in the image", specs[i].dir)
		} else if i >= 0 {
			return specs[i], nil
		}
	}
	if len(cell.Runtimes) > 0 {
		return findRuntime(cell, getenv("PATH"))
	}
	known := []string{wire.Python, wire.JavaScript, wire.TypeScript, wire.Bash}
	for _, s := range specs {
		if name := s.name() + " (" + s.Language + ")"; s.name() != "python3" && !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	return spec{}, fmt.Errorf(
		"the space has no kernel for the language %q; use one of %s, or install a Jupyter kernel for it",
		language, strings.Join(known, ", "))
}

// installed lists the kernelspecs in the order in which Jupyter looks. The
// prefixes of PATH stand in for that of Jupyter's own Python.
func installed(getenv func(string) string) (specs []spec) {
	roots := strings.Split(getenv("JUPYTER_PATH"), ":")
	roots = append(roots,
		cmp.Or(getenv("JUPYTER_DATA_DIR"), cmp.Or(getenv("XDG_DATA_HOME"), getenv("HOME")+"/.local/share")+"/jupyter"))
	for bin := range strings.SplitSeq(getenv("PATH")+":/usr/local/bin:/usr/bin", ":") {
		roots = append(roots, path.Join(bin, "../share/jupyter"))
	}
	for i, root := range roots {
		if !path.IsAbs(root) || slices.Contains(roots[:i], root) {
			continue
		}
		entries, _ := os.ReadDir(root + "/kernels") // most do not exist
		for _, entry := range entries {
			if s, ok := readSpec(path.Join(root, "kernels", entry.Name())); ok {
				specs = append(specs, s)
			}
		}
	}
	return specs
}

func readSpec(dir string) (s spec, ok bool) {
	file, err := os.OpenFile(dir+"/kernel.json", os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return s, false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return s, false
	}
	err = json.NewDecoder(io.LimitReader(file, maxSpecBytes)).Decode(&s)
	s.dir, s.Language = dir, s.Language[:min(len(s.Language), 64)]
	return s, err == nil && len(s.Argv) > 0
}
