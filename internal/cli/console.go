package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs in to a server's web console",
		Long: `Print a new link to a server's web console. It signs one browser in, within ten
minutes, with the rights of the key that this command uses: AGENT_SPACES_API_KEY,
or else the admin key that the local server saved.`,
		Args: argsBetween(0, 0),
		RunE: interruptible(func(ctx context.Context, _ []string) error {
			server, err := a.newClient()
			if err != nil {
				return err
			}
			link, err := server.CreateSignInLink(ctx)
			if err != nil {
				return err
			}
			return a.printResult(map[string]string{"consoleUrl": link}, []string{link})
		}),
	}
}
