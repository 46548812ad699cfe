package space

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/protocol"
)

// lookPatience bounds how long a guest can hold up someone who only looks.
const lookPatience = 20 * time.Second

// look calls ask if the space's sandbox runs. Looking is no use of a space: it
// does not wake it, keep it awake or hold up its pause, which just ends the look.
func (s *Service) look(ctx context.Context, caller Caller, id string, ask func(context.Context, *guest.Client) error) error {
	if err := s.begin(); err != nil {
		return err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return err
	}
	sp.mu.Lock()
	box := sp.sandbox
	sp.mu.Unlock()
	if !alive(box) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lookPatience, protocol.Errorf(protocol.CodeUnavailable, "space %s is too busy to answer; try again", id))
	defer cancel()
	if err = ask(ctx, box.Guest()); errors.Is(err, guest.ErrGone) {
		return context.Cause(sp.life)
	}
	return sp.explain(err)
}

// Usage returns what a space takes up now.
func (s *Service) Usage(ctx context.Context, caller Caller, id string) (protocol.SpaceUsage, error) {
	usage := protocol.SpaceUsage{Ports: []int{}}
	err := s.look(ctx, caller, id, func(ctx context.Context, client *guest.Client) error {
		used, err := client.Usage(ctx)
		if err == nil {
			usage = protocol.SpaceUsage{
				Running: true, MemoryBytes: used.Memory, CPUSeconds: float64(used.CPU.Milliseconds()) / 1000,
				Processes: used.Threads, DiskBytes: &used.Disk, Ports: append(usage.Ports, used.Ports...),
			}
		}
		return err
	})
	return usage, err
}
