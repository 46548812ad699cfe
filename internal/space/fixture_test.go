package space_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

var (
	alice = space.Caller{KeyID: "alice"}
	bob   = space.Caller{KeyID: "bob"}
	admin = space.Caller{KeyID: "admin", Admin: true}
)

// watched is a real backend that remembers what it started.
type watched struct {
	sandbox.Backend
	mu      sync.Mutex
	started map[string]sandbox.Sandbox
}

func (w *watched) Start(ctx context.Context, id string, spec sandbox.Spec) (sandbox.Sandbox, error) {
	box, err := w.Backend.Start(ctx, id, spec)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.started[id] = box
	}
	return box, err
}

// running returns the sandboxes whose guest is connected.
func (w *watched) running() map[string]sandbox.Sandbox {
	w.mu.Lock()
	defer w.mu.Unlock()
	running := make(map[string]sandbox.Sandbox)
	for id, box := range w.started {
		select {
		case <-box.Guest().Done():
		default:
			running[id] = box
		}
	}
	return running
}

// A fixture is a service on real sandboxes and a real database.
type fixture struct {
	*space.Service
	t       *testing.T
	options space.Options
	backend *watched
}

func start(t *testing.T, options space.Options) *fixture {
	t.Helper()
	return startIn(t, machinetest.TempDir(t), options)
}

func startIn(t *testing.T, path string, options space.Options) *fixture {
	t.Helper()
	var err error
	options.Dir, err = datadir.Open(path)
	must(t, err)
	options.Owner, err = options.Dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, options.Owner.Release()) })
	options.Store, err = store.Open(t.Context(), storetest.Target(t, options.Dir.Path("spaces.db")))
	must(t, err)
	t.Cleanup(func() { must(t, options.Store.Close()) })
	backend := &watched{
		Backend: nativetest.Open(t, options.Dir, options.Owner), started: make(map[string]sandbox.Sandbox),
	}
	options.Backend = backend
	f := &fixture{t: t, options: options, backend: backend}
	t.Cleanup(f.closeNow)
	f.restart()
	return f
}

// closeNow closes the service with no grace period, and checks that it left no sandbox.
func (f *fixture) closeNow() {
	if f.Service == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	must(f.t, f.Close(ctx))
	if left := f.backend.running(); len(left) > 0 {
		f.t.Errorf("%d sandboxes outlived the service", len(left))
	}
}

func (f *fixture) restart() {
	f.t.Helper()
	f.closeNow()
	var err error
	f.Service, err = space.New(f.t.Context(), f.options)
	must(f.t, err)
}

func (f *fixture) create(options protocol.SpaceOptions) string {
	f.t.Helper()
	created, err := f.Create(f.t.Context(), alice, options)
	must(f.t, err)
	return created.ID()
}

func (f *fixture) kept() []string {
	f.t.Helper()
	ids, err := f.backend.Kept(f.t.Context())
	must(f.t, err)
	return ids
}

func script(commands ...string) protocol.Message {
	message := protocol.Message{Operations: []protocol.Operation{}}
	for _, command := range commands {
		message.Operations = append(message.Operations, protocol.Operation{Type: protocol.OpShell, Command: command})
	}
	return message
}

func (f *fixture) run(id string, message protocol.Message) protocol.Run {
	f.t.Helper()
	run, err := f.space(id).Run(f.t.Context(), message, space.Observer{})
	must(f.t, err)
	return run
}

// prints checks that a command succeeds with this output.
func (f *fixture) prints(id, command, want string) {
	f.t.Helper()
	if run := f.run(id, script(command)); !run.Succeeded() || run.Events[0].Stdout != want {
		f.t.Errorf("%s: got %+v, want %q", command, run, want)
	}
}

// stalling is a message whose second operation prints and then waits.
func stalling() protocol.Message {
	return script("echo first > first", "echo waiting; sleep 25", "touch third")
}

// stall starts a stalling run, as a one-shot if id is empty, and returns once it waits.
func (f *fixture) stall(ctx context.Context, id string) (started protocol.Run, ended func() protocol.Run) {
	f.t.Helper()
	waiting, done := make(chan struct{}), make(chan struct{})
	notify := sync.OnceFunc(func() { close(waiting) })
	observer := space.Observer{
		Started: func(run protocol.Run) { started = run }, Output: func(protocol.Output) { notify() },
	}
	var run protocol.Run
	var err error
	service := f.Service
	go func() {
		defer close(done)
		if id == "" {
			run, err = service.RunOnce(ctx, alice, protocol.OneShot{Message: stalling()}, observer)
		} else {
			run, err = sandboxtest.Find(f.t, service, alice, id).Run(ctx, stalling(), observer)
		}
	}()
	select {
	case <-waiting:
	case <-done:
		f.t.Fatalf("the run did not wait: %+v, %v", run, err)
	}
	return started, func() protocol.Run {
		f.t.Helper()
		<-done
		must(f.t, err)
		return run
	}
}

var must = expecttest.Must

func refused(t *testing.T, err error, code protocol.Code, mention string) {
	t.Helper()
	failure, ok := errors.AsType[*protocol.Error](err)
	if !ok || failure.Code != code || !strings.Contains(failure.Message, mention) {
		t.Errorf("got %#v, want %s that mentions %q", err, code, mention)
	}
}

// infoOf describes a space as it was made.
func infoOf(made space.Space, err error) (protocol.Space, error) {
	if err != nil {
		return protocol.Space{}, err
	}
	return made.Info(), nil
}

func errOf[T any](_ T, err error) error { return err }

var eventually = expecttest.Eventually

func endsInSystemError(t *testing.T, run protocol.Run) {
	t.Helper()
	n := len(run.Events)
	if run.Status != protocol.RunError || run.CompletedAt == nil || n < 2 || !run.Events[0].Success ||
		run.Events[n-1].Type != protocol.EventError || run.Events[n-1].Category != protocol.CategorySystem {
		t.Errorf("got %+v, want its first event and then a system error", run)
	}
}

// space returns one of alice's that must be live.
func (f *fixture) space(id string) space.Space {
	f.t.Helper()
	return f.spaceAs(alice, id)
}

func (f *fixture) spaceAs(caller space.Caller, id string) space.Space {
	f.t.Helper()
	return sandboxtest.Find(f.t, f.Service, caller, id)
}
