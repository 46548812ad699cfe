package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

// execUserShell is not a login shell, since /etc/profile would replace the space's PATH.
const execUserShell = `exec "$SHELL"`

func (a *app) shellCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "shell [flags] [SPACE]",
		Short: "Open a shell in a fresh space, or in a server's",
		Long: `Open a shell in a fresh space, or in the server's space with the given id.

If stdin is not a terminal, the shell runs it as a script. Exits with the shell's
code, and with 125 when spaces itself fails or refuses.`,
		Example: `  spaces shell --copy . --allow-net example.com
  spaces shell "$(spaces create)"`,
		Args: argsBetween(0, 1),
	}
	flags := addRunnerFlags(command.Flags(), "end the shell after this `duration` (default: never)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := flags.takeSpace(args); err != nil {
			return err
		}
		if a.json && a.canPrompt() {
			return badInputf("--json cannot go with a terminal; pipe a script in, or use: spaces exec")
		}
		ctx, signals := relaySignals(command.Context())
		flags.engine.SkipTrial, flags.anyUser = true, true
		return orSignalExit(ctx, a.withHost(ctx, flags, func(spaces host.Host) error {
			return a.inSpace(ctx, spaces, flags, func(target host.Space) error {
				if a.canPrompt() {
					return a.runInteractive(ctx, target, flags)
				}
				flags.shellInput = true
				return a.exec(ctx, target, flags, []string{"sh", "-c", execUserShell}, signals)
			})
		}))
	}
	return command
}

// runInteractive joins the user's terminal to a shell in the space.
func (a *app) runInteractive(ctx context.Context, target host.Space, flags *spaceFlags) error {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	shell, release, err := target.OpenTerminal(ctx, protocol.ProcessOptions{
		Command: execUserShell, User: flags.options.User, PTY: true, TerminalSize: a.terminalSize(),
		Env: mergeEnv(map[string]string{"TERM": terminalType()}, flags.options.Env),
	})
	if err != nil {
		return err
	}
	defer release()
	if flags.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, flags.timeout)
		defer cancel()
	}
	code, err := a.relayTerminal(ctx, shell, resized)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		a.note("the shell timed out after %s; allow more with --timeout", flags.timeout)
		return exitCode(exitTimedOut)
	case err != nil || code == 0:
		return err
	}
	return exitCode(code)
}

func (a *app) relayTerminal(ctx context.Context, shell host.Terminal, resized <-chan os.Signal) (int, error) {
	defer a.log.pause()()
	descriptor := int(a.stdin.Fd())
	before, err := term.MakeRaw(descriptor)
	if err != nil {
		return 0, fmt.Errorf("set up the terminal: %w", err)
	}
	defer term.Restore(descriptor, before) //nolint:errcheck // it fails only for a terminal that is gone
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	// Errors of Write and Resize are ignored, since Follow then fails with the cause.
	go func() {
		keys := make([]byte, 32<<10)
		for {
			n, err := a.stdin.Read(keys)
			if err != nil {
				stop(signalExitCode(syscall.SIGHUP))
				return
			}
			_ = shell.Write(ctx, keys[:n])
		}
	}()
	go func() {
		for {
			select {
			case <-resized:
				_ = shell.Resize(ctx, a.terminalSize())
			case <-ctx.Done():
				return
			}
		}
	}()
	code, err := shell.Follow(ctx, func(data []byte, dropped int64) error {
		if dropped > 0 {
			fmt.Fprintf(a.stderr, "\r\nspaces: %d bytes of output came too fast to show\r\n", dropped)
		}
		_, err := pipeWriter{a.stdout}.Write(data)
		return err
	})
	return code, orSignalExit(ctx, err)
}

// terminalSize is zero, which asks for the default, where it is not known.
func (a *app) terminalSize() (size protocol.TerminalSize) {
	if cols, rows, err := term.GetSize(int(a.stdin.Fd())); err == nil {
		size.Cols, size.Rows = cols, rows
	}
	return size
}

// terminalType is the user's, if an image is likely to know it.
func terminalType() string {
	const fallback = "xterm-256color"
	name := cmp.Or(os.Getenv("TERM"), fallback)
	switch strings.TrimSuffix(name, "-256color") {
	case "xterm", "screen", "tmux", "linux", "vt100", "vt220", "dumb":
		return name
	}
	return fallback
}
