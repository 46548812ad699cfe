//go:build linux

package kernel

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

//go:embed python/*.py
var python embed.FS

const (
	// runtimeDir is a tmpfs, so no workspace or snapshot holds a kernel's files, and a read-only workspace
	// does not matter.
	runtimeDir   = "/dev/shm"
	startTimeout = 2 * time.Minute
	// builtin is the name of the runner for a Python that has no ipykernel.
	builtin = "builtin"
	// ipykernel is its name in a Python that has it, where it leaves a file of that name.
	ipykernel = "ipykernel"
)

// A kernel is one running kernel process.
type kernel struct {
	name string
	spec spec
	dir  string
	// dirUsers counts the kernels that share dir: one that was started, and its forks.
	dirUsers  *atomic.Int32
	startedAt time.Time
	process   *proc.Process
	// gone is closed once all that the kernel started and made is gone too.
	gone           chan struct{}
	stopped        atomic.Bool
	stdout, stderr *pipeReader
	shell, control *socket
	// lostThreads says that it is a fork of a kernel that had other threads.
	lostThreads bool
	// endpoint is nil for a runner.
	endpoint *endpoint
	// requests numbers the requests. slot.running guards it.
	requests int
	inbox    atomic.Pointer[inbox]
}

// An inbox receives the messages that answer one request, until its channel closed is closed.
type inbox struct {
	id       string
	messages chan message
	closed   chan struct{}
}

func (k *kernel) alive() bool {
	if k == nil {
		return false
	}
	select {
	case <-k.process.Done():
		return false
	default:
		return true
	}
}

// killTree leaves a kernel that has ended alone, since its id may be another's by now.
func (k *kernel) killTree() {
	if k.alive() {
		k.process.KillTree()
	}
}

func (k *kernel) kill() {
	k.killTree()
	select {
	case <-k.gone:
	case <-time.After(time.Second): // it is in uninterruptible sleep
	}
}

// cleanUp waits for the kernel's end, and removes what it leaves.
func (k *kernel) cleanUp(space Space) {
	<-k.process.Done()
	k.process.KillLeftovers()
	k.releaseDir(space)
	close(k.gone)
}

func (k *kernel) releaseDir(space Space) {
	if k.dirUsers.Add(-1) == 0 {
		_ = space.User.Do(func() error { return os.RemoveAll(k.dir) })
	}
}

// start returns a kernel that is ready for a cell.
func start(ctx context.Context, space Space, spec spec, cell wire.Cell) (*kernel, error) {
	k := &kernel{
		name: spec.name(), spec: spec, dirUsers: new(atomic.Int32), startedAt: time.Now(), gone: make(chan struct{}),
	}
	k.dirUsers.Add(1)
	oomKills := space.OOMKills()
	var command wire.Command
	err := space.User.Do(func() (err error) {
		if k.dir, err = os.MkdirTemp(runtimeDir, ".kernel-"); err == nil {
			command, err = k.prepare(space.Env, cell.Env)
		}
		return err
	})
	command.Dir = cell.Dir
	var stdout, stderr *os.File
	var first *string
	if spec.isPython() {
		first = &cell.Code
	}
	if err == nil {
		k.process, stdout, stderr, err = space.Start(command, first)
	}
	if err != nil {
		k.releaseDir(space)
		return nil, err
	}
	var stderrTail tailBuffer
	k.stdout, k.stderr = newPipeReader(stdout, io.Discard), newPipeReader(stderr, &stderrTail)
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("it did not answer within %s", startTimeout))
	defer cancel()
	go func() {
		<-k.process.Done()
		cancel()
		k.cleanUp(space)
	}()

	// Killing the kernel closes its sockets, which ends any wait on them.
	disarm := context.AfterFunc(ctx, k.killTree)
	err = space.User.Do(func() error { return k.connect(ctx) })
	if disarm() && err == nil {
		k.stderr.redirect(io.Discard)
		return k, nil
	}
	k.kill()
	k.stderr.redirect(io.Discard)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = context.Cause(ctx)
	case space.OOMKills() > oomKills:
		err = errors.New("it ran out of memory; raise limits.memoryMb, or stop another kernel")
	case !k.alive():
		err = fmt.Errorf("it ended with code %d", k.process.ExitCode())
	}
	return nil, errors.New(strings.TrimSpace(fmt.Sprintf("%v\n%s", err, stripANSI(string(stderrTail)))))
}

