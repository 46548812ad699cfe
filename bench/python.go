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
	// bubblewrap is the start of a command line, or nil where it is not installed.
	bubblewrap []string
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
	if bwrap, err := exec.LookPath("bwrap"); err == nil {
		p.bubblewrap = []string{bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"}
		for _, path := range append([]string{"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache"}, p.Prefixes...) {
			if path = hostPath(path); !slices.Contains(p.bubblewrap, path) {
				p.bubblewrap = append(p.bubblewrap, "--ro-bind-try", path, path)
			}
		}
		p.bubblewrap = append(p.bubblewrap, "--bind", p.dir, p.dir, "--")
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

// A launcher runs Python with the given arguments, and returns its stdout.
type launcher func(ctx context.Context, args ...string) ([]byte, error)

// peers returns a contender for each way to do work without a space, bare first.
func (p python) peers(work func(context.Context, launcher) error) []contender {
	peer := func(name string, wrapper []string) contender {
		launch := func(ctx context.Context, args ...string) ([]byte, error) {
			argv := slices.Concat(wrapper, []string{p.Executable}, args)
			return output(p.command(ctx, argv[0], argv[1:]...))
		}
		return contender{name: name, work: func(ctx context.Context) error { return work(ctx, launch) }}
	}
	peers := []contender{peer("bare", nil)}
	if p.bubblewrap != nil {
		peers = append(peers, peer("bubblewrap", p.bubblewrap))
	}
	return peers
}
