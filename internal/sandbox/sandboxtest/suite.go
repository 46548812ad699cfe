// Package sandboxtest is the conformance suite, which holds every backend to
// the same behaviour. It drives a backend through the space service, as users do.
//
// The Isolation, Limits and WarmConfinement groups also run on a slow emulated
// machine, so they assume nothing about speed.
package sandboxtest

import (
	"context"
	"embed"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

// A Constructor opens a backend, and closes it when the test ends.
type Constructor func(testing.TB, datadir.Dir, *datadir.Owner) sandbox.Backend

// hostSecret is in the environment of the process that opens the backend.
const hostSecret = "SPACES_TEST_HOST_SECRET"

// waitTimeout is how long a command or a condition may take.
const waitTimeout = 5 * time.Minute

var caller = space.Caller{KeyID: "conformance"}

//go:embed programs
var programs embed.FS

type suite struct {
	dir     datadir.Dir
	backend sandbox.Backend
	service *space.Service
	queries *atomic.Int64
}

func newSuite(t *testing.T, open Constructor) *suite {
	t.Setenv(hostSecret, "do not leak")
	dir, err := datadir.Open(machinetest.TempDir(t))
	must(t, err)
	owner, err := dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, owner.Release()) })
	database, err := store.Open(t.Context(), dir.Path("conformance.db"))
	must(t, err)
	t.Cleanup(func() { must(t, database.Close()) })

	s := &suite{dir: dir, backend: open(t, dir, owner)}
	s.service, s.queries = NewService(t, space.Options{
		Backend: s.backend, Store: database, Dir: dir, Owner: owner,
	}, loopbackHosts...)
	return s
}

// Run runs the suite. The backend's default image needs bash, coreutils and python3,
// and the backend must not be Ephemeral.
func Run(t *testing.T, open Constructor) {
	s := newSuite(t, open)

	// A cluster takes seconds over each space, and mostly waits. With many more groups
	// at once, a kernel can be too starved to answer an interrupt before it is killed.
	var running errgroup.Group
	running.SetLimit(1)
	if s.onCluster() {
		running.SetLimit(4)
	}
	for _, group := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"Limits", s.limits}, // the longest come first
		{"Kernels", s.kernels},
		{"Warm", s.warmStarts},
		{"Commands", s.commands},
		{"Sessions", s.sessions},
		{"Files", s.files},
		{"Environment", s.environment},
		{"Processes", s.processes},
		{"Policy", s.policy},
		{"Isolation", func(t *testing.T) { s.isolation(t, plain) }},
		{"WarmConfinement", s.warmConfinement},
		{"Egress", s.egress},
		{"Secrets", s.secrets},
		{"Capabilities", s.capabilities},
		{"Ports", s.ports},
		{"Usage", s.usage},
		{"Lifecycle", s.lifecycle},
		{"Snapshots", s.snapshots},
		{"Freezing", s.freezing},
		{"Builds", s.builds},
		{"Mounts", s.mounts},
		{"Root", s.root},
	} {
		running.Go(func() error {
			t.Run(group.name, group.run)
			return nil
		})
	}
	must(t, running.Wait())
	t.Run("Neighbours", s.neighbours) // alone, since for a moment it takes what the other groups need
	// This reads the heap of the whole process, so no group may run beside it.
	s.test(t, "EndlessOutputKeepsHeadAndTailInBoundedMemory", plain, endlessOutput)
}

// onCluster reports whether the sandboxes are on other machines, with networks and images of their own.
func (s *suite) onCluster() bool { return isCluster(s.backend) }

func isCluster(backend sandbox.Backend) bool {
	return backend.Traits().Cluster != ""
}

func wantCode(t testing.TB, err error, code protocol.Code) {
	t.Helper()
	if apiErr, ok := errors.AsType[*protocol.Error](err); !ok || apiErr.Code != code {
		t.Errorf("got %v, want %s", err, code)
	}
}

var must, eventually = expecttest.Must, expecttest.Polling(20*time.Millisecond, waitTimeout)

// A subject is a space under test.
type subject struct {
	*testing.T
	service *space.Service
	id      string
	// warm says that the suite's Python programs must start warm.
	warm bool
	// root says that the space's user is root.
	root bool
}

// test runs body as a subtest, with a space of its own.
func (s *suite) test(t *testing.T, name string, options protocol.SpaceOptions, body func(subject)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { body(s.newSpace(t, options)) })
}

// stepInEmptyWorkspace is step, but first empties the workspace. Such subtests can share a space, which a
// container runtime is slow to make, if they leave no process and harm nothing.
func (s subject) stepInEmptyWorkspace(name string, body func(subject)) {
	s.Helper()
	s.step(name, func(s subject) {
		s.output("shopt -s dotglob; rm -rf ./*")
		body(s)
	})
}

