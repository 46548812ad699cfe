package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/protocol"
)

// fromDocker begins a source that is an image of the user's Docker engine.
const fromDocker = "docker:"

func (a *app) imageCommand() *cobra.Command {
	image := &cobra.Command{
		Use:     "image",
		Aliases: []string{"images"},
		Short:   "Pull, import, build, list and remove images",
		Long: "Manage the images that spaces start from. " +
			"Each backend has its own, and a server\non this machine can use them at once.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	config.AddFlags(image.PersistentFlags(), config.Sandboxes)
	config.AddFlags(image.PersistentFlags(), config.Store)
	_ = image.PersistentFlags().MarkHidden("image") // it has no bearing here
	image.AddCommand(a.imageListCommand(), a.imagePullCommand(),
		a.imageImportCommand(), a.imageBuildCommand(), a.imageRemoveCommand(), a.imagePruneCommand())
	return image
}

// An imageMaker makes an image for a backend.
type imageMaker func(
	ctx context.Context, backend sandbox.Backend, args []string, progress sandbox.Progress,
) (sandbox.Image, error)

// makingImage returns a command that runs an imageMaker, and prints what it made.
func (a *app) makingImage(add imageMaker) func(*cobra.Command, []string) error {
	return interruptible(func(ctx context.Context, args []string) error {
		e, err := a.startEngine(ctx, engine.Options{})
		if err != nil {
			return err
		}
		made, err := add(ctx, e.Backend, args, a.progress.show)
		a.noteCleanup(a.stopEngine(e))
		if err != nil {
			return err
		}
		return a.printResult(describeImage(made), []string{made.Name})
	})
}

func describeImage(made sandbox.Image) protocol.Image {
	return protocol.Image{Name: made.Name, Kind: protocol.KindImage, Size: made.Size, CreatedAt: made.CreatedAt.UTC()}
}

func (a *app) imagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pull [flags] REF",
		Short:   "Fetch an image from a registry, with your Docker credentials",
		Example: "  spaces image pull python:3.13-slim",
		Args:    argsBetween(1, 1),
		RunE: a.makingImage(
			func(
				ctx context.Context, backend sandbox.Backend, args []string, progress sandbox.Progress,
			) (sandbox.Image, error) {
				return backend.Images().Pull(ctx, args[0], progress)
			}),
	}
}

func (a *app) imageImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import [flags] FILE|-|docker:IMAGE [NAME]",
		Short: "Make an image from an archive, or from one that Docker has",
		Long: `Make an image from what "docker save" writes or from an archive of a root
filesystem, compressed or not. - is stdin. docker:IMAGE takes it from your Docker
engine, and needs no NAME.`,
		Example: "  spaces image import rootfs.tar.gz debian\n  spaces image import docker:my-app:v2",
		Args:    argsBetween(1, 2),
		RunE:    a.makingImage(a.importImage),
	}
}

func (a *app) importImage(
	ctx context.Context, backend sandbox.Backend, args []string, progress sandbox.Progress,
) (sandbox.Image, error) {
	source, name := args[0], args[len(args)-1]
	if original, ok := strings.CutPrefix(source, fromDocker); ok {
		if len(args) == 1 {
			name = original
		}
		return importFromDocker(ctx, backend, original, name, progress)
	}
	switch {
	case len(args) == 1:
		return sandbox.Image{}, badInputf("the image needs a name; try: spaces image import %s NAME", source)
	case source == "-" && term.IsTerminal(int(a.stdin.Fd())):
		return sandbox.Image{}, badInputf(
			"stdin is a terminal; pipe an archive in, as in: docker save IMAGE | spaces image import - %s", name)
	case source == "-":
		return backend.Images().Import(ctx, cancellable(ctx, a.stdin), name, progress)
	}
	archive, err := os.Open(source)
	if err != nil {
		return sandbox.Image{}, badInput{err}
	}
	defer archive.Close()
	if info, err := archive.Stat(); err == nil && info.IsDir() {
		return sandbox.Image{}, badInputf("%s is a directory; try: tar -C %s -c . | spaces image import - %s",
			source, source, name)
	}
	return backend.Images().Import(ctx, archive, name, progress)
}

func importFromDocker(
	ctx context.Context, backend sandbox.Backend, original, name string, progress sandbox.Progress,
) (made sandbox.Image, err error) {
	progress("asking Docker for "+original, 0, 0)
	err = docker.Save(ctx, original, func(archive io.Reader) (err error) {
		made, err = backend.Images().Import(ctx, archive, name, progress)
		return err
	})
	return made, err
}
