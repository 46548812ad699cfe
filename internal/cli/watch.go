package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const fileUserHelp = "act as the user with this `name`, in a space with sudo (default the space's own)"

func (a *app) watchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "watch [flags] ID[:PATH]",
		Short:   "Print the changes in a directory of a space as they happen",
		Example: "  spaces watch -r $id:src",
		Args:    argsBetween(1, 1),
	}
	recursive := command.Flags().BoolP("recursive", "r", false, "watch its subdirectories too")
	user := command.Flags().String("user", "", fileUserHelp)
	command.RunE = a.onServer(func(ctx context.Context, server *client.Client, args []string) error {
		id, dir := splitLocation(args[0])
		if id == "" {
			id, dir = args[0], ""
		}
		watch, err := server.FilesAs(protocol.User(*user)).WatchFiles(ctx, id, dir, *recursive)
		if err != nil {
			return err
		}
		a.note("watching; press Ctrl-C to stop")
		out := pipeWriter{a.stdout}
		return watch.Follow(func(change protocol.FileChange) error {
			if a.json {
				return json.NewEncoder(out).Encode(change)
			}
			if change.IsDirectory {
				change.Path += "/"
			}
			_, err := fmt.Fprintln(out, change.Type, termtext.Line(change.Path))
			return err
		})
	})
	return command
}
