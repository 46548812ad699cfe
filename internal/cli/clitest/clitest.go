// Package clitest runs the built program for a test.
package clitest

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/testkit/buildtest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

// AdminKey is that of every Server.
const AdminKey = "ask_for_tests"

// A Server is a `spaces serve` process. Only Start and Signal may not run at once with other methods.
type Server struct {
	URL, DataDir string
	// Adjust, if set, may change the command of each later start.
	Adjust func(*exec.Cmd)

	t       testing.TB
	env     []string
	flags   []string
	log     string
	process *exec.Cmd
}

// Serve starts a server with no settings but these, on a free port and a new
// data directory. It ends with the test, and shows its log if that has failed.
func Serve(t testing.TB, env []string, flags ...string) *Server {
	t.Helper()
	s := &Server{t: t, DataDir: machinetest.TempDir(t), flags: flags, log: filepath.Join(t.TempDir(), "log")}
	s.env = slices.Concat(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "AGENT_SPACES_")
	}),
		[]string{
			"AGENT_SPACES_API_KEY=" + AdminKey, "XDG_CONFIG_HOME=" + s.DataDir,
			"DOCKER_HOST=unix://" + s.DataDir + "/none",
		}, env)
	t.Cleanup(func() {
		if s.process != nil && s.process.ProcessState == nil {
			s.Signal(syscall.SIGCONT)
			s.Signal(syscall.SIGTERM)
			if code := s.Wait(); code != 0 {
				t.Errorf("the server exited with %d", code)
			}
		}
		if log := s.Log(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", s.URL, log[max(0, len(log)-6000):])
		}
	})
	s.Start()
	return s
}

// Start starts a server that has ended again, at the same address on the same data.
func (s *Server) Start() {
	s.t.Helper()
	line, err := bufio.NewReader(s.Launch()).ReadBytes('\n')
	if err != nil {
		s.t.Fatalf("the server exited with %d", s.Wait())
	}
	var notice struct{ URL string }
	s.must(json.Unmarshal(line, &notice))
	if s.URL == "" {
		s.URL = notice.URL
	}
}

// Launch is Start without the wait until the server listens. It returns the server's stdout.
func (s *Server) Launch() io.Reader {
	s.t.Helper()
	address := "127.0.0.1:0"
	if s.URL != "" {
		_, address, _ = strings.Cut(s.URL, "://")
	}
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	s.must(err)
	defer log.Close()
	args := append([]string{
		"serve", "--json", "--log-level=warn", "--listen", address, "--data-dir", s.DataDir,
	}, s.flags...)
	//nolint:noctx // it must shut down, not be killed, when the test ends
	s.process = exec.Command(buildtest.Spaces(s.t), args...)
	s.process.Dir, s.process.Env, s.process.Stderr = filepath.Dir(s.log), s.env, log
	if s.Adjust != nil {
		s.Adjust(s.process)
	}
	stdout, err := s.process.StdoutPipe()
	s.must(err)
	s.must(s.process.Start())
	return stdout
}

// Signal sends the server one.
func (s *Server) Signal(signal syscall.Signal) {
	s.t.Helper()
	s.must(s.process.Process.Signal(signal))
}

// Pid returns the id of the server's process.
func (s *Server) Pid() int { return s.process.Process.Pid }

// Wait returns the server's exit code.
func (s *Server) Wait() int {
	_ = s.process.Wait() // the code says it all
	return s.process.ProcessState.ExitCode()
}

// Log returns the server's warnings and errors.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.log)
	return string(text)
}

// Client returns an admin's client that tries each call once.
func (s *Server) Client() *client.Client {
	s.t.Helper()
	c, err := client.New(client.Options{BaseURL: s.URL, APIKey: AdminKey, RetryFor: -1})
	s.must(err)
	return c
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
