package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) createCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "create [flags] [NAME]",
		Short:   "Make a space on the server, and print its id",
		Example: "  id=$(spaces create demo --ttl 1h --copy ./src)\n  spaces exec --space $id -- ls src",
		Args:    argsBetween(0, 1),
	}
	flags := addSpaceFlags(command.Flags())
	options := &flags.options
	command.Flags().StringVar(&options.Image, "image", "", "`name` of the image (default: the server's)")
	command.Flags().StringVar(&options.Name, "name", "", "the space's `name`, if not given as NAME")
	parsedFlag(command.Flags(), &options.TTLSeconds, parseTTL, "ttl", ttlHelp)
	metadata := metadataFlag(command.Flags(), "label the space with `K=V`; may be repeated")
	command.RunE = a.onServer(func(ctx context.Context, server *client.Client, args []string) error {
		if len(args) == 1 {
			if options.Name != "" {
				return badInputf("give the name once, as NAME or with --name")
			}
			options.Name = args[0]
		}
		options.Image, options.Metadata = cmp.Or(options.Image, a.config.Image), asMetadata(metadata)
		if len(flags.mounts) > 0 {
			return errRemoteMount
		}
		flags.remote = true
		if err := flags.readSecrets(); err != nil {
			return err
		}
		if err := a.loadPolicy(&flags.policy, true); err != nil {
			return err
		}
		options.Policy, options.PolicyOverrides = flags.policy.merge("", protocol.PolicyOverrides{})
		spaces := a.remoteHost(server)
		if err := flags.checkSecretNames(ctx, spaces); err != nil {
			return err
		}
		made, err := spaces.Create(ctx, *options)
		if err != nil {
			return err
		}
		if err := a.copyIn(ctx, made, flags); err != nil {
			a.discard(ctx, made)
			return err
		}
		return a.printResult(made.Info(), []string{made.Info().ID})
	})
	return command
}

func asMetadata(labels map[string]string) map[string]any {
	metadata := map[string]any{}
	for key, value := range labels {
		metadata[key] = value
	}
	return metadata
}

const ttlHelp = "`duration` until the space is destroyed; 0 for never (default: 12h after its last use)"

func parseTTL(text string) (*int64, error) {
	ttl, err := config.ParseDuration(text)
	return new(int64(math.Ceil(ttl.Seconds()))), err
}

func metadataFlag(set *pflag.FlagSet, help string) map[string]string {
	metadata := map[string]string{}
	set.Func("metadata", help, func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return errors.New("want K=V")
		}
		metadata[key] = value
		return nil
	})
	return metadata
}

func (a *app) listCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the server's spaces, newest first", Args: argsBetween(0, 0),
	}
	status := command.Flags().String("status", "",
		"only spaces with this `status`; destroyed ones are otherwise left out")
	quiet := command.Flags().BoolP("quiet", "q", false, "print ids only")
	metadata := metadataFlag(command.Flags(), "only spaces labelled `K=V`; may be repeated")
	command.RunE = a.onServer(func(ctx context.Context, server *client.Client, _ []string) error {
		spaces, rows := []protocol.Space{}, [][]string{}
		if !*quiet {
			rows = append(rows, []string{"ID", "NAME", "STATUS", "IMAGE", "CREATED", "EXPIRES"})
		}
		for space, err := range server.ListSpaces(ctx, client.SpaceFilter{
			Status: protocol.SpaceStatus(*status), Metadata: metadata,
		}) {
			if err != nil {
				return err
			}
			row := []string{
				space.ID, space.Name, string(space.Status), space.Image,
				formatTime(&space.CreatedAt, ""), formatTime(space.ExpiresAt, "never"),
			}
			if space.Frozen {
				row[2] += " (frozen)"
			}
			if *quiet {
				row = row[:1]
			}
			spaces, rows = append(spaces, space), append(rows, row)
		}
		if !*quiet && slices.ContainsFunc(spaces, func(s protocol.Space) bool { return len(s.Secrets) > 0 }) {
			rows[0] = append(rows[0], "SECRETS")
			for i, space := range spaces {
				rows[i+1] = append(rows[i+1], formatGrants(space.Secrets))
			}
		}
		return a.printResult(spaces, rows...)
	})
	return command
}

// formatGrants spells a space's secrets as --secret takes them.
func formatGrants(secrets map[string]string) string {
	var grants []string
	for _, variable := range slices.Sorted(maps.Keys(secrets)) {
		grants = append(grants, variable+"="+secrets[variable])
	}
	return strings.Join(grants, ",")
}

func (a *app) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm [flags] ID...",
		Short: "Destroy spaces and their files",
		Args:  argsBetween(1, math.MaxInt),
		RunE: a.onServer(func(ctx context.Context, server *client.Client, ids []string) error {
			return a.forEachSpace("destroy", ids, func(id string) error { return server.DestroySpace(ctx, id) })
		}),
	}
}
