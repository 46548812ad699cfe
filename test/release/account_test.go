package release

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
)

const (
	checkout = "../.."
	// ordinaryUser owns the files of an ordinary user's fixture.
	ordinaryUser = 4322
)

// An account has a new home, and nothing of the environment of whoever runs the tests.
type account struct {
	*testing.T
	home string
	env  []string
	// as is nil for the user who runs the tests.
	as *syscall.Credential
}

// newAccount is that of an ordinary user, unless root is asked for.
func newAccount(t *testing.T, root bool) *account {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, for the native backend")
	}
	if root && os.Geteuid() != 0 {
		t.Skip("needs root, for loop disks")
	}
	home, err := os.MkdirTemp("", "spaces-home-") // another user cannot enter t.TempDir
	a := &account{T: t, home: home, env: []string{
		"HOME=" + home, "PATH=" + home + "/.local/bin:/usr/bin:/bin", "DOCKER_HOST=unix://" + home + "/none",
	}}
	a.must(err)
	t.Cleanup(func() { a.must(datadir.RemoveTree(home)) })
	if !root && os.Geteuid() == 0 {
		a.as = &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}
		a.must(os.Chown(home, ordinaryUser, ordinaryUser))
	}
	a.sh("mkdir -p .local/bin .local/share/agent-spaces")
	return a
}

func (a *account) must(errs ...error) {
	a.Helper()
	if err := errors.Join(errs...); err != nil {
		a.Fatal(err)
	}
}

func (a *account) path(name string) string { return filepath.Join(a.home, name) }

func (a *account) command(script string, args ...string) *exec.Cmd {
	//nolint:noctx // a server must shut down, not be killed
	command := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Dir, command.Env, command.SysProcAttr = a.home, a.env, &syscall.SysProcAttr{Credential: a.as}
	return command
}

// sh runs a script as the account's user, and returns its output.
func (a *account) sh(script string, args ...string) string {
	a.Helper()
	return output(a.T, a.command(script, args...))
}

func (a *account) wantOutput(script string, want ...string) {
	a.Helper()
	got := a.sh(script)
	for _, text := range want {
		if !strings.Contains(got, text) {
			a.Errorf("%s: no %q in: %s", script, text, got)
		}
	}
}

// run runs a program as the user who runs the tests, whose build cache it has.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return output(t, exec.CommandContext(t.Context(), program, args...))
}

func output(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// A caller makes requests of an account's server.
type caller struct {
	*account
	url, key string
}

// serve starts a server that ends with the test, and returns its admin.
func (a *account) serve() caller {
	a.Helper()
	server := a.command("exec spaces serve --json --listen 127.0.0.1:0 --log-level warn")
	var log strings.Builder
	server.Stderr = &log
	stdout, err := server.StdoutPipe()
	a.must(err, server.Start())
	a.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGTERM) // Wait tells if it had ended
		if err := server.Wait(); err != nil || a.Failed() {
			a.Errorf("the server ended with %v, and logged:\n%s", err, &log)
		}
	})
	var notice struct{ URL string }
	line, err := bufio.NewReader(stdout).ReadBytes('\n')
	a.must(err, json.Unmarshal(line, &notice))
	return caller{a, notice.URL, a.sh("cat .local/share/agent-spaces/admin.key")}
}

// send makes a GET, or with a body a POST. Headers are pairs of a name and a value.
func (c caller) send(path, body string, headers ...string) (status int, answer string) {
	c.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(c.Context(), method, c.url+path, strings.NewReader(body))
	c.must(err)
	request.Header.Set("Authorization", "Bearer "+c.key)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	return response.StatusCode, string(text)
}

// data returns that of a request which must succeed.
func data[T any](c caller, path, body string, headers ...string) T {
	c.Helper()
	status, answer := c.send(path, body, headers...)
	var envelope struct{ Data T }
	if err := json.Unmarshal([]byte(answer), &envelope); err != nil || status >= http.StatusBadRequest {
		c.Fatalf("%s: %d %s", path, status, answer)
	}
	return envelope.Data
}
