package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/testkit/buildtest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

// waitTimeout is how long a test waits for what should happen at once.
const waitTimeout = time.Minute

// A user has a working directory and a data directory, and no settings.
type user struct {
	*testing.T
	program, dir, dataDir string
	env                   []string
}

func newUser(t *testing.T) *user {
	t.Helper()
	guest := nativetest.GuestPath(t)
	u := &user{T: t, program: buildtest.Spaces(t), dir: t.TempDir(), dataDir: machinetest.TempDir(t)}
	u.env = append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "AGENT_SPACES_")
	}),
		"AGENT_SPACES_DATA_DIR="+u.dataDir, "AGENT_SPACES_GUEST_PATH="+guest, "XDG_CONFIG_HOME="+t.TempDir(),
		"DOCKER_HOST=unix://"+u.dir+"/none") // never the engine of whoever runs the tests
	t.Cleanup(func() { u.must(datadir.RemoveTree(u.dataDir)) })
	return u
}

func (u *user) must(errs ...error) {
	u.Helper()
	if err := errors.Join(errs...); err != nil {
		u.Fatal(err)
	}
}

// with returns the same user with more variables set.
func (u *user) with(env ...string) *user {
	changed := *u
	changed.env = slices.Concat(u.env, env)
	return &changed
}

func (u *user) write(name, content string) {
	u.Helper()
	path := filepath.Join(u.dir, name)
	u.must(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755))
}

func (u *user) wantFile(name, want string) {
	u.Helper()
	if got, err := os.ReadFile(filepath.Join(u.dir, name)); err != nil || string(got) != want {
		u.Errorf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

func (u *user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*waitTimeout)
	u.Cleanup(cancel)
	command := exec.CommandContext(ctx, u.program, args...)
	command.Dir, command.Env = u.dir, u.env
	return command
}

type result struct {
	*user
	args           []string
	code           int
	stdout, stderr string
}

func (u *user) run(args ...string) result { return u.feed("", args...) }

func (u *user) feed(stdin string, args ...string) result {
	u.Helper()
	var stdout, stderr strings.Builder
	command := u.command(args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		u.Fatal(err)
	}
	return result{u, args, command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// exits checks the code, and that stderr holds each of the given texts.
func (r result) exits(code int, said ...string) result {
	r.Helper()
	if r.code != code ||
		slices.ContainsFunc(said, func(text string) bool { return !strings.Contains(r.stderr, text) }) {
		r.Fatalf("spaces %q: want code %d and %q, got code %d\nstdout: %.500s\nstderr: %s",
			r.args, code, said, r.code, r.stdout, r.stderr)
	}
	return r
}

func (r result) prints(want string) {
	r.Helper()
	if r.stdout != want {
		r.Errorf("spaces %q printed %.500q, want %.500q", r.args, r.stdout, want)
	}
}

func (r result) line() string {
	r.Helper()
	return strings.TrimSpace(r.exits(0).stdout)
}

func decodeLines[T any](r result) (values []T) {
	r.Helper()
	for line := range strings.Lines(r.stdout) {
		var value T
		r.must(json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// A process is a command that the test talks to while it runs.
type process struct {
	*user
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	lines  *bufio.Reader
	stderr strings.Builder
}

func (u *user) start(args ...string) *process {
	u.Helper()
	p := &process{user: u, cmd: u.command(args...)}
	var inErr, outErr error
	p.stdin, inErr = p.cmd.StdinPipe()
	p.stdout, outErr = p.cmd.StdoutPipe()
	p.lines, p.cmd.Stderr = bufio.NewReader(p.stdout), &p.stderr
	u.must(inErr, outErr, p.cmd.Start())
	u.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			p.end(syscall.SIGTERM)
		}
	})
	return p
}

func (p *process) readLine() string {
	p.Helper()
	line, err := p.lines.ReadString('\n')
	if err != nil {
		p.Fatalf("no line on stdout; exit code %d, stderr: %s", p.wait(), &p.stderr)
	}
	return strings.TrimSpace(line)
}

func (p *process) wait() int {
	_ = p.cmd.Wait() // the code says it all
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) end(signal syscall.Signal) int {
	p.must(p.cmd.Process.Signal(signal))
	return p.wait()
}

type server struct {
	*process
	URL, DocsURL, ConsoleURL, AdminKey string
}

// serve starts a server on a free port.
func (u *user) serve(flags ...string) *server {
	u.Helper()
	s := &server{process: u.start(append([]string{"serve", "--json", "--listen", "127.0.0.1:0"}, flags...)...)}
	u.must(json.Unmarshal([]byte(s.readLine()), s))
	return s
}

func (s *server) client() *client.Client {
	s.Helper()
	key, err := os.ReadFile(filepath.Join(s.dataDir, "admin.key"))
	s.must(err)
	c, err := client.New(client.Options{BaseURL: s.URL, APIKey: string(key)})
	s.must(err)
	return c
}

func (u *user) eventually(what string, holds func() bool) {
	u.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.Fatalf("gave up waiting until %s", what)
		}
	}
}

// owners lists the processes, live or dead, that have a claim in the data directory.
func (u *user) owners() (ids []string) {
	entries, _ := os.ReadDir(filepath.Join(u.dataDir, "owners"))
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

func (u *user) wantNoOwners() {
	u.Helper()
	if left := u.owners(); len(left) > 0 {
		u.Errorf("owners %q did not clean up", left)
	}
}

// eachPlace runs a test against local spaces, and again against a server's.
func eachPlace(t *testing.T, test func(u *user, place string)) {
	t.Run("local", func(t *testing.T) {
		u := newUser(t)
		test(u, "--remote=false")
		u.wantNoOwners()
	})
	t.Run("remote", func(t *testing.T) {
		u := newUser(t)
		u.serve()
		test(u, "--remote")
		u.run("ls", "-q").exits(0).prints("")
	})
}

func shell(command string) protocol.Message {
	return protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: command}}}
}
