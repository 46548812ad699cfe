package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/server"
	"github.com/agent-spaces/spaces/internal/server/rest"
)

func (a *app) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the REST API and the web console",
		Long: `Serve the REST API and the web console until SIGTERM or SIGINT.
AGENT_SPACES_API_KEY, if set, is an admin key. Otherwise the first start makes
one, and saves it where this user's commands and SDKs find it. The new key, and
a link that signs in to the console, are printed only to a terminal or under
--json. For another link, run: spaces console`,
		Args: argsBetween(0, 0),
		RunE: interruptible(func(ctx context.Context, _ []string) error { return a.serve(ctx) }),
	}
	command.Flags().SortFlags = false
	for _, scope := range []config.Scope{config.Server, config.Store, config.Sandboxes} {
		config.AddFlags(command.Flags(), scope)
	}
	return command
}

func (a *app) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: a.config.LogLevel}
	format := a.config.LogFormat
	if format == "text" || format == "auto" && term.IsTerminal(syscall.Stderr) {
		return slog.New(slog.NewTextHandler(a.stderr, options))
	}
	return slog.New(slog.NewJSONHandler(a.stderr, options))
}

func (a *app) serve(ctx context.Context) error {
	audience := server.Log
	if term.IsTerminal(syscall.Stdout) {
		audience = server.Terminal
	} else if a.json {
		audience = server.Script
	}
	return server.Run(ctx, server.Config{
		Settings: a.config, Version: version(), Logger: a.newLogger(),
		Progress: a.progress.show, Audience: audience, Announce: a.printAnnouncement,
	})
}

func (a *app) printAnnouncement(started server.Announcement) {
	notice := struct {
		URL        string `json:"url"`
		DocsURL    string `json:"docsUrl"`
		ConsoleURL string `json:"consoleUrl"`
		AdminKey   string `json:"adminKey,omitempty"`
	}{started.URL, started.URL + "/v1/docs", cmp.Or(started.SignInLink, started.URL+"/"), started.NewKey}
	rows := [][]string{{"Listening on", notice.URL}, {"API docs at", notice.DocsURL}}
	saved := "saved in " + started.NewKeyFile
	if started.NewKey != "" {
		rows = append(rows, []string{"Admin key", started.NewKey}, []string{"", "shown this once, and " + saved})
	} else if started.NewKeyFile != "" {
		rows = append(rows, []string{"Admin key", saved})
	}
	hint := "for a link that signs in, run: spaces console"
	if started.SignInLink != "" {
		hint = fmt.Sprintf("signs in as admin, once, within %.0f minutes", rest.SignInLinkTTL.Minutes())
	}
	// The console comes last, since scripts may count the lines before it.
	rows = append(rows, []string{"Console at", notice.ConsoleURL}, []string{"", hint})
	_ = a.printResult(notice, rows...) // a server needs no reader on its stdout
}
