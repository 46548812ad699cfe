package space

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

// lookPatience bounds how long a guest can hold up someone who only looks.
const lookPatience = 20 * time.Second

// Usage returns what a space takes up now. Looking is no use of a space: it
// does not wake it, keep it awake or hold up its pause, which just ends the look.
func (s *Service) Usage(ctx context.Context, caller Caller, id string) (protocol.SpaceUsage, error) {
	stopped := protocol.SpaceUsage{Ports: []int{}}
	if err := s.begin(); err != nil {
		return stopped, err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return stopped, err
	}
	box := sp.currentSandbox()
	if !alive(box) {
		return stopped, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lookPatience, protocol.Errorf(protocol.CodeUnavailable, "space %s is too busy to answer; try again", id))
	defer cancel()
	used, err := box.Guest().Usage(ctx)
	if errors.Is(err, guestclient.ErrGone) {
		return stopped, context.Cause(sp.life)
	}
	if err != nil {
		return stopped, sp.explain(err)
	}
	return protocol.SpaceUsage{
		Running: true, MemoryBytes: used.Memory, CPUSeconds: float64(used.CPU.Milliseconds()) / 1000,
		Processes: used.Threads, DiskBytes: &used.Disk, Ports: append([]int{}, used.Ports...),
	}, nil
}
