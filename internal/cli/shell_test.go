package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/protocol"
)

// A window is a terminal in which a command runs.
type window struct {
	*user
	cmd           *exec.Cmd
	keyboard, tty *os.File
	before        term.State

	mu     sync.Mutex
	screen []byte
}

func (u *user) openWindow(args ...string) *window {
	u.Helper()
	w := &window{user: u, cmd: u.command(args...)}
	var err error
	w.keyboard, w.tty, err = pty.Open()
	u.must(err, pty.Setsize(w.keyboard, &pty.Winsize{Rows: 30, Cols: 100}))
	w.before = w.modes()
	w.cmd.Stdin, w.cmd.Stdout, w.cmd.Stderr = w.tty, w.tty, w.tty
	w.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	u.must(w.cmd.Start())
	u.Cleanup(func() {
		if u.Failed() {
			u.Logf("the screen: %q", w.shown())
		}
		u.must(w.tty.Close(), w.keyboard.Close())
	})
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := w.keyboard.Read(buffer)
			if err != nil {
				return
			}
			w.mu.Lock()
			w.screen = append(w.screen, buffer[:n]...)
			w.mu.Unlock()
		}
	}()
	return w
}

func (u *user) openShell(args ...string) *window {
	u.Helper()
	w := u.openWindow(append([]string{"shell"}, args...)...)
	w.shows("$ ")
	return w
}

func (w *window) modes() term.State {
	state, err := term.GetState(int(w.tty.Fd()))
	w.must(err)
	return *state
}

func (w *window) shown() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(w.screen)
}

func (w *window) shows(text string) {
	w.Helper()
	w.eventually(fmt.Sprintf("the screen shows %q", text), func() bool { return strings.Contains(w.shown(), text) })
}

// press types keys, and waits for the answer.
func (w *window) press(keys, answer string) {
	w.Helper()
	_, err := w.keyboard.WriteString(keys)
	w.must(err)
	w.shows(answer)
}

func (w *window) closes(code int) {
	w.Helper()
	_ = w.cmd.Wait() // the code says it all
	if got := w.cmd.ProcessState.ExitCode(); got != code || w.modes() != w.before {
		w.Errorf("exit code %d, want %d; terminal restored: %t", got, code, w.modes() == w.before)
	}
}

func TestShellJoinsATerminalToAFreshSpace(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("in", "copied")
		w := u.openShell(place, "--copy", "in", "--env", "V=日本", "--out", "out")
		w.press("echo $(id -un) $PWD $V $(cat in) $(stty size) | tee made\r", "agent /workspace 日本 copied 30 100\r\n")
		u.must(pty.Setsize(w.keyboard, &pty.Winsize{Rows: 41, Cols: 123}))
		w.press("until [ \"$(stty size)\" = '41 123' ]; do sleep 0.01; done; echo resized $?\r", "resized 0")
		w.press("python3 -c 'import time; print(6*7, \"waits\", flush=True); time.sleep(300)'\r", "42 waits")
		w.press("\x03", "KeyboardInterrupt")
		w.press("exit 9\r", "")
		w.closes(9)
		u.wantFile("out/made", "agent /workspace 日本 copied 30 100\n")

		w = u.openShell(place)
		u.must(w.cmd.Process.Signal(syscall.SIGTERM))
		w.closes(128 + 15)

		w = u.openWindow("shell", place, "--timeout", "200ms")
		w.closes(124)
		w.shows("timed out")

		u.feed("echo $((6*7))\nexit 3\n", "shell", place).exits(3).prints("42\n")

		u.write("rules.yaml", "shell: {blockedPatterns: [date]}")
		w = u.openWindow("shell", place, "--policy", "rules.yaml")
		w.closes(125)
		w.shows("cannot be judged")
		u.feed("date\n", "shell", place, "--policy", "rules.yaml").exits(125, "shell.blockedPatterns").prints("")
	})
}

func TestShellLeavesAServersSpaceAndNoShellInIt(t *testing.T) {
	// Under nohup, children would inherit an ignored SIGHUP. A handled one is reset for them.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	u := newUser(t)
	s := u.serve()
	id := u.run("create").line()
	w := u.openShell(id)
	w.press("echo $((6*7)) | tee f\r", "42\r\n")
	u.must(w.cmd.Process.Signal(syscall.SIGHUP))
	w.closes(128 + 1)
	u.eventually("the shell ends", func() bool {
		for process, err := range s.client().ListProcesses(t.Context(), id) {
			u.must(err)
			return process.Status == protocol.ProcessExited
		}
		return false
	})
	u.run("cp", id+":f", "-").exits(0).prints("42\n")

	w = u.openWindow("shell", "spc_none")
	w.closes(125)
	w.shows("not found")

	w = u.openShell(id)
	if code := s.end(syscall.SIGTERM); code != 0 {
		t.Errorf("the server exited with %d: %s", code, &s.stderr)
	}
	w.closes(125)
	w.shows("shutting down")
}

func TestOnDockerProcessesAndTheirOutputOutliveTheServer(t *testing.T) {
	u, image := newUser(t).withEngine()
	dockertest.Purge(t, datadir.Dir(u.dataDir))
	flags, ctx := []string{"--backend", "docker", "--image", image, "--pool-size", "0"}, t.Context()
	s := u.serve(flags...)
	busy, done, idle := u.run("create").line(), u.run("create").line(), u.run("create").line()
	echo, echoErr := s.client().StartProcess(ctx, busy, protocol.ProcessOptions{Command: "cat"})
	ended, endedErr := s.client().StartProcess(ctx, done, protocol.ProcessOptions{Command: "echo result"})
	u.must(echoErr, endedErr)
	follow := func(spaceID, id string) (output string) {
		_, err := s.client().FollowProcess(ctx, spaceID, id, 0, func(piece protocol.ProcessOutput) error {
			output += piece.Output
			return nil
		})
		u.must(err)
		return output
	}
	follow(done, ended.ID)

	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		u.must(s.client().WriteProcess(ctx, busy, echo.ID, protocol.ProcessInput{Data: signal.String() + " "}))
		s.end(signal)
		s = u.serve(flags...)
	}
	u.must(s.client().WriteProcess(ctx, busy, echo.ID, protocol.ProcessInput{Data: "alive", Close: true}))
	echoed, result := follow(busy, echo.ID), follow(done, ended.ID)
	if echoed != "terminated killed alive" || result != "result\n" {
		t.Errorf("got %q and %q", echoed, result)
	}
	if got, err := s.client().GetSpace(ctx, idle); err != nil || got.Status != protocol.SpacePaused {
		t.Errorf("the space with no process is %+v, %v", got, err)
	}
}
