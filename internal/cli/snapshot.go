package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "snapshot [flags] ID NAME",
		Short:   "Save a space's files under a name that --image takes",
		Example: "  spaces snapshot $id prepared\n  spaces create --image prepared",
		Args:    argsBetween(2, 2),
		RunE: a.onServer(func(ctx context.Context, server *client.Client, args []string) error {
			snapshot, err := server.SnapshotSpace(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return a.printResult(snapshot, []string{snapshot.Name})
		}),
	}
}

func (a *app) forkCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "fork [flags] ID", Short: "Make a space with another's files and settings, and print its id",
		Example: "  spaces fork $id --name copy\n  spaces fork $id --context default --name try",
		Args:    argsBetween(1, 1),
	}
	var options protocol.ForkOptions
	command.Flags().StringVar(&options.Name, "name", "", "the new space's or context's `name`")
	source := command.Flags().String("context", "", "copy this Python `context` within the space instead, to --name")
	parsedFlag(command.Flags(), &options.TTLSeconds, parseTTL, "ttl", ttlHelp)
	metadata := metadataFlag(command.Flags(), "label the new space with `K=V`; may be repeated")
	command.RunE = a.onServer(func(ctx context.Context, server *client.Client, args []string) error {
		if command.Flags().Changed("context") {
			if *source == "" || options.Name == "" {
				return badInputf("name both contexts, as in --context default --name try")
			}
			if command.Flags().Changed("ttl") || command.Flags().Changed("metadata") {
				return badInputf("--ttl and --metadata describe a new space, so they cannot go with --context")
			}
			kernel, err := server.ForkKernel(ctx, args[0], *source, options.Name)
			if err != nil {
				return err
			}
			return a.printResult(kernel, []string{kernel.Context})
		}
		options.Metadata = asMetadata(metadata)
		fork, err := server.ForkSpace(ctx, args[0], options)
		if err != nil {
			return err
		}
		return a.printResult(fork, []string{fork.ID})
	})
	return command
}

func (a *app) pauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pause [flags] ID...",
		Short: "End or freeze spaces' processes, until their next use",
		Args:  argsBetween(1, math.MaxInt),
	}
	keep := command.Flags().Bool("keep-processes", false,
		"freeze the processes, with their memory, instead of ending them")
	command.RunE = a.onServer(func(ctx context.Context, server *client.Client, ids []string) error {
		pause := server.PauseSpace
		if *keep {
			pause = server.FreezeSpace
		}
		return a.forEachSpace("pause", ids, func(id string) error {
			_, err := pause(ctx, id)
			return err
		})
	})
	return command
}

// forEachSpace goes on past a failure, and prints the ids for which there was none.
func (a *app) forEachSpace(verb string, ids []string, act func(id string) error) (failures error) {
	done, rows := []string{}, [][]string{}
	for _, id := range ids {
		if err := act(id); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s %s: %w", verb, id, err))
			continue
		}
		done, rows = append(done, id), append(rows, []string{id})
	}
	return errors.Join(failures, a.printResult(done, rows...))
}
