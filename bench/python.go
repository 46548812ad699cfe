package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

//go:embed describe.py
var describePython string

// A python is the interpreter that a space runs. The peers run that very file,
// since python3 on PATH may be a slow shim that would flatter the ratios.
type python struct {
	Version    string
	Executable string
	Prefixes   []string
	Env        map[string]string

	dir     string
	environ []string
}

func findPython(ctx context.Context, r *rig) (p python, err error) {
	description, err := output(r.command(ctx, "exec", "--", "python3", "-c", describePython))
	if err != nil {
		return p, err
	}
	if err := json.Unmarshal(description, &p); err != nil {
		return p, fmt.Errorf("read the description of a space's Python: %w", err)
	}
	if p.dir, err = os.MkdirTemp(r.dir, "work-"); err != nil {
		return p, err
	}
	p.Executable = hostPath(p.Executable)
	p.Env["HOME"], p.Env["PWD"] = p.dir, p.dir
	for name, value := range p.Env {
		p.environ = append(p.environ, name+"="+value)
	}
	return p, nil
}

// hostPath undoes the move that a space makes of a toolchain lying in one of its own directories.
func hostPath(path string) string { return strings.TrimPrefix(path, "/opt/host") }

// command prepares a program to run outside any space, with the environment of one.
func (p python) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env = p.dir, p.environ
	return command
}

// systemPaths lists what an isolated peer must be able to read to run this Python and its libraries.
func (p python) systemPaths() (paths []string) {
	for _, path := range append([]string{"/usr", "/bin", "/lib", "/lib64", "/etc"}, p.Prefixes...) {
		path = hostPath(path)
		if _, err := os.Stat(path); err == nil && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (p python) has(ctx context.Context, module string) bool {
	return p.command(ctx, p.Executable, "-c", "import "+module).Run() == nil
}
