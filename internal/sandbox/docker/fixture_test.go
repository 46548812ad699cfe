package docker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// insideOnly ends a script unless it runs in a space.
const insideOnly = "grep -qa spaces-guest /proc/1/cmdline && [ " +
	"$PWD = /workspace ] || { echo 'not in a space'; exit 99; }\n"

// sleepers prints how many sleep processes there are.
const sleepers = "cat /proc/[0-9]*/comm | grep -c '^sleep'"

var must = expecttest.Must

func underEachRuntime(t *testing.T, body func(t *testing.T, runtime string)) {
	t.Run("Default", func(t *testing.T) { body(t, "") })
	t.Run("GVisor", func(t *testing.T) { body(t, dockertest.GVisor) })
}

func specOf(t *testing.T, backend sandbox.Backend, name string) sandbox.Spec {
	t.Helper()
	image, err := backend.Images().Resolve(t.Context(), name)
	must(t, err)
	return sandbox.Spec{Image: image, Limits: protocol.DefaultLimits()}
}

func defaultSpec(t *testing.T, backend sandbox.Backend) sandbox.Spec {
	t.Helper()
	return specOf(t, backend, backend.Traits().DefaultImage)
}

// A box is a sandbox under test.
type box struct {
	sandbox.Sandbox
	t *testing.T
}

func start(t *testing.T, backend sandbox.Backend, id string, spec sandbox.Spec) box {
	t.Helper()
	started, err := backend.Start(t.Context(), id, spec)
	must(t, err)
	t.Cleanup(func() { must(t, started.Stop(context.Background())) })
	return box{started, t}
}

func (b box) run(script string) (wire.Exit, string) {
	b.t.Helper()
	var printed strings.Builder
	exit, err := b.Guest().Exec(b.t.Context(), guestclient.Command{
		Script: insideOnly + script, Stdout: &printed, Stderr: &printed, Timeout: 2 * time.Minute,
	})
	must(b.t, err)
	return exit, strings.TrimSpace(printed.String())
}

func (b box) expect(script, want string) {
	b.t.Helper()
	if _, got := b.run(script); got != want {
		b.t.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

// leaveSleeper returns once a process runs in the background.
func (b box) leaveSleeper() {
	b.t.Helper()
	b.expect("sleep 300 & until grep -q sleep /proc/$!/comm; do :; done", "")
}

func (b box) hangUp() {
	b.t.Helper()
	must(b.t, b.Detach(b.t.Context()))
}
