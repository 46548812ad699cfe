package space_test

import (
	"context"
	"errors"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func TestOnlySoManyConnectionsWaitForASpacesPorts(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	const listen = `python3 -c 'import os, signal, socket; ` +
		`s = socket.create_server(("127.0.0.1", 8000), backlog=256); os.fork() or signal.pause()'`
	must(t, errOf(f.space(id).Run(t.Context(), script(listen), space.Observer{})))
	for range wire.MaxDials {
		conn, err := f.space(id).Ports().Dial(t.Context(), 8000)
		must(t, err)
		defer conn.Close()
	}
	const mayWait = 1024
	ctx, giveUp := context.WithCancel(t.Context())
	outcomes := make(chan error, mayWait+1)
	for range mayWait + 1 {
		go func() { outcomes <- errOf(f.space(id).Ports().Dial(ctx, 8000)) }()
	}
	refused(t, <-outcomes, protocol.CodeAtCapacity, "connections")
	giveUp()
	for range mayWait {
		if err := <-outcomes; !errors.Is(err, context.Canceled) {
			t.Fatalf("one that had room to wait got %v", err)
		}
	}
}
