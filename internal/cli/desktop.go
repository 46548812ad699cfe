package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) desktopCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "desktop [flags] [SPACE]",
		Short: "Start a browser and VS Code in a space, and print their links",
		Long: `Start a display with Chromium, and VS Code, in the server's space with the given
id. Whoever has one of the links can run commands there.

With no id the space is a fresh one that lasts until Ctrl-C, or with --remote a new
one on the server, which stays.`,
		Example: `  spaces desktop --copy . --allow-net example.com --out edited
  spaces desktop "$(spaces create)"`,
		Args: argsBetween(0, 1),
	}
	flags := addRunnerFlags(command.Flags(), "end a local desktop after this `duration` (default: never)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := flags.takeSpace(args); err != nil {
			return err
		}
		switch {
		case flags.remote && (flags.out != "" || flags.timeout > 0):
			return badInputf("--out and --timeout are for a local desktop; a server's goes on after this command")
		case flags.spaceID != "" && len(flags.options.Env) > 0:
			return badInputf("--env cannot reach the desktop of a space that exists; set it where the space is made")
		}
		ctx, signals := relaySignals(command.Context())
		return orSignalExit(ctx, a.withHost(ctx, flags, func(spaces host.Host) error {
			return a.desktop(ctx, spaces, flags, signals)
		}))
	}
	return command
}

// desktop prints the links. A space that outlives this command is then left running, and a scratch one is waited on.
func (a *app) desktop(ctx context.Context, spaces host.Host, flags *spaceFlags, signals *signalRelay) error {
	target, release, err := a.openSpace(ctx, spaces, flags, flags.merge(nil))
	if err != nil {
		return err
	}
	err = a.withFiles(ctx, target, flags, flags.out, func() error {
		links, err := target.OpenDesktop(ctx)
		if err != nil {
			return err
		}
		// From here a signal is the desktop's ordinary end, after which --out is filled.
		signals.forwarding.Store(true)
		defer signals.forwarding.Store(false)
		if err := a.printDesktop(target.Info().ID, links); err != nil {
			return err
		}
		if target.Scratch() {
			a.note("press Ctrl-C to end the space")
			waitForSignal(ctx, signals, flags.timeout)
		}
		return nil
	})
	if err != nil || target.Scratch() {
		release()
	}
	return err
}

// waitForSignal also returns after the timeout, unless that is zero.
func waitForSignal(ctx context.Context, signals *signalRelay, timeout time.Duration) {
	var timeUp <-chan time.Time
	if timeout > 0 {
		timeUp = time.After(timeout)
	}
	select {
	case <-signals.forwarded:
	case <-timeUp:
	case <-ctx.Done():
	}
}

func (a *app) printDesktop(id string, links protocol.Desktop) error {
	result := struct {
		SpaceID string `json:"spaceId"`
		protocol.Desktop
	}{id, links}
	return a.printResult(result, []string{"Space", id}, []string{"Desktop", links.VNCURL},
		[]string{"Editor", links.EditorURL}, []string{"DevTools", links.CDPURL})
}
