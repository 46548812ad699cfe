package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/remote"
)

// newClient returns a client of the server that the environment or the data directory names.
func (a *app) newClient() (*client.Client, error) {
	credentials, err := config.LoadCredentials(config.APIKeyVariable, config.BaseURLVariable)
	if err != nil {
		return nil, badInput{err}
	}
	if credentials.Warning != "" {
		a.note("warning: %s", credentials.Warning)
	}
	// No retries: a person would rather hear at once that a server is full or down.
	return client.New(client.Options{
		BaseURL: credentials.BaseURL, APIKey: credentials.APIKey, DataDir: a.config.DataDir, RetryFor: -1,
	})
}

func (a *app) remoteHost(server *client.Client) host.Host { return remote.New(server, a.note) }

// onServer adapts a command that works with a server's spaces.
func (a *app) onServer(
	run func(ctx context.Context, server *client.Client, args []string) error,
) func(*cobra.Command, []string) error {
	return interruptible(func(ctx context.Context, args []string) error {
		server, err := a.newClient()
		if err != nil {
			return err
		}
		return run(ctx, server, args)
	})
}
