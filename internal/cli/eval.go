package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/agent/eval"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host"
)

const defaultEvalAttempts = 3

// An evalRun is one use of the eval command.
type evalRun struct {
	*app
	flags     *spaceFlags
	evaluator eval.Evaluator
	choice    llm.Choice
	roles     map[swarm.Role]string
	limit     int
	resume    string
	journal   *eval.Journal
}

func (a *app) evalCommand() *cobra.Command {
	e := &evalRun{app: a}
	command := &cobra.Command{
		Use:   "eval [flags] SUITE",
		Short: "Measure a model's pass rates on a suite of problems",
		Long: `Put a suite of problems to a model, and report how many it got right at the first
attempt and in the end, by graders that it never sees. SUITE is builtin, a
HumanEval file (.jsonl or .jsonl.gz), or a YAML file such as:

  tasks:
    - id: double
      prompt: Write a function double(n).
      test: assert double(2) == 4
      grader: assert double(-3) == -6

Exits 0 if every problem was graded, whatever the rates, 1 if not, and 2 on bad input.`,
		Example: `  spaces eval builtin
  spaces eval --limit 40 --jobs 4 --json HumanEval.jsonl.gz`,
		Args: argsBetween(0, 1),
		RunE: interruptible(e.run),
	}
	set := command.Flags()
	parsedFlag(set, &e.evaluator.Jobs, config.ParseCount, "jobs", "`number` of problems to work on at once (default 1)")
	parsedFlag(set, &e.limit, config.ParseCount, "limit", "take only this `number` of problems, from the start")
	parsedFlag(set, &e.evaluator.MaxAttempts, solve.ParseAttempts, "max-attempts",
		"the most attempts at a problem, a `number` (default MAX_REFLEXION_ATTEMPTS, or 3)")
	set.BoolVar(&e.evaluator.Swarm, "swarm", false, "solve tasks with an Architect, a Coder, a Critic and Security")
	set.StringVar(&e.resume, "resume", "", "continue the evaluation with this `id`")
	a.addModelFlags(set, &e.choice)
	e.roles = addRoleModelFlag(set)
	e.flags = addSpaceFlags(set)
	parsedFlag(set, &e.flags.timeout, config.ParseDuration, "timeout",
		"`duration` allowed to each program and each grader (default SANDBOX_TIMEOUT_SECONDS, or 5s)")
	set.BoolVar(&e.flags.remote, "remote", false, "make the spaces on the server")
	set.Lookup(
		"memory").Usage = "memory limit, a `size` such as 1g (default for a task SANDBOX_MEMORY_LIMIT_MB, or 512m)"
	set.Lookup("cpus").Usage = "CPU limit, a `number` (default for a task SANDBOX_CPU_LIMIT, or 0.5)"
	config.AddFlags(set, config.Sandboxes)
	return command
}

func (e *evalRun) run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 0 && e.resume == "":
		return badInputf("name a suite, as in: spaces eval %s", eval.Builtin)
	case e.evaluator.Jobs > maxJobs:
		return badInputf("--jobs is at most %d", maxJobs)
	}
	settings, err := solve.LoadSettings()
	if err != nil {
		return badInput{err}
	}
	dir, err := datadir.Open(e.config.DataDir)
	if err != nil {
		return err
	}
	if e.resume != "" {
		e.journal, err = eval.OpenJournal(dir, e.resume)
		if err != nil {
			return err
		}
		defer e.journal.Close()
		args = append(args, e.restoreSetup())
	}
	suite, err := eval.Load(args[0])
	if err != nil {
		return badInput{err}
	}
	e.evaluator.MaxAttempts = cmp.Or(e.evaluator.MaxAttempts, settings.MaxAttempts, defaultEvalAttempts)
	if err := e.evaluator.Engine.OpenModels(ctx, e.choice, e.roles); err != nil {
		return badInput{err}
	}
	return e.withHost(ctx, e.flags, func(spaces host.Host) error {
		runner := settings.Runner(spaces, e.flags.merge(nil), e.flags.timeout)
		e.warnOfMountedCredentials(e.flags)
		runner.Prepare = func(ctx context.Context, target host.Space) error {
			return e.copyIn(ctx, target, e.flags)
		}
		e.evaluator.Engine.Runner, e.evaluator.Space = runner, e.flags.merge
		if err := e.evaluator.Engine.DescribeGrants(ctx); err != nil {
			return err
		}
		setup, err := e.evaluator.Setup(suite, e.limit)
		switch {
		case err != nil:
		case e.journal != nil:
			err = e.journal.CheckSetup(setup)
		default:
			e.journal, err = eval.NewJournal(dir, setup)
			if err == nil {
				defer e.journal.Close()
			}
		}
		if err != nil {
			return err
		}
		return e.evaluate(ctx, suite.Problems[:min(cmp.Or(e.limit, len(suite.Problems)), len(suite.Problems))])
	})
}

// restoreSetup takes from the journal what the command line leaves out, and returns its suite.
func (e *evalRun) restoreSetup() string {
	was := e.journal.Setup
	e.limit, e.evaluator.MaxAttempts = cmp.Or(e.limit, was.Limit), cmp.Or(e.evaluator.MaxAttempts, was.MaxAttempts)
	if !e.flags.set.Changed("swarm") {
		e.evaluator.Swarm = was.Swarm
	}
	return was.Suite
}

func (e *evalRun) evaluate(ctx context.Context, problems []eval.Problem) error {
	bar := &progressMeter{app: e.app}
	step := fmt.Sprintf("evaluation %s, with %s", e.journal.ID, e.journal.Setup.Model)
	total := int64(len(problems))
	done := total - int64(len(e.journal.Pending(problems)))
	bar.show(step, done, total)
	e.evaluator.Finished = func(eval.Result) {
		done++
		bar.show(step, done, total)
	}
	failure := e.evaluator.Run(ctx, e.journal, problems)
	bar.clear()

	report := e.journal.Report(problems)
	if len(report.Results) == 0 && ctx.Err() == nil {
		return failure
	}
	err := e.printReport(report)
	if left := report.Problems - report.Graded; left > 0 {
		e.note("%d of %d problems have no verdict; to go on: %s", left, report.Problems, e.resumeCommand())
		err = cmp.Or[error](err, exitCode(exitFailed))
	}
	return cmp.Or(failure, err)
}

// resumeCommand names the flags to repeat, but not their values, which may be secret.
func (e *evalRun) resumeCommand() string {
	command, again := "spaces eval --resume "+e.journal.ID, ""
	if e.limit != e.journal.Setup.Limit {
		command += fmt.Sprint(" --limit ", e.limit)
	}
	e.flags.set.Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"resume", "limit", "swarm", "max-attempts", "jobs", "json"}, flag.Name) {
			again += " --" + flag.Name
		}
	})
	if again != "" {
		command += ", with the same" + again
	}
	return command
}
