package space

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

// usageTimeout bounds how long a guest can hold up Usage.
const usageTimeout = 20 * time.Second

// Usage returns what the space takes up now. That is no use of the space: it
// does not wake it, keep it awake or hold up its pause, which just ends the call.
func (h Space) Usage(ctx context.Context) (protocol.SpaceUsage, error) {
	stopped := protocol.SpaceUsage{Ports: []int{}}
	done, err := h.admit()
	if err != nil {
		return stopped, err
	}
	defer done()
	client, err := h.connectedGuest(ctx)
	if client == nil {
		return stopped, err
	}
	tooBusy := protocol.Errorf(protocol.CodeUnavailable, "space %s is too busy to answer; try again", h.id)
	ctx, cancel := context.WithTimeoutCause(ctx, usageTimeout, tooBusy)
	defer cancel()
	used, err := client.Usage(ctx)
	if errors.Is(err, guestclient.ErrGone) {
		return stopped, context.Cause(h.life)
	}
	if err != nil {
		return stopped, h.explain(err)
	}
	return protocol.SpaceUsage{
		Running: true, MemoryBytes: used.Memory, CPUSeconds: float64(used.CPU.Milliseconds()) / 1000,
		Processes: used.Threads, DiskBytes: &used.Disk, Ports: append([]int{}, used.Ports...),
	}, nil
}
