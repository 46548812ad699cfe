package sandboxtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// lifecycle tests the backend's own contract, without the service.
func (s *suite) lifecycle(t *testing.T) {
	image, err := s.backend.Images().Resolve(t.Context(), s.backend.Traits().DefaultImage)
	must(t, err)
	spec := sandbox.Spec{Image: image, Limits: protocol.DefaultLimits()}
	start := func(t *testing.T, id string) sandbox.Sandbox {
		box, err := s.backend.Start(t.Context(), id, spec)
		must(t, err)
		t.Cleanup(func() { must(t, box.Stop(context.Background())) })
		return box
	}
	run := func(t *testing.T, box sandbox.Sandbox, script string) string {
		var output strings.Builder
		_, err := box.Guest().Exec(t.Context(), guestclient.Command{
			Script: script, Stdout: &output, Stderr: &output, Timeout: waitTimeout,
		})
		must(t, err)
		return output.String()
	}
	kept := func(t *testing.T, id string) bool {
		ids, err := s.backend.Kept(t.Context())
		must(t, err)
		return slices.Contains(ids, id)
	}

	t.Run("KeptFilesOutliveTheSandboxUntilRemoved", func(t *testing.T) {
		id := store.NewID("spc_")
		first := start(t, id)
		must(t, first.Keep(t.Context()))
		run(t, first, "echo 1 > a; echo 2 > ~/b; echo 3 > /tmp/c; mkdir -p locked/in; chmod 0 locked; sleep 300 &")
		must(t, first.Stop(t.Context()))

		second := start(t, id)
		if got := run(t, second, "cat a ~/b /tmp/c; "+count(`"sleep 300"`)); got != "1\n2\n3\n0\n" || !kept(t, id) {
			t.Errorf("got %q", got)
		}
		must(t, second.Stop(t.Context()))
		for range 2 {
			must(t, s.backend.Remove(t.Context(), id))
		}
		if kept(t, id) {
			t.Error("the files are still kept")
		}
	})
	t.Run("OtherFilesGoWithTheSandbox", func(t *testing.T) {
		id := store.NewID("spc_")
		first := start(t, id)
		run(t, first, "touch a")
		must(t, first.Stop(t.Context()))
		if got := run(t, start(t, id), "ls"); got != "" || kept(t, id) {
			t.Errorf("got %q", got)
		}
	})
	t.Run("StoppingFailsTheCallsInProgress", func(t *testing.T) {
		box := start(t, store.NewID("spc_"))
		stopped := make(chan error, 1)
		_, err := box.Guest().Exec(t.Context(), guestclient.Command{
			Script: "echo started; sleep 300",
			Stdout: writerFunc(func([]byte) { go func() { stopped <- box.Stop(t.Context()) }() }),
		})
		if !errors.Is(err, guestclient.ErrGone) {
			t.Errorf("got %v", err)
		}
		must(t, <-stopped)
		<-box.Guest().Done()
	})
	t.Run("AnUnknownImageIsNamed", func(t *testing.T) {
		name := "no-such-image"
		if s.onCluster() {
			name = "agent-spaces/" + name // for which no registry is asked
		}
		_, err := s.backend.Start(t.Context(), store.NewID("spc_"), sandbox.Spec{Image: name, Limits: spec.Limits})
		apiErr, ok := errors.AsType[*protocol.Error](err)
		if !ok || apiErr.Code != protocol.CodeImageNotFound || !strings.Contains(apiErr.Message, "no-such-image") {
			t.Errorf("got %v", err)
		}
	})
}
