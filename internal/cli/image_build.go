package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/config/textfile"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

// buildFlags are those of image build.
type buildFlags struct {
	spaceFlags
	build protocol.BuildOptions
	// file is a path on this machine, or - for stdin.
	file string
	// base and network are for the standard and the desktop image.
	base, network string
	// line is that of the instruction in progress.
	line int
}

func (a *app) imageBuildCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "build [flags] {-t NAME DIR | [standard|desktop]}",
		Short: "Build an image from a Dockerfile, or the standard or the desktop image",
		Long: "Build the Dockerfile in DIR, with no Docker. Each RUN has a space of its own, which\n" +
			"has no network unless --allow-net or --policy gives it one.\n\n" +
			"With no -t, build " + sandbox.StandardImage + ", which has Python with ipykernel, numpy,\n" +
			"pandas and matplotlib, Node, Bun, git and curl, or " + sandbox.DesktopImage + ", which\n" +
			"adds Chromium, a display and VS Code.",
		Example: "  spaces image build -t app --policy permissive .\n  spaces image build desktop",
		Args:    argsBetween(0, 1),
	}
	set := command.Flags()
	f := &buildFlags{spaceFlags: spaceFlags{set: set}}
	set.StringVarP(&f.build.Name, "tag", "t", "", "the image's `name`")
	set.StringVarP(&f.file, "file", "f", "", "the Dockerfile's `path`, or - for stdin (default DIR/Dockerfile)")
	set.Func("build-arg", "set an ARG, as `K=V`, or pass on your own variable, as K; may be repeated", f.addEnv)
	set.StringVar(&f.build.Target, "target", "", "the `stage` to build (default the last)")
	set.BoolVar(&f.build.NoCache, "no-cache", false, "run every step again, to get the newest packages")
	f.addLimitsAndPolicy()
	set.BoolVar(&f.remote, "remote", false, "build on the server, as an image of your key")
	set.StringVar(&f.base, "base", "", "for standard: the Debian `image` to build on, in place of the usual one")
	set.StringVar(&f.network, "network", "", "for standard and desktop: build with Docker, on this `network`")
	command.RunE = interruptible(func(ctx context.Context, args []string) error {
		if err := f.check(); err != nil {
			return err
		}
		if err := a.loadPolicy(&f.policy, f.remote); err != nil {
			return err
		}
		build := a.buildDirectory
		if f.build.Name == "" {
			build = a.buildOwnImage
		}
		image, err := build(ctx, f, strings.Join(args, ""))
		if err != nil && ctx.Err() != nil && f.line > 0 {
			a.note("cancelled at line %d of the Dockerfile; the steps before it are cached", f.line)
		}
		if err != nil {
			return err
		}
		return a.printResult(image, []string{image.Name})
	})
	return command
}

// buildOptions returns the build that the flags describe. --build-arg has filled the space's Env.
func (f *buildFlags) buildOptions() protocol.BuildOptions {
	options := f.build
	options.Args, options.Limits = f.options.Env, f.options.Limits
	options.Policy, options.PolicyOverrides = f.policy.merge("", protocol.PolicyOverrides{})
	return options
}

func (a *app) buildDirectory(ctx context.Context, f *buildFlags, dir string) (image protocol.Image, err error) {
	switch {
	case dir == "":
		return image, badInputf("give the directory to build; try: spaces image build -t %s .", f.build.Name)
	case f.base != "" || f.network != "":
		return image, badInputf("--base and --network are for the standard image; " +
			"use --build-arg, and --allow-net HOST or --policy permissive")
	}
	options := f.buildOptions()
	if err := a.readDockerfile(&options, dir, f.file); err != nil {
		return image, err
	}
	archive, err := client.PackContext(dir, options.DockerfilePath())
	if err != nil {
		return image, badInput{err}
	}
	defer archive.Close()
	if f.remote {
		server, err := a.newClient()
		if err != nil {
			return image, err
		}
		return server.BuildImage(ctx, options, archive, func(log protocol.BuildLog) error {
			a.showBuildLog(f, log)
			return nil
		})
	}
	err = a.withBuildEngine(ctx, func(e *engine.Engine) (err error) {
		image, err = e.Spaces.Build(ctx, localUser, options, archive,
			func(log protocol.BuildLog) { a.showBuildLog(f, log) })
		return err
	})
	return image, err
}

// readDockerfile sends the text itself, since the file may lie outside the context or be a link that leads there.
func (a *app) readDockerfile(options *protocol.BuildOptions, dir, file string) error {
	source := io.Reader(a.stdin)
	if file == "" {
		file = filepath.Join(dir, options.DockerfilePath())
	}
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return badInputf("%w; give a directory that has a Dockerfile, or name one with -f", err)
		}
		defer opened.Close()
		source = opened
		absoluteDir, _ := filepath.Abs(dir) // on a failure it is only not known to be inside
		absoluteFile, _ := filepath.Abs(file)
		if inside, err := filepath.Rel(absoluteDir, absoluteFile); err == nil && filepath.IsLocal(inside) {
			options.File = inside
		}
	}
	text, err := textfile.ReadAll(io.LimitReader(source, 2*protocol.MaxDockerfileBytes+4)) // UTF-16 takes twice as much
	if err != nil {
		return badInputf("read the Dockerfile: %w", err)
	}
	if len(text) == 0 {
		return badInputf("the Dockerfile is empty; begin it with FROM")
	}
	options.Dockerfile = string(text)
	return nil
}

func (a *app) showBuildLog(f *buildFlags, log protocol.BuildLog) {
	f.line = log.Line
	a.progress.clear()
	fmt.Fprint(a.stderr, termtext.Block(strings.ReplaceAll(log.Text, "\r", "\n")))
}

// withBuildEngine calls work with an engine that records images in the server's database, whether or not that runs.
// Like image pull, it fetches any image that the user names.
func (a *app) withBuildEngine(ctx context.Context, work func(*engine.Engine) error) error {
	if store.IsURL(a.config.Database) {
		return badInputf("replicas share this database, and one of them must build; give --remote")
	}
	dir, err := datadir.Open(a.config.DataDir)
	if err != nil {
		return err
	}
	flags := new(spaceFlags)
	images := &flags.engine.Service.Images
	images.AllowImages, images.Progress = []string{"*"}, a.progress.show
	if images.Records, err = engine.OpenStore(ctx, a.config, dir); err != nil {
		return err
	}
	defer images.Records.Close()
	e, err := a.startEngineFor(ctx, flags)
	if err != nil {
		return err
	}
	defer func() { a.noteCleanup(a.stopEngine(e)) }()
	return work(e)
}

func (a *app) imagePruneCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "prune", Short: "Clear the cache of build steps, and print how many it held", Args: argsBetween(0, 0),
	}
	onServer := command.Flags().Bool("remote", false, "clear your key's on the server")
	command.RunE = interruptible(func(ctx context.Context, _ []string) (err error) {
		var cleared protocol.ClearedCache
		if *onServer {
			server, err := a.newClient()
			if err != nil {
				return err
			}
			if cleared, err = server.ClearBuildCache(ctx); err != nil {
				return err
			}
		} else {
			err = a.withBuildEngine(ctx, func(e *engine.Engine) (err error) {
				cleared.Steps, err = e.Spaces.Images().ClearCache(ctx, localUser)
				return err
			})
		}
		if err != nil {
			return err
		}
		return a.printResult(cleared, []string{strconv.Itoa(cleared.Steps)})
	})
	return command
}
