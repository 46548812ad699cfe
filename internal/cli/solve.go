package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/config/textfile"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// A solveRun is one use of the solve command.
type solveRun struct {
	*app
	flags   *spaceFlags
	options protocol.TaskOptions
	choice  llm.Choice
	roles   map[swarm.Role]string
	resume  string
	// givenFlags are saved with the task, and set again when it is resumed.
	givenFlags []savedFlag
	// partialCopy names the files that --out lacks.
	partialCopy error
}

func (a *app) solveCommand() *cobra.Command {
	s := &solveRun{app: a}
	command := &cobra.Command{
		Use:   "solve [flags] TASK",
		Short: "Have a model write a program, and correct it until it runs",
		Long: `Have a model write a program for TASK, and run it in a fresh space. If it fails,
the model reads the error and writes it again. The attempts go to stderr, and
what the working program printed goes to stdout.

Exits 0 if a program worked, 1 if none did, and 2 on bad input.`,
		Example: `  spaces solve "Calculate the first 10 prime numbers"
  spaces solve --test check.py "Write slugify(text)"
  spaces solve --copy sales.csv --out results "Total sales.csv by region, in totals.csv"`,
		Args: argsBetween(0, 1),
		RunE: interruptible(s.run),
	}
	set := command.Flags()
	set.Func("test", "`file` of code that runs after the program, in its namespace, and must pass", s.readTest)
	set.Func("language",
		"`name` of the program's language: python, typescript or shell (default python)", s.setLanguage)
	parsedFlag(set, &s.options.MaxAttempts, solve.ParseAttempts, "max-attempts",
		"the most programs to write, a `number` (default MAX_REFLEXION_ATTEMPTS, or 3)")
	set.BoolVar(&s.options.Swarm, "swarm", false,
		"have an Architect plan, and a Critic and Security review each program")
	set.StringVar(&s.resume, "resume", "", "continue the failed or interrupted task with this `id`")
	a.addModelFlags(set, &s.choice)
	s.roles = addRoleModelFlag(set)
	s.flags = addRunnerFlags(set, "`duration` allowed to each run (default SANDBOX_TIMEOUT_SECONDS, or 5s)")
	set.Lookup("memory").Usage = "memory limit, a `size` such as 1g (default SANDBOX_MEMORY_LIMIT_MB, or 512m)"
	set.Lookup("cpus").Usage = "CPU limit, a `number` (default SANDBOX_CPU_LIMIT, or 0.5)"
	config.AddFlags(set, config.Store)
	s.recordFlags()
	return command
}

func (s *solveRun) readTest(path string) error {
	text, err := textfile.Read(path)
	s.options.Test = string(text)
	if err == nil && strings.TrimSpace(s.options.Test) == "" {
		err = errors.New("the file is empty, so any program would pass")
	}
	return err
}

func (s *solveRun) setLanguage(name string) error {
	aliases := map[string]protocol.Language{
		"py": protocol.Python, "ts": protocol.TypeScript, "sh": protocol.Shell, "bash": protocol.Shell,
	}
	name = strings.ToLower(name)
	s.options.Language = cmp.Or(aliases[name], protocol.Language(name))
	return nil
}

func (s *solveRun) checkArguments(args []string) error {
	if s.resume == "" {
		if len(args) == 0 {
			return badInputf(`say what to solve, as in: spaces solve "Calculate the first 10 prime numbers"`)
		}
		s.options.Task = args[0]
		return s.options.Validate()
	}
	if len(args) > 0 || slices.ContainsFunc([]string{"test", "language", "swarm"}, s.flags.set.Changed) {
		return badInputf("a resumed task keeps its own TASK, --test, --language and --swarm; leave them out")
	}
	return nil
}