func (s *suite) newSpace(t *testing.T, options protocol.SpaceOptions) subject {
	t.Helper()
	created, err := s.service.Create(t.Context(), caller, options)
	must(t, err)
	t.Cleanup(func() {
		_, err := s.service.Destroy(context.Background(), caller, created.ID())
		must(t, err)
	})
	return subject{T: t, service: s.service, id: created.ID(), root: options.User == protocol.UserRoot}
}

var plain protocol.SpaceOptions

func limited(limits protocol.Limits) protocol.SpaceOptions {
	return protocol.SpaceOptions{Limits: limits}
}

// do runs one operation, and returns its event. A command that begins with launcher is repeated until it starts
// warm.
func (s subject) do(operation protocol.Operation) protocol.Event {
	s.Helper()
	if strings.HasPrefix(operation.Command, launcher) {
		return s.doWarm(operation)
	}
	return s.doOnce(operation)
}

func (s subject) doOnce(operation protocol.Operation) protocol.Event {
	s.Helper()
	return s.observe(operation, space.Observer{})
}

func (s subject) observe(operation protocol.Operation, observer space.Observer) protocol.Event {
	s.Helper()
	run, err := s.space().Run(s.Context(), message(operation), observer)
	must(s, err)
	if run.Status != protocol.RunCompleted || len(run.Events) != 1 {
		s.Fatalf("the run did not complete with one event: %+v", run)
	}
	return run.Events[0]
}

func message(operations ...protocol.Operation) protocol.Message {
	return protocol.Message{Operations: operations}
}

func shell(command string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpShell, Command: command, Timeout: waitTimeout.Milliseconds()}
}

// output runs a command that must succeed, and returns what it printed.
func (s subject) output(command string) string {
	s.Helper()
	return s.succeed(shell(command)).Stdout
}

func (s subject) succeed(operation protocol.Operation) protocol.Event {
	s.Helper()
	event := s.do(operation)
	if !event.Success {
		s.Fatalf("%s %.200s%s failed: exit code %d, error %q\n%.2000s%.2000s",
			operation.Type, operation.Command, operation.Path, event.ExitCode, event.Error, event.Stdout, event.Stderr)
	}
	return event
}

// expect runs a command that must succeed and print want, spaces around it aside.
func (s subject) expect(command, want string) {
	s.Helper()
	if got := strings.TrimSpace(s.output(command)); got != want {
		s.Errorf("%.200s\nprinted %.2000q, want %q", command, got, want)
	}
}

// expectRefused runs an operation that must fail with an error that holds each phrase.
func (s subject) expectRefused(operation protocol.Operation, phrases ...string) {
	s.Helper()
	event := s.do(operation)
	if event.Success || event.Error == "" {
		s.Fatalf("%s %s was not refused: %+v", operation.Type, operation.Path, event)
	}
	for _, phrase := range phrases {
		if !strings.Contains(event.Error, phrase) {
			s.Errorf("the error %q does not say %q", event.Error, phrase)
		}
	}
}

// insideOnly ends a script unless it runs in a space, so that a broken backend
// cannot turn a hostile test on the machine.
const insideOnly = "grep -qa spaces-guest /proc/1/cmdline && [ " +
	"$(id -u) = 1000 ] || { echo 'not in a space' >&2; exit 99; }\n"

// hostile is a command that would do harm outside a space.
func (s subject) hostile(command string) protocol.Operation {
	s.Helper()
	guard := insideOnly
	if s.root {
		guard = insideAsRoot
	}
	s.output(guard)
	return shell(guard + command)
}

// expectResponsive checks that the space still runs commands and serves files.
func (s subject) expectResponsive() {
	s.Helper()
	s.expect("echo still $(echo here)", "still here")
	_, err := s.space().Files().List(s.Context(), "", false)
	must(s, err)
}

// count is a command that prints how many processes have a command line that matches.
func count(pattern string) string {
	return `n=0; for f in /proc/[0-9]*/cmdline; do mapfile -d '' a 2>/dev/null <$f; [[ "${a[*]}" == ` +
		pattern + ` ]] && n=$((n+1)); a=(); done; echo $n`
}

// countAll prints how many processes there are, but for those that a runtime added to carry a connection.
const countAll = `n=0; for f in /proc/[0-9]*/stat; ` +
	`do read -ra a 2>/dev/null <$f && [[ ${a[0]} == 1 || ${a[3]} != 0 ]] && n=$((n+1)); done; echo $n`

// Find returns a space that must be live, and the caller's.
func Find(t testing.TB, service *space.Service, caller space.Caller, id string) space.Space {
	t.Helper()
	found, err := service.Space(context.Background(), caller, id)
	must(t, err)
	return found
}

func (s subject) space() space.Space { return s.find(s.id) }

func (s subject) find(id string) space.Space {
	s.Helper()
	return Find(s, s.service, caller, id)
}
