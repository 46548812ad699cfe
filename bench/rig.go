package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A rig is what the benchmarks share: the program, with default settings and a
// throwaway data directory.
type rig struct {
	options
	out    io.Writer
	dir    string
	python python
	peers  []peer
	// bubblewrap and sandlock are nil where they are not among the peers.
	bubblewrap launcher
	sandlock   sandlock
	// dockerHost is the engine that may be used, and dockerImage what was imported into it. Each may be "".
	dockerHost, dockerImage string
	// env holds further variables for the program.
	env []string
}

func newRig(o options, out io.Writer) (r *rig, err error) {
	// These would change the program's settings, and point the client at another server.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AGENT_SPACES_") {
			if err := os.Unsetenv(name); err != nil {
				return nil, err
			}
		}
	}
	r = &rig{options: o, out: out, dockerHost: os.Getenv("SPACES_TEST_DOCKER_HOST")}
	if r.spaces, err = filepath.Abs(o.spaces); err != nil {
		return nil, err
	}
	r.dir, err = os.MkdirTemp("", "spaces-bench-")
	return r, err
}

func (r *rig) close() (err error) {
	if r.dockerImage != "" {
		_, err = r.docker(context.Background(), "rmi", r.dockerImage)
	}
	return errors.Join(err, r.sandlock.close(), os.RemoveAll(r.dir))
}

func (r *rig) printf(format string, args ...any) { fmt.Fprintf(r.out, format+"\n", args...) }

func (r *rig) dataDir() string { return filepath.Join(r.dir, "data") }

// command prepares a use of the program, out of reach of the user's config and .env files.
func (r *rig) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, r.spaces, args...)
	command.Dir = r.dir
	command.Env = append(os.Environ(), "AGENT_SPACES_DATA_DIR="+r.dataDir(), "XDG_CONFIG_HOME="+r.dir,
		"AGENT_SPACES_BACKEND=native", "DOCKER_HOST="+r.dockerHost)
	command.Env = append(command.Env, r.env...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = time.Minute
	return command
}

// output returns a command's stdout, and puts its stderr in the error.
func output(command *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	return stdout, err
}
