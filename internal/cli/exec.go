package cli

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) execCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run one command in a fresh space",
		Long: `Run one command in a fresh space, with stdin, stdout and stderr connected.

Exits with the command's code; 124 on timeout, 137 when out of memory, and 125
when spaces itself fails or refuses. A command that needs approval is asked about
if stdin is a terminal, and denied if not.`,
		Example: `  spaces exec -- python3 -c 'print(6 * 7)'
  spaces exec --memory 256m --timeout 10s --copy . --out results -- sh build.sh`,
		Args: argsBetween(1, math.MaxInt),
	}
	command.Flags().SetInterspersed(false) // all that follows the program is the program's
	flags := addRunnerFlags(command.Flags(),
		"kill the command after this `duration` (default: never; on a server, the most that the policy allows)")
	command.RunE = func(command *cobra.Command, argv []string) error {
		ctx, signals := relaySignals(command.Context())
		flags.engine.SkipTrial, flags.anyUser = true, true
		return orSignalExit(ctx, a.withHost(ctx, flags, func(spaces host.Host) error {
			return a.inSpace(ctx, spaces, flags, func(target host.Space) error {
				return a.exec(ctx, target, flags, argv, signals)
			})
		}))
	}
	return command
}

func (a *app) exec(
	ctx context.Context, target host.Space, flags *spaceFlags, argv []string, signals *signalRelay,
) error {
	command := space.Command{
		Argv: argv, Timeout: flags.timeout, Signals: signals.forwarded, Typed: flags.shellInput,
		Stdin: commandInput(a.stdin), Stdout: pipeWriter{a.stdout}, Stderr: pipeWriter{a.stderr},
	}
	if flags.spaceID != "" { // the space was made without --env and --user
		command.Env, command.User = flags.options.Env, flags.options.User
	}
	interactive := a.canPrompt()
	if interactive {
		keyboard := &sharedInput{source: a.stdin}
		command.Stdin = keyboard
		command.Approve = func(ctx context.Context, pending protocol.PendingApproval) protocol.Approval {
			// During a question, a signal is for this process.
			defer signals.forwarding.Store(signals.forwarding.Swap(false))
			typed, release := keyboard.borrow()
			defer release()
			return a.ask(ctx, typed, pending)
		}
	}
	var stdout, stderr capture
	if a.json {
		command.Stdout, command.Stderr = &stdout, &stderr
	}
	signals.forwarding.Store(true)
	event, err := target.Exec(ctx, host.Command{Command: command, Interactive: interactive})
	signals.forwarding.Store(false)
	if err != nil && !event.OutOfMemory { // under gVisor that ends the sandbox too
		return errors.Join(err, a.printDenial(err))
	}
	a.noteBlocked(event.BlockedHosts, flags)
	if a.json {
		event.Command, event.Truncated = strings.Join(argv, " "), stdout.truncated || stderr.truncated
		event.Stdout, event.StdoutBase64 = stdout.text()
		event.Stderr, event.StderrBase64 = stderr.text()
		if err := a.printJSON(event); err != nil {
			return err
		}
	}
	switch {
	case event.TimedOut:
		a.note("the command timed out after %.1fs; allow more with --timeout", float64(event.DurationMs)/1000)
		return exitCode(exitTimedOut)
	case event.OutOfMemory:
		a.note("the command ran out of memory at %d MiB; allow more with --memory", target.Info().Limits.MemoryMB)
		if event.ExitCode == 0 { // it survived the OOM kill of one of its processes
			return nil
		}
		return exitCode(exitOutOfMemory)
	case event.ExitCode == 0:
		return nil
	case event.DiskFull:
		a.note("the space's disk is full at %d MiB; allow more with --disk", target.Info().Limits.DiskMB)
	default:
		a.noteCommonMistake(argv, event.ExitCode, flags)
	}
	return exitCode(event.ExitCode)
}

// noteCommonMistake explains the two failures that most people meet first.
func (a *app) noteCommonMistake(argv []string, code int, flags *spaceFlags) {
	const notFound = 127
	if code == notFound && len(argv) == 1 && strings.Contains(argv[0], " ") {
		a.note("the command runs with no shell; for one: spaces exec -- %s",
			shellrule.Join([]string{"sh", "-c", argv[0]}))
		return
	}
	if flags.spaceID != "" || flags.options.Image != "" ||
		len(flags.copies)+len(flags.mounts)+len(flags.options.Volumes) > 0 {
		return // the file may be there
	}
	for _, arg := range argv {
		info, err := os.Stat(arg)
		if err == nil && info.Mode().IsRegular() && filepath.IsLocal(arg) && (arg != argv[0] || code == notFound) {
			a.note("a space starts empty; if the command needs your %s, give --copy .", shellrule.Join([]string{arg}))
			return
		}
	}
}

// printDenial gives a script that asked for JSON the event of a command that the policy refused.
func (a *app) printDenial(err error) error {
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !a.json || !ok || refusal.Code != protocol.CodePolicyDenied {
		return nil
	}
	event := protocol.Event{
		Type: protocol.EventPolicyDenied, Timestamp: time.Now().UTC(), OperationType: protocol.OpShell,
	}
	event.Rule, _ = refusal.Details["rule"].(string)
	event.Reason, _ = refusal.Details["reason"].(string)
	event.Suggestion, _ = refusal.Details["suggestion"].(string)
	return a.printJSON(event)
}

func (a *app) noteBlocked(hosts []string, flags *spaceFlags) {
	if len(hosts) == 0 {
		return
	}
	advice := "allow a host with --allow-net " + shellrule.Join(hosts[:1])
	if flags.spaceID != "" {
		advice = "see why with `spaces audit " + flags.spaceID +
			"`, or make a space with --allow-net " + shellrule.Join(hosts[:1])
	}
	a.note("%s", termtext.Line("the space was kept from "+strings.Join(hosts, ", ")+"; "+advice))
}

// commandInput returns stdin, or nil where reading it would do harm:
// a background job gets SIGTTIN, and is stopped, if it reads its terminal.
func commandInput(stdin *os.File) io.Reader {
	descriptor := int(stdin.Fd())
	if mode, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFL, 0); err != nil ||
		mode&unix.O_ACCMODE == unix.O_WRONLY {
		return nil // as nohup leaves it
	}
	if _, err := unix.IoctlGetWinsize(descriptor, unix.TIOCGWINSZ); err != nil {
		return stdin // not a terminal
	}
	foreground, err := unix.IoctlGetInt(descriptor, unix.TIOCGPGRP)
	if !errors.Is(err, syscall.ENOTTY) && foreground != syscall.Getpgrp() {
		return nil
	}
	return stdin
}
