package space

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Fork gives a new context a copy of another's Python kernel. The policy judges it as a Python cell. With a nil
// approve, what needs approval is denied.
func (k Kernels) Fork(
	ctx context.Context, from string, options protocol.KernelForkOptions, approve Approver,
) (protocol.Kernel, error) {
	if err := options.Validate(); err != nil {
		return protocol.Kernel{}, err
	}
	sp, to := k.space, options.Context
	if err := k.judgeFork(ctx, from, to, approve); err != nil {
		return protocol.Kernel{}, err
	}
	return withGuest(ctx, sp, func(client *guestclient.Client) (protocol.Kernel, error) {
		call := wire.Cell{Context: from, NewContext: to}
		if len(sp.grants()) > 0 { // or the copy's tool calls would count as the original's
			call.Env = map[string]string{wire.SocketVariable: kernelSocket(to)}
		}
		// A caller who leaves must not cut the fork off from its record.
		ctx := context.WithoutCancel(ctx)
		info, err := client.ForkKernel(ctx, call)
		if err != nil {
			return protocol.Kernel{}, k.explainFork(from, err)
		}
		sp.noteKernel(ctx, store.Kernel{Context: to, Language: wire.Python}, true)
		return protocol.Kernel{
			Context: to, Language: wire.Python, Kernel: output.Clip(info.Kernel),
			Status: "idle", StartedAt: info.StartedAt.UTC(),
		}, nil
	})
}

func (k Kernels) judgeFork(ctx context.Context, from, to string, approve Approver) error {
	sp := k.space
	if err := sp.checkUsable(); err != nil {
		return err
	}
	entry := protocol.AuditEntry{Action: "forkKernel", Target: fmt.Sprintf("%.80q to %q", from, to)}
	asCell := protocol.Operation{
		Type: protocol.OpCode, Context: to, Code: fmt.Sprintf("# a copy of the context %.80q", from),
	}
	judge := func() policy.Decision { return sp.askPolicy(asCell) }
	decision, err := sp.decide(ctx, judge, asCell, entry, sp.approverOf(approve))
	if err != nil {
		return err
	}
	if decision.Verdict == policy.Deny && approve == nil && judge().Verdict == policy.Ask {
		decision.Suggestion = "run the cells again in the new context, since a run can wait for an answer"
	}
	return sp.enforce(entry, decision)
}

func (k Kernels) explainFork(from string, err error) error {
	refusal, ok := errors.AsType[*wire.Error](err)
	switch {
	case !ok:
		return err
	case refusal.Reason != wire.NotFound:
		return protocol.Errorf(protocol.CodeConflict, "%s", output.Clip(refusal.Message))
	case k.space.kernels.has(store.Kernel{Context: from, Language: wire.Python}):
		return protocol.Errorf(protocol.CodeNotFound,
			"the kernel of the context %q has ended, and its variables are lost; run its cells again", from)
	}
	return protocol.Errorf(protocol.CodeNotFound,
		"no Python kernel runs in the context %.80q, and only those can be forked; run a Python cell there first", from)
}
