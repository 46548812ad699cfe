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

	"github.com/agent-spaces/spaces/client"
)

// A rig is what the benchmarks share: the program, with default settings and a
// throwaway data directory.
type rig struct {
	options
	out    io.Writer
	dir    string
	python python
	// dockerHost is the engine that may be used, or "".
	dockerHost string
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

func (r *rig) close() error { return os.RemoveAll(r.dir) }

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

// withServer runs a server for as long as use takes.
func (r *rig) withServer(ctx context.Context, use func(*client.Client) error, flags ...string) error {
	return r.withServerIn(ctx, flags, func(spaces *client.Client, _ string) error { return use(spaces) })
}

// withServerIn also tells use the server's data directory.
func (r *rig) withServerIn(ctx context.Context, flags []string, use func(spaces *client.Client, dataDir string) error) error {
	// The log goes to a file, so that this process spends no time reading it.
	log, err := os.CreateTemp(r.dir, "serve-*.log")
	if err != nil {
		return err
	}
	defer log.Close()
	dataDir, err := os.MkdirTemp(r.dir, "server-")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := r.command(ctx, append([]string{"serve", "--listen", "127.0.0.1:0", "--data-dir", dataDir}, flags...)...)
	server.Stderr = log
	if err := server.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = server.Wait() // ProcessState tells how it ended
		close(exited)
	}()

	spaces, err := awaitServer(dataDir, exited)
	if err == nil {
		err = use(spaces, dataDir)
	}
	stop()
	if <-exited; !server.ProcessState.Success() {
		text, _ := os.ReadFile(log.Name())
		err = errors.Join(err, fmt.Errorf("the server ended with %s:\n%s", server.ProcessState, text[max(0, len(text)-2000):]))
	}
	return err
}

// awaitServer waits until the server has saved its address and key.
func awaitServer(dataDir string, exited <-chan struct{}) (*client.Client, error) {
	for deadline := time.After(time.Minute); ; {
		spaces, err := client.New(client.Options{DataDir: dataDir})
		if !errors.Is(err, client.ErrNoAPIKey) {
			return spaces, err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-exited:
			return nil, errors.New("the server did not start")
		case <-deadline:
			return nil, errors.New("the server did not start within a minute")
		}
	}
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