func (s *solveRun) run(ctx context.Context, args []string) error {
	if err := s.checkArguments(args); err != nil {
		return err
	}
	settings, err := solve.LoadSettings()
	if err != nil {
		return badInput{err}
	}
	dir, err := datadir.Open(s.config.DataDir)
	if err != nil {
		return err
	}
	records, err := engine.OpenStore(ctx, s.config, dir)
	if err != nil {
		return err
	}
	defer records.Close()
	owner, err := dir.NewOwner()
	if err != nil {
		return err
	}
	defer func() { s.noteCleanup(owner.Release()) }()
	ledger := tasks.Ledger{Store: records, Dir: dir, OwnerID: owner.ID}
	if records.Shared() {
		ledger.Member, err = replica.Join(ctx, replica.Options{Store: records, ID: owner.ID})
		if err != nil {
			return err
		}
		defer func() { s.noteCleanup(ledger.Member.Leave()) }()
	}
	if s.resume == "" {
		s.options.MaxAttempts = cmp.Or(s.options.MaxAttempts, settings.MaxAttempts)
	} else {
		state, err := s.restoreTask(ctx, ledger)
		if err != nil {
			return err
		}
		if state.Task().Succeeded() {
			return s.printOutcome(state.Task(), nil)
		}
	}

	solver := solve.Engine{Files: s.inputNames()}
	if err := solver.OpenModels(ctx, s.choice, s.roles); err != nil {
		return badInput{err}
	}
	return s.withHost(ctx, s.flags, func(spaces host.Host) error {
		if err := s.configureSolver(ctx, &solver, spaces, settings); err != nil {
			return err
		}
		return s.runTask(ctx, ledger, solver)
	})
}

// configureSolver gives the solver the spaces that the flags describe.
func (s *solveRun) configureSolver(
	ctx context.Context, solver *solve.Engine, spaces host.Host, settings solve.Settings,
) error {
	runner := settings.Runner(spaces, s.flags.merge(nil), s.flags.timeout)
	// Without a TTL, a server's space would long outlive a solve that is killed.
	runner.Options.TTLSeconds = new(int64((runner.Timeout + time.Hour).Seconds()))
	if s.flags.spaceID != "" {
		target, err := spaces.Find(ctx, s.flags.spaceID)
		if err != nil {
			return err
		}
		runner.Spaces = agent.Reuse(spaces, target)
		info := target.Info()
		runner.Options.Policy, runner.Options.PolicyOverrides = info.Policy, info.PolicyOverrides
		runner.Options.Capabilities, runner.Options.Secrets = info.Capabilities, info.Secrets
		solver.Secrets = tool.SecretsOf(info)
	}
	s.warnOfMountedCredentials(s.flags)
	runner.Prepare = func(ctx context.Context, target host.Space) error {
		return s.copyIn(ctx, target, s.flags)
	}
	solver.Runner = runner
	if s.flags.out != "" {
		solver.Collect = func(ctx context.Context, target host.Space) error {
			err := s.copyOut(ctx, target, ".", s.flags.out, s.flags)
			if isPartialCopy(err) { // a resumed task would miss the same files, so the attempt's result stands
				s.partialCopy, err = err, nil
			}
			return err
		}
	}
	return solver.DescribeGrants(ctx)
}

func (s *solveRun) runTask(ctx context.Context, ledger tasks.Ledger, solver solve.Engine) error {
	command, err := s.encodeFlags()
	if err != nil {
		return err
	}
	var state *solve.State
	if s.resume == "" {
		state, err = ledger.Create(ctx, localUser, s.options, command)
	} else {
		state, err = ledger.Claim(ctx, s.resume, s.options.MaxAttempts, command)
	}
	if err != nil {
		return err
	}
	s.printProgress(fmt.Sprintf("Task %s, with %s", state.ID, solver.Model.Name()), "")
	limit := state.Limit
	err = ledger.Work(ctx, solver, state, func(event protocol.TaskEvent) { s.showEvent(event, limit) })
	return s.printOutcome(state.Task(), cmp.Or(err, s.partialCopy))
}
