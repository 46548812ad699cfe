// Package solve has a model write a program, runs it in a fresh space, and has
// it rewritten until it works. The loop is a state machine, whose State can be
// saved after each step and resumed. It knows no store: it hands the State to a
// checkpoint function, which package tasks supplies.
package solve

import (
	"context"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// An Engine solves tasks, any number at once.
type Engine struct {
	// Model plays every role that Roles does not name. Without a swarm, the
	// Coder writes and the Critic reflects.
	Model  llm.Model
	Roles  map[swarm.Role]llm.Model
	Runner Runner
	// Files names, for the model, what it will find in each space.
	Files []string
	// Capabilities and Secrets describe, for the model, those that the Runner's options grant.
	Capabilities []protocol.Capability
	Secrets      []tool.Secret
	// Collect, if set, gets the space of the attempt that a task ends with, unless that ran before a resumption.
	Collect func(context.Context, host.Space) error
}

// DescribeGrants looks up Capabilities, and Secrets unless they are known from a space that exists.
func (e *Engine) DescribeGrants(ctx context.Context) (err error) {
	if e.Secrets == nil {
		e.Secrets, err = tool.FindSecrets(ctx, e.Runner.Spaces, e.Runner.Options.Secrets)
		if err != nil {
			return err
		}
	}
	e.Capabilities, err = agent.Capabilities(ctx, e.Runner.Spaces, e.Runner.Options.Capabilities)
	return err
}

// Solve carries a task to its end and saves nothing. Attempts that run out are
// no error: the task is then failed. With an error, which is ctx's or the fault
// of a provider or of the spaces, it returns the task as far as it came.
func (e Engine) Solve(ctx context.Context, options protocol.TaskOptions) (protocol.Task, error) {
	state, err := NewState(options)
	if err != nil {
		return protocol.Task{}, err
	}
	err = e.Continue(ctx, state, func([]protocol.TaskEvent) error { return nil })
	return state.Task(), err
}
