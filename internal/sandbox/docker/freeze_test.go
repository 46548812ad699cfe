package docker_test

import (
	"context"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAnIdleKernelFreezesAndTheNextServerFreezesItAgain(t *testing.T) {
	underEachRuntime(t, func(t *testing.T, runtime string) {
		ctx, dir, caller := t.Context(), newDir(t), space.Caller{KeyID: "key"}
		options := space.Options{Dir: dir, Owner: dockertest.Owner(t, dir)}
		options.Backend = dockertest.Under(runtime)(t, dir, options.Owner)
		var err error
		options.Store, err = store.Open(ctx, dir.Path("spaces.db"))
		must(t, err)
		t.Cleanup(func() { must(t, options.Store.Close()) })
		serve := func(idleSleep time.Duration) *space.Service {
			options.Timeouts.IdleSleep = idleSleep
			service, err := space.New(ctx, options)
			must(t, err)
			t.Cleanup(func() { must(t, service.Close(context.Background())) })
			return service
		}
		runCell := func(in space.Space, code string) {
			message := protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpCode, Code: code}}}
			run, err := in.Run(ctx, message, space.Observer{})
			if err != nil || !run.Events[0].Success || run.Events[0].KernelRestarted {
				t.Fatalf("%s: got %+v, %v", code, run, err)
			}
		}

		first := serve(time.Second)
		created, err := first.Create(ctx, caller, protocol.SpaceOptions{})
		must(t, err)
		runCell(created, "x = 1")
		eventually := expecttest.Polling(20*time.Millisecond, time.Minute)
		eventually(t, "it freezes", func() bool { return created.Info().Frozen })
		must(t, first.Close(ctx))

		found, err := serve(0).Space(ctx, caller, created.ID())
		must(t, err)
		if got := found.Info(); !got.Frozen {
			t.Errorf("the next server has it as %s", got.Status)
		}
		runCell(found, "x")
	})
}
