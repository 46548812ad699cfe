package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

func formatSize(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }

func (a *app) imageListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List images and snapshots", Args: argsBetween(0, 0),
	}
	onServer := command.Flags().Bool("remote", false, "list the server's")
	command.RunE = interruptible(func(ctx context.Context, _ []string) error {
		list := a.localImages
		if *onServer {
			list = a.remoteImages
		}
		images, err := list(ctx)
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "KIND", "SIZE", "CREATED", "KEY"}}
		for _, image := range images {
			size, created := "-", "-"
			if image.Size > 0 {
				size = formatSize(image.Size)
			}
			if image.CreatedAt.Unix() > 0 {
				created = formatTime(&image.CreatedAt, "")
			}
			rows = append(rows, []string{image.Name, string(image.Kind), size, created, cmp.Or(image.KeyID, "-")})
		}
		return a.printResult(images, rows...)
	})
	return command
}

func (a *app) localImages(ctx context.Context) ([]protocol.Image, error) {
	e, err := a.startEngine(ctx, engine.Options{})
	if err != nil {
		return nil, err
	}
	defer func() { a.noteCleanup(a.stopEngine(e)) }()
	return e.Spaces.Images().List(ctx, localUser)
}

func (a *app) remoteImages(ctx context.Context) ([]protocol.Image, error) {
	server, err := a.newClient()
	if err != nil {
		return nil, err
	}
	images := []protocol.Image{}
	for image, err := range server.ListImages(ctx) {
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return images, nil
}

func (a *app) imageRemoveCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "rm [flags] NAME...", Aliases: []string{"remove"},
		Short: "Remove images and snapshots", Args: argsBetween(1, 1<<20),
	}
	onServer := command.Flags().Bool("remote", false, "remove the server's")
	command.RunE = interruptible(func(ctx context.Context, names []string) error {
		remove := a.removeLocalImage
		if *onServer {
			server, err := a.newClient()
			if err != nil {
				return err
			}
			remove = server.RemoveImage
		}
		var failures error
		removed, rows := []string{}, [][]string{}
		for _, name := range names {
			if err := remove(ctx, name); err != nil {
				failures = errors.Join(failures, err)
			} else {
				removed, rows = append(removed, name), append(rows, []string{name})
			}
		}
		return errors.Join(failures, a.printResult(removed, rows...))
	})
	return command
}

func (a *app) removeLocalImage(ctx context.Context, name string) error {
	dir, err := datadir.Open(a.config.DataDir)
	if err != nil {
		return err
	}
	var options engine.Options
	records, err := engine.OpenSavedStore(ctx, a.config, dir) // cached steps of builds may stand on the image
	if err != nil {
		return err
	}
	if records != nil {
		defer records.Close()
		options.Service.Images.Records = records
	}
	e, err := a.startEngine(ctx, options)
	if err != nil {
		return err
	}
	defer func() { a.noteCleanup(a.stopEngine(e)) }()
	snapshots, err := engine.SavedSnapshots(ctx, a.config, dir)
	if err != nil {
		return err
	}
	bare, keyID, qualified := strings.Cut(name, "@")
	if !qualified {
		keyID = localUser.KeyID
	}
	backend := e.Backend.Traits().Backend
	if slices.ContainsFunc(snapshots, func(s store.Snapshot) bool {
		return s.Name == bare && s.KeyID == keyID && s.Backend == backend
	}) {
		return a.removeSnapshot(ctx, dir, name)
	}
	return a.nameConversations(dir, e.Spaces.Images().Remove(ctx, localUser, name))
}

// removeSnapshot takes the server's lock and opens its store, since only a service
// with that store knows whether a space needs the snapshot.
func (a *app) removeSnapshot(ctx context.Context, dir datadir.Dir, name string) error {
	lock, err := dir.Lock("server")
	if errors.Is(err, datadir.ErrLocked) {
		return fmt.Errorf("snapshot %q is in the care of the running server; try: spaces image rm --remote %s",
			name, name)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	records, err := engine.OpenStore(ctx, a.config, dir)
	if err != nil {
		return err
	}
	defer records.Close()
	e, err := engine.Start(ctx, engine.Options{
		Settings: a.config, Progress: a.progress.show, Service: space.Options{Dir: dir, Store: records},
	})
	if err != nil {
		return err
	}
	err = e.Spaces.Images().Remove(ctx, localUser, name)
	return errors.Join(err, a.stopEngine(e))
}
