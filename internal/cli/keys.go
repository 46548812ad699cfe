package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/store"
)

// A keyView is a key as --json prints it.
type keyView struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Admin     bool       `json:"admin"`
	CreatedAt time.Time  `json:"createdAt"`
	RevokedAt *time.Time `json:"revokedAt,omitempty"`
	Secret    string     `json:"key,omitempty"`
}

func viewKey(key store.Key, secret string) keyView {
	return keyView{
		ID: key.ID, Name: key.Name, Admin: key.Admin,
		CreatedAt: key.CreatedAt, RevokedAt: key.RevokedAt, Secret: secret,
	}
}

func (a *app) keysCommand() *cobra.Command {
	keys := &cobra.Command{
		Use:   "keys",
		Short: "Make, list and revoke API keys",
		Long: "Make, list and revoke API keys. These commands open the server's database, and\n" +
			"take effect at once whether or not it is running.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	config.AddFlags(keys.PersistentFlags(), config.Store)
	create := &cobra.Command{
		Use: "create [flags] NAME", Short: "Make a key, and print it this once", Args: argsBetween(1, 1),
	}
	admin := create.Flags().Bool("admin", false, "let the key see every key's spaces, and the metrics")
	create.RunE = a.onStore(func(ctx context.Context, records *store.Store, args []string) error {
		key, secret, err := records.CreateKey(ctx, args[0], *admin)
		if err != nil {
			return err
		}
		return a.printResult(viewKey(key, secret), []string{secret})
	})
	keys.AddCommand(create,
		&cobra.Command{
			Use: "ls", Aliases: []string{"list"}, Short: "List keys",
			Args: argsBetween(0, 0), RunE: a.onStore(a.listKeys),
		},
		&cobra.Command{
			Use: "revoke [flags] ID|NAME", Short: "Stop a key from working, and end all that it has open",
			Args: argsBetween(1, 1), RunE: a.onStore(a.revokeKey),
		},
	)
	return keys
}

func (a *app) onStore(
	run func(ctx context.Context, records *store.Store, args []string) error,
) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		dir, err := datadir.Open(a.config.DataDir)
		if err != nil {
			return err
		}
		records, err := engine.OpenStore(command.Context(), a.config, dir)
		if err != nil {
			return err
		}
		return errors.Join(run(command.Context(), records, args), records.Close())
	}
}

func (a *app) listKeys(ctx context.Context, records *store.Store, _ []string) error {
	keys, err := records.ListKeys(ctx)
	if err != nil {
		return err
	}
	views, rows := []keyView{}, [][]string{{"ID", "NAME", "ADMIN", "CREATED", "REVOKED"}}
	for _, key := range keys {
		views = append(views, viewKey(key, ""))
		rows = append(rows, []string{
			key.ID, key.Name, strconv.FormatBool(key.Admin),
			formatTime(&key.CreatedAt, ""), formatTime(key.RevokedAt, "-"),
		})
	}
	return a.printResult(views, rows...)
}

func (a *app) revokeKey(ctx context.Context, records *store.Store, args []string) error {
	key, err := records.RevokeKey(ctx, args[0])
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("no live key has the id or name %q; see: spaces keys ls", args[0])
	}
	if err != nil {
		return err
	}
	return a.printResult(viewKey(key, ""), []string{key.ID})
}
