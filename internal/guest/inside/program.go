//go:build linux

package inside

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

	"github.com/agent-spaces/spaces/internal/guest/procs"
	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// longestArgument is the kernel's MAX_ARG_STRLEN, less the final NUL.
const longestArgument = 128<<10 - 1

// An unrunnableError is a program that a shell would report and give a code.
type unrunnableError struct {
	name, problem string
	code          int
}

func (e *unrunnableError) Error() string { return e.name + ": " + e.problem }

// start starts a command, and returns the guest's ends of its pipes.
func (g *guest) start(command wire.Command) (*procs.Process, pipes, error) {
	program, err := g.program(command)
	if err != nil {
		return nil, pipes{}, err
	}
	ours, theirs, err := openPipes(command.HasStdin)
	defer func() {
		for _, fd := range theirs {
			_ = unix.Close(int(fd))
		}
	}()
	if err != nil {
		ours.close()
		return nil, pipes{}, explainStart(program.Argv[0], err)
	}
	program.Files = theirs
	process, err := g.launch(program, command.Script)
	if err != nil {
		ours.close()
		return nil, pipes{}, err
	}
	return process, ours, nil
}

// launch starts a program whose standard streams are open.
func (g *guest) launch(program procs.Program, script string) (*procs.Process, error) {
	if len(script) > longestArgument {
		file, err := memoryFile(script)
		if err != nil {
			return nil, explainStart(program.Argv[0], err)
		}
		defer unix.Close(file)
		program.Argv[2] = fmt.Sprintf(". /proc/self/fd/%d", len(program.Files))
		program.Files = append(program.Files, uintptr(file))
	}
	process, err := g.spawner.Start(program.WithRlimits(g.workload.Rlimits))
	if err != nil {
		return nil, explainStart(program.Argv[0], err)
	}
	return process, nil
}

func (g *guest) program(command wire.Command) (procs.Program, error) {
	program := procs.Program{Argv: command.Argv, Dir: cmp.Or(command.Dir, wire.Workspace)}
	if err := checkDir(program.Dir); err != nil {
		return program, err
	}
	env := map[string]string{"PWD": program.Dir}
	maps.Copy(env, g.workload.Env)
	maps.Copy(env, command.Env)
	g.modules.Prepare(env, g.network.Call)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		program.Env = append(program.Env, name+"="+env[name])
	}

	var err error
	if command.Script == "" && len(command.Argv) > 0 {
		program.Path, err = findProgram(command.Argv[0], env["PATH"], program.Dir)
		return program, err
	}
	// The shell does not depend on a PATH that the caller or the workload can change.
	for _, shell := range []string{"bash", "sh"} {
		if program.Path, err = findProgram(shell, "/usr/bin:/bin:/usr/local/bin", "/"); err == nil {
			program.Argv = []string{shell, "-c", command.Script}
			return program, nil
		}
	}
	return program, errors.New("the image has neither bash nor sh, so it cannot run shell commands")
}

func checkDir(dir string) error {
	name := strings.TrimPrefix(dir, wire.Workspace+"/")
	// Looking up "." inside it needs the same rights as entering it.
	switch _, err := os.Stat(dir + "/."); {
	case errors.Is(err, fs.ErrNotExist):
		return &wire.Error{Reason: wire.NotFound, Message: fmt.Sprintf("the working directory %q does not exist; make it first", name)}
	case err != nil:
		return fmt.Errorf("cannot enter the working directory %q: %w", name, errors.Unwrap(err))
	}
	return nil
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
func memoryFile(content string) (int, error) {
	fd, err := unix.MemfdCreate("command", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	for rest := []byte(content); len(rest) > 0; {
		n, err := unix.Write(fd, rest)
		if err != nil {
			return -1, errors.Join(err, unix.Close(fd))
		}
		rest = rest[n:]
	}
	return fd, nil
}

func explainStart(name string, err error) error {
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EMFILE):
		return &wire.Error{Reason: wire.Exhausted, Message: "the space is at its process limit; wait for its commands to end, or raise limits.processes"}
	case errors.Is(err, unix.ENOMEM):
		return &wire.Error{Reason: wire.Exhausted, Message: "the space has no memory left to start a command; raise limits.memoryMb"}
	case errors.Is(err, unix.E2BIG):
		return errors.New("the arguments and environment are too large for Linux (128 KiB each); pass large data in a file or on stdin")
	case errors.Is(err, unix.ENOENT):
		return &unrunnableError{name, "its interpreter was not found", codeNotFound}
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.ENOEXEC), errors.Is(err, unix.ETXTBSY):
		return &unrunnableError{name, err.Error(), codeCannotRun}
	}
	return fmt.Errorf("start %s: %w", name, err)
}
