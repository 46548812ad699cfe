package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/cli/batch"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// backlogPerJob is how many finished runs may wait behind a slow one, to be printed in order.
	backlogPerJob = 4
	maxJobs       = 1024
	maxBatchPool  = 8
)

func (a *app) runCommand() *cobra.Command {
	b := &batchRun{app: a, jobs: 1}
	command := &cobra.Command{
		Use:   "run [flags] FILE",
		Short: "Run operations messages, each in a fresh space",
		Long: `Run operations messages, each in a fresh space, and print one run per line in
input order. FILE holds a message, an array of them, or JSON Lines; - is stdin.

Exits 0 if every operation succeeded, 1 if not, and 2 on bad input.`,
		Example: `  echo '{"operations": [{"type": "shell", "command": "uname -a"}]}' | spaces run -
  spaces run --jobs 4 --timeout 10s programs.jsonl`,
		Args: argsBetween(1, 1),
		RunE: interruptible(func(ctx context.Context, args []string) error { return b.run(ctx, args[0]) }),
	}
	parsedFlag(command.Flags(), &b.jobs, config.ParseCount, "jobs", "`number` of messages to run at once (default 1)")
	b.flags = addRunnerFlags(command.Flags(),
		"`duration` allowed to each command that gives no timeout (default: the policy's)")
	return command
}

// A batchRun is one use of the run command.
type batchRun struct {
	*app
	flags  *spaceFlags
	jobs   int
	name   string
	spaces host.Host
	// shared is the space that --space names, if any.
	shared host.Space
}

// A result answers one message. It has a run, an error, or both.
type result struct {
	line int
	run  protocol.Run
	err  error
}

func (b *batchRun) run(ctx context.Context, path string) error {
	if b.jobs > maxJobs {
		return badInputf("--jobs is at most %d", maxJobs)
	}
	if slices.Contains([]string{".py", ".js", ".ts", ".sh"}, filepath.Ext(path)) {
		b.note("warning: run reads operations in JSON; to run a program: spaces exec --copy %s -- COMMAND",
			shellrule.Join([]string{path}))
	}
	input := b.stdin
	b.name = "stdin"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return badInput{err}
		}
		defer file.Close()
		input, b.name = file, path
	}
	if b.jobs > 1 {
		b.flags.engine.Service.PoolSize = min(2*b.jobs, maxBatchPool)
	} else {
		b.flags.engine.SkipTrial = true
	}
	return b.withHost(ctx, b.flags, func(spaces host.Host) error {
		b.spaces = spaces
		if b.flags.spaceID == "" {
			return b.runAll(ctx, input)
		}
		return b.inSpace(ctx, spaces, b.flags, func(target host.Space) error {
			b.shared = target
			return b.runAll(ctx, input)
		})
	})
}

// runAll prints results in input order, and returns only when no message is running.
func (b *batchRun) runAll(ctx context.Context, input io.Reader) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pending := make(chan chan result, b.jobs*backlogPerJob)
	go b.dispatch(ctx, readItems(ctx, input), pending)

	worst, empty := exitCode(0), true
	for next := range pending {
		answer := <-next
		empty = false
		if ctx.Err() != nil {
			continue
		}
		if answer.run.ID != "" {
			if err := b.printJSON(answer.run); err != nil {
				stop(err)
			}
			if !answer.run.Succeeded() {
				worst = max(worst, exitFailed)
			}
		}
		if answer.err != nil {
			b.note("%s: line %d: %v", b.name, answer.line, explain(answer.err))
			worst = max(worst, failureCode(answer.err))
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case empty:
		return badInputf(`%s holds no message; one looks like {"operations": [{"type": "shell", "command": "ls"}]}`,
			b.name)
	case worst != 0:
		return worst
	}
	return nil
}

// readItems reads in the background, since a read of stdin cannot be cancelled.
func readItems(ctx context.Context, input io.Reader) <-chan batch.Item {
	items := make(chan batch.Item)
	go func() {
		defer close(items)
		reader, line := batch.NewReader(input), 1
		for {
			item, err := reader.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				item = batch.Item{Line: line, Err: err}
			}
			line = item.Line
			select {
			case items <- item:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return items
}

// dispatch starts each item when a job is free, and queues the channel on which its result will come.
func (b *batchRun) dispatch(ctx context.Context, items <-chan batch.Item, pending chan<- chan result) {
	defer close(pending)
	next := func() (item batch.Item, ok bool) {
		select {
		case item, ok = <-items:
		case <-ctx.Done():
		}
		return item, ok
	}
	busy := make(chan struct{}, b.jobs)
	start := func(item batch.Item, out string) {
		answer := make(chan result, 1)
		pending <- answer
		busy <- struct{}{}
		go func() {
			run, err := b.runOne(ctx, item, out)
			answer <- result{line: item.Line, run: run, err: err}
			<-busy
		}()
	}
	position := 0
	numberedOut := func() string {
		position++
		if b.flags.out == "" {
			return ""
		}
		return filepath.Join(b.flags.out, strconv.Itoa(position))
	}

	item, ok := next()
	// Workspaces get a directory each, unless there is only one.
	if ok && b.flags.out != "" && b.flags.spaceID == "" {
		first := item
		item, ok = next()
		if ok {
			start(first, numberedOut())
		} else {
			start(first, b.flags.out)
		}
	}
	for ; ok; item, ok = next() {
		start(item, numberedOut())
	}
}

func (b *batchRun) runOne(ctx context.Context, item batch.Item, out string) (run protocol.Run, err error) {
	if item.Err != nil {
		return run, badInput{item.Err}
	}
	if ctx.Err() != nil {
		return run, ctx.Err()
	}
	message := item.Message
	for i := range message.Operations {
		operation := &message.Operations[i]
		if operation.Type == protocol.OpShell || operation.Type == protocol.OpCode {
			if b.flags.spaceID != "" && operation.Type == protocol.OpShell { // the space was made without --env
				operation.Env = mergeEnv(b.flags.options.Env, operation.Env)
			}
			if operation.Timeout == 0 {
				operation.Timeout = milliseconds(b.flags.timeout)
			}
		}
	}
	options := b.flags.merge(message.Space)
	switch {
	case b.flags.spaceID != "" && message.Space != nil:
		err = badInputf(`"space" describes a new space, so it cannot go with --space`)
	case b.flags.spaceID != "":
		run, err = b.shared.Run(ctx, message.Message, space.Observer{})
	case out == "" && len(b.flags.copies) == 0:
		message.Space = &options
		run, err = b.spaces.RunOnce(ctx, message)
	default:
		run, err = b.runWithFiles(ctx, message.Message, options, out)
	}
	run.InputID = message.ID
	return run, err
}

// runWithFiles runs a message in a new space, between --copy and the copy to out.
func (b *batchRun) runWithFiles(
	ctx context.Context, message protocol.Message, options protocol.SpaceOptions, out string,
) (run protocol.Run, _ error) {
	target, err := b.spaces.Create(ctx, options)
	if err != nil {
		return run, err
	}
	defer b.discard(ctx, target)
	err = b.withFiles(ctx, target, b.flags, out, func() (err error) {
		run, err = target.Run(ctx, message, space.Observer{})
		return err
	})
	return run, err
}
