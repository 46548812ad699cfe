//go:build linux

package inside

import (
	"io"

	"github.com/agent-spaces/spaces/internal/wire"
)

// hold keeps the workload still until the host ends its data or hangs up.
func (g *guest) hold(stream *wire.Stream) error {
	defer g.spawner.Hold()()
	if err := stream.SendJSON(wire.KindItem, nil); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, stream.Reader())
	return err
}
