package eval

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

const maxReasonBytes = 1000

// task has the loop finish, and only then grades its first and best programs, each in a space of its own.
func (e Evaluator) task(ctx context.Context, problem Problem, result *Result) error {
	engine := e.Engine
	engine.Runner.Preamble = problem.Preamble
	task, err := engine.Solve(ctx, protocol.TaskOptions{
		Task: cmp.Or(problem.Question, problem.Prompt), Test: problem.Test,
		Swarm: e.Swarm, MaxAttempts: e.MaxAttempts,
	})
	result.Usage, result.Attempts = llm.Usage(task.Usage), len(task.Attempts)
	for _, attempt := range task.Attempts {
		result.Answers = append(result.Answers, attempt.Code)
	}
	if err != nil {
		return err
	}
	gradeAttempt := func(number int) (failure string, err error) {
		attempt := task.Attempts[number-1]
		if attempt.Code == "" || task.Swarm && !passedSecurity(task, number) {
			return cmp.Or(attempt.Problem, "The model gave no program that may run."), nil
		}
		return grade(ctx, engine.Runner, attempt.Code, problem.Grader)
	}
	final := cmp.Or(task.Best()+1, result.Attempts)
	result.Reason, err = gradeAttempt(final)
	if err != nil {
		return err
	}
	first := result.Reason
	if final > 1 {
		first, err = gradeAttempt(1)
	}
	result.FirstPassed, result.Passed = first == "", result.Reason == ""
	return err
}

// passedSecurity reports whether Security passed an attempt. No other may run, even to be graded.
func passedSecurity(task protocol.Task, attempt int) bool {
	return slices.ContainsFunc(task.Transcript, func(remark protocol.Remark) bool {
		return remark.Attempt == attempt && !remark.Blocks && remark.Role == string(swarm.Security)
	})
}

// grade says why the grader did not run to its end after code, and nothing if it did.
func grade(ctx context.Context, runner solve.Runner, code, grader string) (failure string, err error) {
	run, err := runner.Run(ctx, solve.Program{Code: code, Test: grader})
	if run.Problem == "" {
		return "", err
	}
	// Only a source that does not compile is reported with no traceback before it.
	if err == nil && strings.HasPrefix(run.Stderr, `  File "test.py", line`) {
		return "", fmt.Errorf("the grader is not valid Python; fix the suite:\n%s",
			tool.Clip(run.Stderr, maxReasonBytes))
	}
	return strings.TrimSpace(run.Problem + "\n" + tool.Clip(run.Stderr, maxReasonBytes)), err
}

func withVariable(env map[string]string, name, value string) map[string]string {
	extended := map[string]string{}
	maps.Copy(extended, env)
	extended[name] = value
	return extended
}

// withFiles returns a runner that also puts files in each of its spaces.
func withFiles(runner solve.Runner, files map[string]config.Text) solve.Runner {
	message := protocol.Message{Operations: []protocol.Operation{}}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		message.Operations = append(message.Operations, protocol.Operation{
			Type: protocol.OpCreateFile, Path: path, Content: string(files[path]), Overwrite: true,
		})
	}
	earlier := runner.Prepare
	runner.Prepare = func(ctx context.Context, target host.Space) error {
		if earlier != nil {
			if err := earlier(ctx, target); err != nil {
				return err
			}
		}
		events, err := runMessage(ctx, target, message)
		for _, event := range events {
			if !event.Success {
				return fmt.Errorf("set up the problem's files: %s", cmp.Or(event.Error, event.Reason, event.Message))
			}
		}
		return err
	}
	return runner
}
