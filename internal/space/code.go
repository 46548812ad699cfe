package space

import (
	"cmp"
	"context"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// languageOf gives Python one name, for the policy and the guest alike.
func languageOf(operation protocol.Operation) string {
	switch strings.ToLower(operation.Language) {
	case "", "python", "python3", "py":
		return wire.Python
	}
	return operation.Language
}

func contextOf(operation protocol.Operation) string {
	return cmp.Or(operation.Context, protocol.DefaultContext)
}

func (r *run) code(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	key := store.Kernel{Context: contextOf(operation), Language: languageOf(operation)}
	grow := r.grower(ctx)
	stdout := newOutput(operation.ID, "stdout", r.observer.Output, grow)
	stderr := newOutput(operation.ID, "stderr", r.observer.Output, grow)
	results := resultLines{grow: grow}
	var end wire.CellEnd
	hadState := r.space.kernels.has(key)
	err := r.attend(ctx, operation).supervise(ctx, r.guest, nil, r.space.timeoutOf(operation), event, func(ctx context.Context, l launch) (err error) {
		end, err = r.guest.RunCell(ctx, wire.Cell{
			Context: key.Context, Language: key.Language, Code: operation.Code, Env: l.env, Timeout: l.timeout,
			// The policy sees a kernelspec's name and not its command. That matters unless a Python cell could run the same.
			ImageOnly: key.Language != wire.Python && r.space.policy().Code(wire.Python).Verdict != policy.Allow,
		}, guestclient.CellOutput{Stdout: stdout, Stderr: stderr, Results: &results, Began: l.began})
		event.DurationMs, event.TimedOut, event.OutOfMemory, event.Warm = end.Duration.Milliseconds(), end.TimedOut, end.OutOfMemory, end.Warm
		return err
	})
	if end.Kernel != "" {
		r.space.noteKernel(ctx, key, !end.Lost)
	}
	event.Kernel, event.KernelRestarted = clip(end.Kernel), end.Lost || end.Fresh && hadState
	event.Exception = (*protocol.Exception)(end.Exception)
	describeOutput(event, stdout, stderr)
	event.Results = results.decode()
	event.Truncated = event.Truncated || end.Truncated || results.truncated
	return err
}

// withRunningGuest calls use unless the space is paused, which it leaves so.
func (s *Service) withRunningGuest(ctx context.Context, caller Caller, id string, use func(*space, *guestclient.Client) error) error {
	sp, done, err := s.use(ctx, caller, id)
	if err != nil {
		return err
	}
	defer done()
	box := sp.currentSandbox()
	if !alive(box) {
		return nil
	}
	return sp.explain(use(sp, box.Guest()))
}

// ListKernels returns the kernels that run in a space.
func (s *Service) ListKernels(ctx context.Context, caller Caller, id string) ([]protocol.Kernel, error) {
	kernels := []protocol.Kernel{}
	err := s.withRunningGuest(ctx, caller, id, func(_ *space, client *guestclient.Client) error {
		running, err := client.Kernels(ctx)
		for _, k := range running {
			kernel := protocol.Kernel{Context: k.Context, Language: k.Language, Kernel: k.Kernel, Status: "idle", StartedAt: k.StartedAt.UTC()}
			if k.Busy {
				kernel.Status = "busy"
			}
			kernels = append(kernels, kernel)
		}
		return err
	})
	return kernels, err
}

// StopKernel ends the kernels of a context, with all that they started.
func (s *Service) StopKernel(ctx context.Context, caller Caller, id, name string) error {
	stopped := false
	err := s.withRunningGuest(ctx, caller, id, func(sp *space, client *guestclient.Client) error {
		err := client.StopKernels(ctx, name)
		if declinedFor(err, wire.NotFound) {
			return nil
		}
		if stopped = err == nil; stopped {
			sp.forgetKernels(ctx, name)
		}
		return err
	})
	if err == nil && !stopped {
		return protocol.Errorf(protocol.CodeNotFound, "no kernel runs in the context %.80q of space %s; list its kernels to see which do", name, id)
	}
	return err
}
