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
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

func formatSize(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }

func (a *app) imageListCommand() *cobra.Command {
	command := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List images and snapshots", Args: takes(0, 0)}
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
	spaces, err := a.openLocalIf(ctx, space.Options{}, admitAny)
	if err != nil {
		return nil, err
	}
	defer func() { a.noteCleanup(spaces.Close()) }()
	return spaces.spaces.Images().List(ctx, spaces.user)
}

func (a *app) remoteImages(ctx context.Context) ([]protocol.Image, error) {
	server, err := a.openRemote()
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
	command := &cobra.Command{Use: "rm [flags] NAME...", Aliases: []string{"remove"}, Short: "Remove images and snapshots", Args: takes(1, 1<<20)}
	onServer := command.Flags().Bool("remote", false, "remove the server's")
	command.RunE = interruptible(func(ctx context.Context, names []string) error {
		remove := a.removeLocalImage
		if *onServer {
			server, err := a.openRemote()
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
	spaces, err := a.openLocalIf(ctx, space.Options{}, admitAny)
	if err != nil {
		return err
	}
	defer func() { a.noteCleanup(spaces.Close()) }()
	snapshots, err := a.savedSnapshots(ctx, dir)
	if err != nil {
		return err
	}
	bare, keyID, qualified := strings.Cut(name, "@")
	if !qualified {
		keyID = spaces.user.KeyID
	}
	backend := spaces.backend.Traits().Backend
	if slices.ContainsFunc(snapshots, func(s store.Snapshot) bool { return s.Name == bare && s.KeyID == keyID && s.Backend == backend }) {
		return a.removeSnapshot(ctx, dir, spaces.user, name)
	}
	return a.nameConversations(dir, spaces.spaces.Images().Remove(ctx, spaces.user, name))
}

// removeSnapshot stands in for the server, which alone knows whether a space needs the snapshot.
func (a *app) removeSnapshot(ctx context.Context, dir datadir.Dir, user space.Caller, name string) error {
	lock, err := dir.Lock("server")
	if errors.Is(err, datadir.ErrLocked) {
		return fmt.Errorf("snapshot %q is in the care of the running server; try: spaces image rm --remote %s", name, name)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	records, err := a.openStore(ctx, dir)
	if err != nil {
		return err
	}
	defer records.Close()
	engine, err := a.startEngine(ctx, dir, a.withGrants(space.Options{Store: records}), admitAny)
	if err != nil {
		return err
	}
	err = engine.spaces.Images().Remove(ctx, user, name)
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	return errors.Join(err, engine.stop(ctx))
}
