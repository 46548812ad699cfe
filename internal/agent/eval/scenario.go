package eval

import (
	"cmp"
	"context"
	_ "embed" // for the grader's set-up
	"fmt"
	"slices"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed before_grader.py
var beforeGrader string

// scenario grades the space as the model's last turn left it. No grader may
// enter that space earlier, or it could reach a prompt. So to grade the first
// turn, its message is replayed in a new space. A fork would need a recorded space, and
// a copy of the workspace would lose processes and the files that the policy withholds.
func (e Evaluator) scenario(ctx context.Context, problem Problem, result *Result) (err error) {
	dialog := conversation{model: e.Engine.Model, job: problem.Prompt}
	result.Reason, err = e.gradeSpace(ctx, problem, func(target host.Space, granted []protocol.Capability) error {
		dialog.toolkit = agent.Toolkit{Capabilities: granted, Secrets: tool.SecretsOf(target.Info())}
		return dialog.run(ctx, e.MaxAttempts, func(message protocol.Message) ([]protocol.Event, error) {
			return runMessage(ctx, target, message)
		})
	})
	result.Usage, result.Attempts = dialog.usage, len(dialog.turns)
	acted := false
	for _, turn := range dialog.turns {
		answer := ""
		if turn.message != nil {
			answer, acted = plainJSON(turn.message), true
		}
		result.Answers = append(result.Answers, answer)
	}
	if err != nil {
		return err
	}
	if !acted { // whatever the grader makes of an untouched space
		result.Reason = "Nothing ran: " + dialog.turns[len(dialog.turns)-1].rejection
	}
	result.Passed = result.Reason == ""
	if first := dialog.turns[0].message; len(dialog.turns) == 1 {
		result.FirstPassed = result.Passed
	} else if first != nil {
		var failure string
		failure, err = e.gradeSpace(ctx, problem, func(target host.Space, _ []protocol.Capability) error {
			_, err := runMessage(ctx, target, *first)
			return err
		})
		result.FirstPassed = failure == ""
	}
	return err
}

// gradeSpace sets up the scenario's space, lets act work there, and then runs the grader in it.
func (e Evaluator) gradeSpace(
	ctx context.Context, problem Problem, act func(target host.Space, granted []protocol.Capability) error,
) (failure string, err error) {
	runner, options := e.Engine.Runner, problem.Space
	if e.Space != nil {
		options = e.Space(&options)
	}
	spaces := runner.Spaces
	var stubs stubServer
	defer stubs.close()
	if err := stubs.open(ctx, spaces, problem.Capabilities); err != nil {
		return "", err
	}
	for _, c := range problem.Capabilities {
		if !slices.Contains(options.Capabilities, c.Name) {
			options.Capabilities = append(slices.Clip(options.Capabilities), c.Name)
		}
	}
	granted, err := agent.Capabilities(ctx, spaces, options.Capabilities)
	if err != nil {
		return "", err
	}
	target, err := spaces.Create(ctx, options)
	if err != nil {
		return "", err
	}
	defer func() {
		discardErr := host.Discard(ctx, target)
		err = cmp.Or(err, discardErr)
	}()
	if err := withFiles(runner, problem.Files).Prepare(ctx, target); err != nil {
		return "", err
	}
	if err := act(target, granted); err != nil {
		return "", err
	}
	// A json.py of the model's must not stand in for Python's own.
	options.Env = withVariable(options.Env, "PYTHONSAFEPATH", "1")
	runner.Spaces, runner.Options, runner.Prepare = agent.Reuse(spaces, target), options, nil
	before := beforeGrader
	if len(problem.Capabilities) > 0 {
		before += stubs.forGrader()
	}
	return grade(ctx, runner, before, problem.Grader)
}

// runMessage returns a failed operation as an event, and a failure of the sandbox as an error.
func runMessage(ctx context.Context, target host.Space, message protocol.Message) ([]protocol.Event, error) {
	run, err := target.Run(ctx, message, space.Observer{})
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	for _, event := range run.Events {
		if event.Category == protocol.CategorySystem {
			return nil, fmt.Errorf("run the operations: %s", event.Message)
		}
	}
	if run.Status == protocol.RunCancelled {
		return nil, fmt.Errorf("run %s was cancelled", run.ID)
	}
	return run.Events, nil
}
