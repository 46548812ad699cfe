//go:build linux

package guest

import (
	"errors"
	"io"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// freeze keeps the workload stopped until the host ends its data or hangs up.
func (g *guest) freeze(stream *wire.Stream) error {
	defer g.spawner.Freeze()()
	if err := stream.SendJSON(wire.KindItem, nil); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, stream.Reader())
	return err
}

// pause is freeze for any length of time, and makes sure that the workload stays stopped.
func (g *guest) pause(stream *wire.Stream) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _, _ = stream.Receive() // the end of data, or a hang-up
	}()
	err := g.spawner.FreezeUntil(done, func() { _ = stream.SendJSON(wire.KindItem, nil) })
	switch {
	case errors.Is(err, proc.ErrNotStill):
		return &wire.Error{Reason: wire.Exhausted, Message: "the space cannot be frozen, since " + err.Error() +
			"; try again, or pause it without keepProcesses"}
	case err != nil:
		return &wire.Error{Reason: wire.Ended, Message: err.Error()}
	}
	return nil
}
