package cli

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/host/preview"
	"github.com/agent-spaces/spaces/internal/tool"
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
		Args: takes(0, 1),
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
		return blameSignal(ctx, a.withService(ctx, flags, 0, func(spaces service) error {
			if server, ok := spaces.(*remote); ok {
				return a.remoteDesktop(ctx, server, flags)
			}
			options := flags.fill(nil)
			options.TTLSeconds = new(int64(0))
			return a.inSpace(ctx, spaces, flags, options, flags.out, func(target protocol.Space) error {
				return a.localDesktop(ctx, spaces.(*local), target.ID, flags.timeout, signals)
			})
		}))
	}
	return command
}

func (a *app) remoteDesktop(ctx context.Context, server *remote, flags *spaceFlags) (err error) {
	if flags.spaceID == "" {
		made, createErr := server.CreateSpace(ctx, flags.fill(nil))
		if createErr != nil {
			return createErr
		}
		flags.spaceID = made.ID
		defer func() {
			if err != nil {
				a.discard(ctx, server, made.ID)
			}
		}()
	}
	return a.inSpace(ctx, server, flags, protocol.SpaceOptions{}, "", func(target protocol.Space) error {
		links, err := server.OpenDesktop(ctx, target.ID)
		if err != nil {
			return err
		}
		return a.printDesktop(target.ID, links)
	})
}

// localDesktop takes a signal for the desktop's ordinary end, after which --out is filled.
func (a *app) localDesktop(ctx context.Context, l *local, id string, timeout time.Duration, signals *relay) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	previews, server := l.previewServer()
	go server.Serve(listener) //nolint:errcheck // it ends with the command
	defer server.Close()
	address := url.URL{Scheme: "http", Host: listener.Addr().String()}
	target, err := l.spaces.Space(ctx, l.user, id)
	if err != nil {
		return err
	}
	links, err := desktop.Request{
		Previews: previews, Target: target, Space: tool.Local{Service: l.spaces, Caller: l.user, ID: id},
		Server: address, LocalPort: address.Port(), TTL: time.Duration(localURLSeconds) * time.Second,
	}.Open(ctx)
	if err != nil {
		return err
	}
	signals.forwarding.Store(true)
	defer signals.forwarding.Store(false)
	if err := a.printDesktop(id, links); err != nil {
		return err
	}
	a.note("press Ctrl-C to end the space")
	var timeUp <-chan time.Time
	if timeout > 0 {
		timeUp = time.After(timeout)
	}
	select {
	case <-signals.forwarded:
	case <-timeUp:
	case <-ctx.Done():
	}
	return nil
}

// previewServer is silent: what a program in a space makes it log must not reach the terminal.
func (l *local) previewServer() (*preview.Handler, *http.Server) {
	previews := &preview.Handler{Service: l.spaces, Logger: slog.New(slog.DiscardHandler)}
	return previews, &http.Server{
		Handler: previews, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn),
	}
}

func (a *app) printDesktop(id string, links protocol.Desktop) error {
	result := struct {
		SpaceID string `json:"spaceId"`
		protocol.Desktop
	}{id, links}
	return a.printResult(result, []string{"Space", id}, []string{"Desktop", links.VNCURL}, []string{"Editor", links.EditorURL}, []string{"DevTools", links.CDPURL})
}
