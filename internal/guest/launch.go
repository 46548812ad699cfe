//go:build linux

package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/files"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// maxArgLen is the kernel's MAX_ARG_STRLEN, less the final NUL.
const maxArgLen = 128<<10 - 1

// An unrunnableError is a program that cannot be executed. As in a shell, that is a line on stderr and an exit
// code of 126 or 127, not a failure of the call.
type unrunnableError struct {
	name, problem string
	code          int
}

func (e *unrunnableError) Error() string { return e.name + ": " + e.problem }

// launcher returns the function that starts a command, a background process or a kernel. cell, unless nil, is
// the first cell of a Python kernel, whose imports choose the warm parent.
func (g *guest) launcher(
	user *account.Account, command wire.Command, terminal bool, cell *string,
) func(streams []*os.File) (*proc.Process, error) {
	return func(streams []*os.File) (process *proc.Process, err error) {
		program := proc.Program{
			Argv: command.Argv, Dir: cmp.Or(command.Dir, wire.Workspace), Files: streams, Terminal: terminal,
			User: user.Credential(),
		}
		env := g.environment(user, command.Env, program.Dir)
		env["PWD"] = cmp.Or(env["PWD"], program.Dir)
		if user != nil { // or each launch would hold a thread while it waits for the spawner
			g.launching.Lock()
			defer g.launching.Unlock()
		}
		err = user.Do(func() error { // who may not see every directory
			process, err = g.launch(program, command.Script, env, cell)
			return err
		})
		return process, err
	}
}

// environment lays a command's variables over the image's and the user's. dir is where it starts.
func (g *guest) environment(user *account.Account, own map[string]string, dir string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, g.workload.Env)
	user.SetEnv(env)
	maps.Copy(env, own)
	g.modules.Prepare(env, g.network.Call)
	g.trust.Prepare(env, user, dir)
	return env
}

func (g *guest) launch(
	program proc.Program, script string, env map[string]string, cell *string,
) (*proc.Process, error) {
	dir, err := openDir(program.Dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	program.OpenDir = dir
	if script != "" || len(program.Argv) == 0 {
		return g.startScript(program, script, env)
	}
	if program.Path, err = findProgram(program.Argv[0], env["PATH"], program.Dir); err != nil {
		return nil, err
	}
	program.Env = wire.Environ(env)
	return g.start(program, cell)
}

func (g *guest) startScript(shell proc.Program, script string, env map[string]string) (_ *proc.Process, err error) {
	if shell.Path, err = findShell(); err != nil {
		return nil, err
	}
	shell.Argv = []string{path.Base(shell.Path), "-c", script}
	if direct, ok := withoutShell(shell, script, env); ok {
		if process, err := g.start(direct, nil); err == nil {
			return process, nil
		}
	}
	if len(script) > maxArgLen {
		file, err := memoryFile(script)
		if err != nil {
			return nil, startError(shell.Argv[0], err)
		}
		defer file.Close()
		shell.Argv[2] = fmt.Sprintf(". /proc/self/fd/%d", len(shell.Files))
		shell.Files = append(slices.Clip(shell.Files), file)
	}
	shell.Env = wire.Environ(env)
	return g.start(shell, nil)
}

// findShell does not depend on a PATH that the caller or the workload can change.
func findShell() (string, error) {
	for _, name := range []string{"bash", "sh"} {
		if shell, err := findProgram(name, "/usr/bin:/bin:/usr/local/bin", "/"); err == nil {
			return shell, nil
		}
	}
	return "", errors.New("the image has neither bash nor sh, so it cannot run shell commands")
}

// startWarm returns nil if a program has not started.
func (g *guest) startWarm(program proc.Program, cell *string) *proc.Process {
	// A warm child joins the cgroup whatever its limit, where a cold one would be refused.
	if g.warm == nil || !wire.IsPython(program.Path) || g.cgroup.NearProcessLimit() {
		return nil
	}
	return g.warm.Start(program, cell)
}

// start starts a program warm if it can.
func (g *guest) start(program proc.Program, cell *string) (*proc.Process, error) {
	if process := g.startWarm(program, cell); process != nil {
		return process, nil
	}
	process, err := g.spawner.Start(program.WithRlimits(g.workload.Rlimits))
	if err != nil {
		return nil, startError(program.Argv[0], err)
	}
	return process, nil
}

// openDir opens a working directory as a file call would. A new process changes directory while it still has
// the guest's descriptors, so a path that the kernel resolved could lead through a link to /proc/self/fd/N.
func openDir(dir string) (*os.File, error) {
	name := strings.TrimPrefix(dir, wire.Workspace+"/")
	opened, err := files.OpenDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, &wire.Error{
			Reason: wire.NotFound, Message: fmt.Sprintf("the working directory %q does not exist; make it first", name),
		}
	case errors.Is(err, files.ErrProcfs):
		return nil, fmt.Errorf("the working directory %q leads into /proc; use cd in the command", name)
	case err != nil:
		return nil, fmt.Errorf("cannot enter the working directory %q: %w; name one that the user may enter", name, err)
	}
	return opened, nil
}

func checkDir(dir string) error {
	opened, err := openDir(dir)
	if err != nil {
		return err
	}
	return opened.Close()
}

func findProgram(name, searchPath, dir string) (string, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for entry := range strings.SplitSeq(searchPath, ":") {
			candidates = append(candidates, path.Join(entry, name))
		}
	}
	failure := &unrunnableError{name, "command not found", codeNotFound}
	for _, candidate := range candidates {
		if !path.IsAbs(candidate) {
			candidate = dir + "/" + candidate
		}
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() {
			if info.Mode()&0o111 != 0 {
				return candidate, nil
			}
			failure = &unrunnableError{name, "permission denied", codeCannotRun}
		}
	}
	return "", failure
}

// memoryFile holds a script that is too long to be an argument.
func memoryFile(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("command", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "command")
	if _, err := file.WriteString(content); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func startError(name string, err error) error {
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EMFILE):
		return &wire.Error{
			Reason:  wire.Exhausted,
			Message: "the space is at its process limit; wait for its commands to end, or raise limits.processes",
		}
	case errors.Is(err, unix.ENOMEM):
		return &wire.Error{
			Reason: wire.Exhausted, Message: "the space has no memory left to start a command; raise limits.memoryMb",
		}
	case errors.Is(err, unix.E2BIG):
		return errors.New(
			"the arguments and environment are too large for Linux (128 KiB each); " +
				"pass large data in a file or on stdin")
	case errors.Is(err, unix.ENOENT):
		return &unrunnableError{name, "its interpreter was not found", codeNotFound}
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.ENOEXEC), errors.Is(err, unix.ETXTBSY):
		return &unrunnableError{name, err.Error(), codeCannotRun}
	}
	return fmt.Errorf("start %s: %w", name, err)
}