// prepare writes the kernel's files, and returns its command.
func (k *kernel) prepare(imageEnv, env map[string]string) (wire.Command, error) {
	if k.spec.isPython() {
		k.name = builtin
		sources, _ := fs.Sub(python, "python")
		return wire.Command{
			Argv: []string{"python3", "-u", k.dir + "/spaces_kernel.py"}, Env: env,
		}, os.CopyFS(k.dir, sources)
	}
	if k.spec.isRunner() {
		return k.prepareJavaScript(env)
	}
	connectionFile := k.dir + "/connection.json"
	var err error
	k.endpoint, err = newEndpoint(connectionFile)
	command := wire.Command{Env: map[string]string{}}
	placeholders := strings.NewReplacer("{connection_file}", connectionFile, "{resource_dir}", k.spec.dir)
	for _, argument := range k.spec.Argv {
		command.Argv = append(command.Argv, placeholders.Replace(argument))
	}
	maps.Copy(command.Env, env)
	for name, value := range k.spec.Env {
		command.Env[name] = os.Expand(value, func(name string) string {
			if value, ok := env[name]; ok {
				return value
			}
			return imageEnv[name]
		})
	}
	return command, err
}

func (k *kernel) connect(ctx context.Context) error {
	if k.spec.isRunner() {
		return k.connectRunner(ctx)
	}
	var iopub *socket
	for _, channel := range []struct {
		into             **socket
		name, socketType string
	}{{&k.shell, "shell", "DEALER"}, {&iopub, "iopub", "SUB"}, {&k.control, "control", "DEALER"}} {
		s, err := dialWhenReady(ctx, func() (*socket, error) { return k.endpoint.dial(channel.name) })
		if err != nil {
			return err
		}
		*channel.into = s
		if err := s.handshake(channel.socketType); err != nil {
			return errors.Join(err, s.Close())
		}
		go k.listen(s, channel.name != "control")
	}

	// What a kernel publishes before it has taken in the subscription is lost,
	// so it is asked until a status, which only iopub carries, comes through.
	box := k.newInbox()
	defer close(box.closed)
	for again := time.After(0); ; {
		select {
		case <-again:
			if err := k.shell.request(box.id, "kernel_info_request", map[string]any{}); err != nil {
				return err
			}
			again = time.After(250 * time.Millisecond)
		case m := <-box.messages:
			if m.State == "idle" {
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// connectRunner connects to a runner, which has one socket for everything and needs no greeting.
func (k *kernel) connectRunner(ctx context.Context) (err error) {
	if k.shell, err = dialWhenReady(ctx, func() (*socket, error) { return dial(k.dir + "/runner") }); err != nil {
		return err
	}
	if _, err := os.Lstat(k.dir + "/" + ipykernel); err == nil {
		k.name = ipykernel
	}
	go k.listen(k.shell, true)
	return nil
}

// dialWhenReady repeats an attempt until the kernel listens.
func dialWhenReady(ctx context.Context, attempt func() (*socket, error)) (*socket, error) {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(time.Millisecond + time.Since(began)/50) {
		if s, err := attempt(); err == nil {
			return s, nil
		}
	}
	return nil, ctx.Err()
}

// newInbox opens the inbox for a new request.
func (k *kernel) newInbox() *inbox {
	k.requests++
	box := &inbox{id: "spaces-" + strconv.Itoa(k.requests), messages: make(chan message), closed: make(chan struct{})}
	k.inbox.Store(box)
	return box
}

// listen delivers a socket's messages to the inbox. If a vital socket closes, the kernel is killed.
func (k *kernel) listen(s *socket, vital bool) {
	defer s.Close()
	for {
		parts, err := s.receive()
		if err != nil {
			break
		}
		m, ok := parse(parts)
		if box := k.inbox.Load(); ok && box != nil && m.parent == box.id {
			select {
			case box.messages <- m:
			case <-box.closed:
			}
		}
	}
	if vital {
		select {
		case <-k.gone:
		case <-time.After(time.Second):
			k.kill()
		}
	}
}
