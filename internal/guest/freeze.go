//go:build linux

package guest

import (
	"io"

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
