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

// wellKnown programs are trusted by their names. One that is compiled comes in even with no installation around
// it, as uv does from ~/.local/bin. Any other such program may be the user's own.
var wellKnown = []string{"python3", "node", "bun", "deno", "uv", "uvx", "cargo", "go", "java", "ruby", "code-server"}

// A search brings in the toolchains of a PATH by one rule: a program comes in with the installation that it lies
// in, and stays out if it lies in none.
type search struct {
	*Image
	// private are the directories that no installation holds, with their links resolved.
	private []string
	// installed says of each prefix that was looked at whether it came in.
	installed map[string]bool
	// visited holds the directories of programs that were looked at.
	visited map[string]bool
}

// addToolchains also builds a search path that finds the same programs as the user's. It returns the paths at
// which the prefixes that it met may keep credentials.
func (i *Image) addToolchains(ctx context.Context, private []string) (secret []string) {
	s := search{Image: i, private: private, installed: map[string]bool{}, visited: map[string]bool{}}
	for _, dir := range slices.Concat(filepath.SplitList(os.Getenv("PATH")), systemPath) {
		if !filepath.IsAbs(dir) {
			continue
		}
		for _, name := range wellKnown {
			if i.Toolchains[name] == "" {
				if program := behindShim(ctx, filepath.Join(dir, name)); program != "" {
					s.addDir(filepath.Dir(program))
				}
			}
		}
		s.addDir(filepath.Clean(dir))
	}
	i.addPythonCommands()
	for prefix := range s.installed {
		secret = append(secret, matches(prefix, credentials...)...)
	}
	return secret
}

// addDir brings in what it may of a directory's programs, and puts the directory on the search path if it has any.
func (s search) addDir(dir string) {
	if s.visited[dir] || filepath.Base(dir) == "shims" {
		return
	}
	s.visited[dir] = true
	resolved, _ := filepath.EvalSymlinks(dir)
	whole := filepath.Base(resolved) == "bin" && s.addInstallation(filepath.Dir(resolved))
	system := slices.ContainsFunc(systemDirs, func(system string) bool { return within(dir, system) })
	if whole || system {
		s.exposeLinks(dir)
		s.addToPath(sandboxPath(dir))
	}
	listed := len(s.Toolchains)
	for _, name := range wellKnown {
		if program := filepath.Join(dir, name); s.Toolchains[name] == "" && !isShim(program) && s.addProgram(program) {
			s.Toolchains[name] = sandboxPath(program)
		}
	}
	// Large directories are slow to search. An installation's links lead to its own files, as a distribution's do.
	switch {
	case whole:
		if name := filepath.Base(filepath.Dir(resolved)); len(s.Toolchains) == listed && s.Toolchains[name] == "" {
			s.Toolchains[name] = sandboxPath(dir)
		}
	case !system || within(dir, "/usr/local"):
		for _, name := range names(dir) {
			binds, program := len(s.Binds), filepath.Join(dir, name)
			if !slices.Contains(wellKnown, name) && s.addProgram(program) && len(s.Binds) > binds {
				s.Toolchains[name] = sandboxPath(program)
			}
		}
	}
}

func (i *Image) addToPath(dir string) {
	if !slices.Contains(i.Path, dir) {
		i.Path = append(i.Path, dir)
	}
}

// addProgram brings in each installation on the way to a program's file, such as a virtual environment and then
// its base. It reports whether a space can then run the program.
func (s search) addProgram(program string) bool {
	if !executable(program) {
		return false
	}
	_, aliases := follow(program)
	name, file := filepath.Base(program), aliases[len(aliases)-1]
	for _, alias := range aliases {
		if dir := filepath.Dir(alias); filepath.Base(dir) == "bin" {
			s.addInstallation(filepath.Dir(dir))
		}
	}
	if slices.Contains(wellKnown, name) && hasMagic(file, elfMagic) {
		// Of a prefix that holds other things too, it brings only its own.
		for _, alias := range aliases {
			prefix := filepath.Dir(filepath.Dir(alias))
			venv := matches(prefix, "pyvenv.cfg")
			if !s.shows(alias) && filepath.Base(filepath.Dir(alias)) == "bin" && (alias == file || venv != nil) {
				s.expose(slices.Concat(venv, ownLibraries(prefix, name))...)
			}
		}
		s.expose(file)
	}
	if !s.shows(file) {
		return false
	}
	s.exposeLinks(program)
	s.addToPath(sandboxPath(filepath.Dir(program)))
	return true
}

// addInstallation reports whether a prefix came in as one.
func (s search) addInstallation(prefix string) bool {
	if installed, known := s.installed[prefix]; known || s.shows(prefix) {
		s.installed[prefix] = installed
		return installed
	}
	parts, ok := installationParts(prefix, s.private)
	s.installed[prefix] = ok
	s.expose(matches(prefix, parts...)...)
	// A virtual environment's scripts run its base, to which one made with --copies has no link.
	if home := venvBase(prefix); filepath.IsAbs(home) {
		s.exposeLinks(filepath.Join(prefix, "bin/python"))
		if base, err := filepath.EvalSymlinks(home); err == nil {
			s.addInstallation(filepath.Dir(base))
		}
	}
	return ok
}

// follow resolves a path. It returns every link on the way, and each name that the file has: those of the links
// that lead to it, and last its own.
func follow(path string) (links, aliases []string) {
	const mostLinks = 40
	resolved := "/"
	for rest := strings.Split(path, "/"); len(rest) > 0 && len(links) < mostLinks; {
		next := filepath.Join(resolved, rest[0])
		if rest = rest[1:]; len(rest) == 0 {
			aliases = append(aliases, next)
		}
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		links = append(links, next)
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return links, aliases
}

func (i *Image) exposeLinks(path string) {
	links, _ := follow(path)
	i.expose(links...)
}

// expose shows each file, directory or link, unless a bind does already.
func (i *Image) expose(paths ...string) {
	for _, path := range paths {
		info, err := os.Lstat(path)
		switch {
		case err != nil || i.shows(path):
		case info.Mode()&os.ModeSymlink != 0:
			i.exposeLink(path)
		case filepath.Base(path) == "pyvenv.cfg":
			i.Skeleton.File(sandboxPath(path), withUserSite(readText(path)))
		case info.Mode().IsRegular() && info.Mode()&0o111 == 0 && info.Size() <= maxSettings:
			// A copy is cheaper than a mount, which adds to the start of every sandbox.
			if info.Mode()&0o004 != 0 {
				i.Skeleton.File(sandboxPath(path), withoutLogins(readText(path)))
			}
		default:
			i.Binds = slices.DeleteFunc(i.Binds, func(inner Bind) bool { return within(inner.Source, path) })
			i.bind(path, sandboxPath(path))
		}
	}
}

// maxSettings is the size up to which a file of an installation is taken for text.
const maxSettings = 16 << 10

func (i *Image) exposeLink(path string) {
	target, err := os.Readlink(path)
	if err != nil {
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

// withoutLogins drops the lines that may have a URL with a password, as GOPROXY in go.env can.
func withoutLogins(settings string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(settings, "\n"), func(line string) bool {
		_, url, _ := strings.Cut(line, "://")
		return strings.Contains(url, "@")
	}), "\n") + "\n"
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
