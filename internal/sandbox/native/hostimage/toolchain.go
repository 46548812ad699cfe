//go:build linux

package hostimage

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A toolchain is a program that works in a space wherever the user installed it.
type toolchain struct {
	program string
	// markers are patterns, one of which matches under an installation's prefix.
	markers []string
	// locate makes the program print its own path, to see through a shim. It is nil if the program cannot.
	locate []string
	// parts is what a space sees of an installation.
	parts []string
}

var toolchains = []toolchain{
	{
		"python3", []string{"pyvenv.cfg", "lib*/python3*/os.py"},
		[]string{"-I", "-c", "import sys; print(sys.executable)"}, prefixParts,
	},
	{"node", []string{"lib/node_modules/npm", "include/node"}, []string{"-p", "process.execPath"}, prefixParts},
	{"bun", nil, []string{"-p", "process.execPath"}, prefixParts},
	// As conda installs it, or as its own archive unpacks.
	{"code-server", []string{"share/code-server/out", "lib/vscode"}, nil, []string{
		"bin", "lib", "share/code-server", "node_modules", "out", "package.json", "src/browser",
	}},
}

// prefixParts is what a space sees of a language's installation. Its etc and its dot
// files stay out, since they hold credentials for registries.
var prefixParts = []string{"bin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"}

// sharedPrefixParts is what it sees of a prefix that holds the user's other things too.
var sharedPrefixParts = []string{"lib/python3*", "lib/libpython3*", "lib/node_modules", "bin/npm", "bin/npx"}

// addToolchains shows each toolchain, and builds a search path that finds the
// same programs as the user's.
func (i *Image) addToolchains(ctx context.Context) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		for _, tool := range toolchains {
			if i.Toolchains[tool.program] != "" {
				continue
			}
			if program := tool.findIn(ctx, dir); program != "" {
				i.addProgram(tool, program)
				i.Toolchains[tool.program] = sandboxPath(program)
				i.addToPath(filepath.Dir(sandboxPath(program)))
			}
		}
		if slices.ContainsFunc(systemDirs, func(system string) bool { return within(dir, system) }) &&
			filepath.Base(dir) != "shims" {
			i.addToPath(dir)
		}
	}
	for _, dir := range systemPath {
		i.addToPath(dir)
	}
}

func (i *Image) addToPath(dir string) {
	if !slices.Contains(i.Path, dir) {
		i.Path = append(i.Path, dir)
	}
}

// addProgram shows a program, every link on the way to its file, and each
// installation that those lie in: a virtual environment's and then its base's.
func (i *Image) addProgram(tool toolchain, program string) {
	const mostLinks = 40
	resolved, links := "/", 0
	for rest := strings.Split(program, "/"); len(rest) > 0 && links < mostLinks; {
		path := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		if len(rest) == 0 {
			i.addInstallation(tool, filepath.Dir(resolved))
		}
		target, err := os.Readlink(path)
		if err != nil {
			resolved = path
			continue
		}
		i.expose(path)
		links++
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	i.expose(resolved)
	if tool.program == "bun" {
		i.expose(filepath.Join(filepath.Dir(program), "bunx"))
	}
	// An environment made with --copies has no link to its base.
	if base := venvBase(program); base != "" && !i.shows(base) {
		if base, err := filepath.EvalSymlinks(base); err == nil {
			i.addInstallation(tool, filepath.Dir(base))
		}
	}
}

func (i *Image) addInstallation(tool toolchain, prefix string) {
	// The usual prefix is /usr, which is shown already, and whose large directories are slow to search.
	if i.shows(prefix) || len(matches(prefix, tool.markers)) == 0 {
		return
	}
	parts := tool.parts
	home, _ := os.UserHomeDir()
	if prefix == "/" || filepath.Base(prefix) == ".local" || sameFile(prefix, home) {
		parts = sharedPrefixParts
	}
	for _, part := range matches(prefix, parts) {
		if filepath.Base(part) == "pyvenv.cfg" && !i.shows(part) {
			i.Skeleton.File(sandboxPath(part), withUserSite(readText(part)))
		} else {
			i.expose(part)
		}
	}
}

// withUserSite changes a virtual environment's settings so that it sees the
// home's packages. The environment is read-only, and pip then installs there.
func withUserSite(config string) string {
	const key = "include-system-site-packages"
	lines := slices.DeleteFunc(strings.Split(config, "\n"),
		func(line string) bool { return strings.HasPrefix(line, key) })
	return strings.Join(append(lines, key+" = true\n"), "\n")
}

// expose shows a toolchain's file, directory or link, unless a bind does already.
func (i *Image) expose(path string) {
	if i.shows(path) {
		return
	}
	target, err := os.Readlink(path)
	if err != nil {
		i.bind(path, sandboxPath(path))
		return
	}
	if filepath.IsAbs(target) || sandboxPath(path) != path {
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		target = sandboxPath(target)
	}
	i.Skeleton.Link(sandboxPath(path), target)
}

const movedDir = "/opt/host"

// sandboxPath returns where a space sees a host path: at the same place, unless
// that is one of the space's own directories.
func sandboxPath(path string) string {
	for _, own := range []string{wire.Workspace, wire.Home, wire.Tmp, "/var/tmp", "/dev"} {
		if within(path, own) {
			return movedDir + path
		}
	}
	return path
}

// SourceOf undoes sandboxPath.
func SourceOf(place string) string { return strings.TrimPrefix(place, movedDir) }

// matches expands patterns below dir, whose own name is no pattern.
func matches(dir string, patterns []string) (paths []string) {
	escaped := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(dir)
	for _, pattern := range patterns {
		found, _ := filepath.Glob(filepath.Join(escaped, pattern)) // the patterns are ours, and valid
		paths = append(paths, found...)
	}
	return paths
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// venvBase returns the bin directory of the Python that a virtual environment was made from.
func venvBase(program string) string {
	config, _ := os.ReadFile(filepath.Join(filepath.Dir(program), "..", "pyvenv.cfg"))
	for line := range strings.Lines(string(config)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "home" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
