//go:build linux

package hostimage

import (
	"path/filepath"
	"slices"
	"strings"
)

// commandsDir holds the commands that the machine's Python lacks.
const commandsDir = movedDir + "/bin"

// addPythonCommands adds python, which Debian lacks, and pip, which the virtual environments of uv lack. They go
// just ahead of python3 on the search path, or those of another Python would be found.
func (i *Image) addPythonCommands() {
	python := i.Toolchains["python3"]
	if python == "" {
		return
	}
	dir := filepath.Dir(python)
	has := func(name string) bool { return executable(filepath.Join(SourceOf(dir), name)) }
	inVenv := venvBase(filepath.Dir(SourceOf(dir))) != ""
	if !has("python") {
		i.Skeleton.Link(commandsDir+"/python", python)
	}
	if inVenv && !has("pip") {
		// The environment sees the packages of its base, and pip is among those.
		script := "#!/bin/sh\nexec '" + strings.ReplaceAll(python, "'", `'\''`) + "' -m pip \"$@\"\n"
		i.Skeleton.File(commandsDir+"/pip", script)
		i.Skeleton.Link(commandsDir+"/pip3", "pip")
	}
	if _, added := i.Skeleton[commandsDir]; added {
		i.Path = slices.Insert(i.Path, slices.Index(i.Path, dir), commandsDir)
	}
}

// HostPath returns the host's path of what a space sees at a place.
func (i *Image) HostPath(place string) string {
	if place == commandsDir+"/python" {
		place = i.Toolchains["python3"]
	}
	return SourceOf(place)
}

// withUserSite changes a virtual environment's settings so that it sees the
// home's packages. The environment is read-only, and pip then installs there.
func withUserSite(config string) string {
	const key = "include-system-site-packages"
	lines := slices.DeleteFunc(strings.Split(config, "\n"),
		func(line string) bool { return strings.HasPrefix(line, key) })
	return strings.Join(append(lines, key+" = true\n"), "\n")
}

// venvBase returns the bin directory of the Python that a virtual environment was made from, or "".
func venvBase(prefix string) string {
	for line := range strings.Lines(readText(filepath.Join(prefix, "pyvenv.cfg"))) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "home" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
