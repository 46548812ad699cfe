package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/space/vault"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) secretsCommand() *cobra.Command {
	secrets := &cobra.Command{
		Use:     "secrets",
		Aliases: []string{"secret"},
		Short:   "Store secrets that code in a space can use but never read",
		Long: `Store secrets that code in a space can send to certain hosts, and never read.
Grant one with --secret VAR=NAME. Those of the data directory serve local commands
and the admin key of a server on it. With --remote they are your API key's.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	config.AddFlags(secrets.PersistentFlags(), config.Store)
	list := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List secrets, without their values", Args: argsBetween(0, 0),
	}
	a.runOnSecrets(list, a.listSecrets)
	remove := &cobra.Command{
		Use: "rm [flags] NAME...", Aliases: []string{"remove"}, Short: "Delete secrets, in live spaces too",
		Args: argsBetween(1, math.MaxInt),
	}
	a.runOnSecrets(remove, a.removeSecrets)
	secrets.AddCommand(a.secretsSetCommand(), list, remove, &cobra.Command{
		Use:   "reset [flags] FINGERPRINT",
		Short: "Delete every API key's secrets, so that a new encryption key can be used",
		Long: `Delete every API key's secrets and the certificate authority from the database,
after their encryption key is lost. The error that says so gives its FINGERPRINT.
Then restart the servers, and set the secrets again.`,
		Args: argsBetween(1, 1), RunE: a.onStore(a.resetSecrets),
	})
	return secrets
}

// A secretStore is a server, or the data directory's vault.
type secretStore struct {
	put    func(ctx context.Context, name string, options protocol.SecretOptions) (protocol.Secret, error)
	list   func(ctx context.Context) ([]protocol.Secret, error)
	delete func(ctx context.Context, name string) error
}

// runOnSecrets gives a command the flag --remote, and has it work on the secrets which that chooses.
func (a *app) runOnSecrets(command *cobra.Command, run func(context.Context, secretStore, []string) error) {
	remote := command.Flags().Bool("remote", false, "use your API key's secrets on the server")
	command.RunE = interruptible(func(ctx context.Context, args []string) error {
		if *remote {
			if command.Flags().Changed("database") {
				return badInputf("--database is the server's choice, so it cannot go with --remote")
			}
			server, err := a.newClient()
			if err != nil {
				return err
			}
			return run(ctx, secretStore{
				put: server.PutSecret, list: a.remoteHost(server).Secrets, delete: server.DeleteSecret,
			}, args)
		}
		dir, err := datadir.Open(a.config.DataDir)
		if err != nil {
			return err
		}
		records, err := engine.OpenStore(ctx, a.config, dir)
		if err != nil {
			return err
		}
		local := vault.New(records, dir, vault.Options{Key: a.config.SecretsKey})
		return errors.Join(run(ctx, localSecrets(local), args), records.Close())
	})
}

func localSecrets(secrets *vault.Vault) secretStore {
	return secretStore{
		put: func(ctx context.Context, name string, options protocol.SecretOptions) (protocol.Secret, error) {
			return secrets.Put(ctx, localUser, name, options)
		},
		list:   func(ctx context.Context) ([]protocol.Secret, error) { return secrets.List(ctx, localUser) },
		delete: func(ctx context.Context, name string) error { return secrets.Delete(ctx, localUser, name) },
	}
}

func (a *app) secretsSetCommand() *cobra.Command {
	var options protocol.SecretOptions
	command := &cobra.Command{
		Use:   "set [flags] NAME --host HOST",
		Short: "Store or replace a secret, whose value comes from stdin or a prompt",
		Example: `  gh auth token | spaces secrets set github --host github.com --host api.github.com
  spaces secrets set openai --host api.openai.com --header 'Authorization: Bearer {}'`,
		// All that can be is checked before a person is asked for the value.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || strings.Contains(args[0], "=") {
				return errors.New("give the secret's name alone; its value comes from stdin or a prompt")
			}
			if len(options.Hosts) == 0 {
				return errors.New("name the hosts that the secret may be sent to, as in: --host api.github.com")
			}
			if err := protocol.CheckSecretName("", args[0]); err != nil {
				return err
			}
			return vault.Check(egress.Secret{Value: "later", Hosts: options.Hosts, Header: options.Header})
		},
	}
	command.Flags().StringSliceVar(&options.Hosts, "host", nil,
		"a `host` that it may be sent to, such as api.github.com or *.example.com:8443; may be repeated")
	command.Flags().StringVar(&options.Header, "header", "",
		"a `header` to set on every request to those hosts, with {} for the value")
	a.runOnSecrets(command, func(ctx context.Context, secrets secretStore, args []string) (err error) {
		if options.Value, err = a.readSecretValue(ctx, args[0]); err != nil {
			return err
		}
		secret, err := secrets.put(ctx, args[0], options)
		if err != nil {
			return err
		}
		return a.printResult(secret, []string{secret.Name})
	})
	return command
}

func (a *app) listSecrets(ctx context.Context, from secretStore, _ []string) error {
	secrets, err := from.list(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "HOSTS", "UPDATED", "HEADER"}}
	for _, secret := range secrets {
		rows = append(rows, []string{
			secret.Name, strings.Join(secret.Hosts, ","), formatTime(&secret.UpdatedAt, ""), cmp.Or(secret.Header, "-"),
		})
	}
	return a.printResult(secrets, rows...)
}

func (a *app) removeSecrets(ctx context.Context, secrets secretStore, names []string) error {
	return a.forEachSpace("remove", names, func(name string) error { return secrets.delete(ctx, name) })
}

func (a *app) resetSecrets(ctx context.Context, records *store.Store, args []string) error {
	authority, err := records.GetAuthority(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return errors.New("the database has nothing encrypted; check --data-dir and --database")
	}
	if err != nil {
		return err
	}
	if args[0] != authority.Fingerprint {
		return fmt.Errorf("nothing was deleted: the database's secrets are encrypted under the key %s",
			authority.Fingerprint)
	}
	if err := records.DeleteEncrypted(ctx, authority.Fingerprint); err != nil {
		return err
	}
	a.note("deleted all secrets; restart the servers, and set the secrets again")
	return nil
}
