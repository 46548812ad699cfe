package space

import (
	"cmp"
	"context"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// languageOf gives each built-in language one name, for the policy and the guest alike.
func languageOf(operation protocol.Operation) string {
	switch strings.ToLower(operation.Language) {
	case "", "python", "python3", "py":
		return wire.Python
	case "javascript", "js", "node":
		return wire.JavaScript
	case "typescript", "ts":
		return wire.TypeScript
	case "bash", "sh", "shell":
		return wire.Bash
	}
	return operation.Language
}

func contextOf(operation protocol.Operation) string {
	return cmp.Or(operation.Context, protocol.DefaultContext)
}

func (r *run) code(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	key := store.Kernel{Context: contextOf(operation), Language: languageOf(operation)}
	if key.Language == wire.Bash {
		return r.bashCell(ctx, operation, event)
	}
	cell := output.NewCell(operation.ID, r.observer.Output, r.budget.outputReserver(ctx))
	hadState := r.space.kernels.has(key)

	e := r.space.newExecution(ctx, r.id, operation, r.space.timeoutOf(operation), r.approver())
	defer e.close()
	end, err := r.guest.RunCell(e.ctx, wire.Cell{
		Context: key.Context, Language: key.Language, Code: operation.Code, Dir: r.space.record().Workdir,
		Env: r.space.prepareGuest(ctx, r.guest, nil, e.socket), Timeout: e.guestTimeout,
		Runtimes: r.space.policy().Runtimes(key.Language),
		// The policy sees a kernelspec's name and not its command.
		// That matters unless a Python cell could run the same.
		ImageOnly: key.Language != wire.Python && r.space.policy().Code(wire.Python).Verdict != policy.Allow,
	}, guestclient.CellOutput{Stdout: cell.Stdout, Stderr: cell.Stderr, Results: cell, Began: e.begin})
	event.DurationMs, event.Warm = end.Duration.Milliseconds(), end.Warm
	event.TimedOut, event.OutOfMemory = end.TimedOut, end.OutOfMemory
	err = e.completeEvent(event, err)
	e.close() // before the output's end, which would wait for an open question

	if end.Kernel != "" {
		r.space.noteKernel(ctx, key, !end.Lost)
	}
	event.Kernel, event.KernelRestarted = output.Clip(end.Kernel), end.Lost || end.Fresh && hadState
	cell.Finish(event)
	event.Truncated = event.Truncated || end.Truncated
	return err
}
