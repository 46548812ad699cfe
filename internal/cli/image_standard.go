package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	recipes "github.com/agent-spaces/spaces/images"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// ownImageDiskMB is the default disk limit of a step of the standard or the desktop image.
const ownImageDiskMB = 4096

// buildOwnImage builds the standard or the desktop image, as one that all keys share.
func (a *app) buildOwnImage(ctx context.Context, f *buildFlags, which string) (protocol.Image, error) {
	if which != "" && which != "standard" && which != "desktop" {
		return protocol.Image{}, badInputf("an image from a Dockerfile needs a name; "+
			"try: spaces image build -t NAME %s, or name standard or desktop", which)
	}
	for _, flag := range []string{"file", "target", "remote"} {
		if f.set.Changed(flag) {
			return protocol.Image{}, badInputf(
				"--%s is for a Dockerfile of your own; give -t NAME and a directory", flag)
		}
	}
	var made sandbox.Image
	withDocker := func(e *engine.Engine) (err error) {
		made, err = docker.Build(ctx, docker.BuildOptions{
			Desktop: which == "desktop", Base: f.base, Network: f.network, NoCache: f.build.NoCache,
		}, a.progress.show)
		if err == nil && e.Backend.Traits().Backend != docker.Name {
			made, err = importFromDocker(ctx, e.Backend, made.Name, made.Name, a.progress.show)
		}
		return err
	}
	if store.IsURL(a.config.Database) { // the result is in no database, so the cache of steps can be this machine's
		a.config.Database = ""
	}
	err := a.withBuildEngine(ctx, func(e *engine.Engine) (err error) {
		traits := e.Backend.Traits()
		canBuild := !traits.NoSnapshots && traits.RootUser && a.config.AllowRoot
		if !canBuild || traits.Backend == docker.Name || f.network != "" {
			return withDocker(e)
		}
		// The desktop image keeps a standard image that is there, unless the flags ask for another.
		_, missing := e.Backend.Images().Resolve(ctx, sandbox.StandardImage)
		if which != "desktop" || missing != nil || f.base != "" || f.build.NoCache {
			base := cmp.Or(f.base, recipes.StandardBase())
			made, err = a.buildShared(ctx, e, f, sandbox.StandardImage, recipes.Standard, base)
		}
		if which == "desktop" && err == nil {
			made, err = a.buildShared(ctx, e, f, sandbox.DesktopImage, recipes.Desktop, sandbox.StandardImage)
		}
		return err
	})
	return describeImage(made), err
}

// buildShared builds a Dockerfile under a temporary name, and imports the result.
func (a *app) buildShared(
	ctx context.Context, e *engine.Engine, f *buildFlags, name, dockerfile, base string,
) (_ sandbox.Image, err error) {
	f.policy.chosen.Base = cmp.Or(f.policy.chosen.Base, "permissive") // it downloads packages
	options := f.buildOptions()
	options.Name, options.Dockerfile = name+":building", dockerfile
	options.Args = mergeEnv(map[string]string{"BASE": base}, options.Args)
	ceiling := cmp.Or(a.config.EffectiveCeilings().DiskMB, ownImageDiskMB)
	options.Limits.DiskMB = cmp.Or(options.Limits.DiskMB, min(ownImageDiskMB, ceiling))
	_, err = e.Spaces.Build(ctx, localUser, options, nil, func(log protocol.BuildLog) { a.showBuildLog(f, log) })
	if err != nil {
		return sandbox.Image{}, err
	}
	f.line = 0
	defer func() {
		err = errors.Join(err, e.Spaces.Images().Remove(context.WithoutCancel(ctx), localUser, options.Name))
	}()
	a.progress.show("saving "+name, 0, 0)
	image, err := exportImage(ctx, e, options.Name)
	if err != nil {
		return sandbox.Image{}, fmt.Errorf("save %s: %w", name, err)
	}
	return importImage(ctx, e.Backend, name, image, a.progress.show)
}

// exportImage returns a built image as an OCI image of one layer, which is in the engine's scratch directory.
func exportImage(ctx context.Context, e *engine.Engine, built string) (v1.Image, error) {
	found, release, err := e.Spaces.Images().Hold(ctx, localUser, built)
	if err != nil {
		return nil, err
	}
	defer release()
	config, err := e.Backend.Images().Config(ctx, found.ID)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(e.Owner().Scratch, "layer-")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(exportRoot(ctx, e.Spaces, built, file), file.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromFile(file.Name(), tarball.WithCompressionLevel(0)) // it is unpacked at once
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	maps.Copy(env, config.Env)
	maps.Copy(env, found.Login.ImageEnv)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Created: v1.Time{Time: time.Now()},
		Config: v1.Config{Env: wire.Environ(env)},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// exportRoot writes an image's files with its own tar, less those that every space gets anew.
func exportRoot(ctx context.Context, spaces *space.Service, image string, out io.Writer) error {
	root, err := spaces.Scratch(ctx, localUser, protocol.SpaceOptions{Image: image, User: protocol.UserRoot})
	if err != nil {
		return err
	}
	argv := []string{"tar", "--create", "--numeric-owner", "--directory=/", "--anchored"}
	for _, path := range []string{
		"/proc", "/sys", "/dev", "/tmp/*", wire.Workspace, wire.Home, "/usr/local/bin/sudo",
	} {
		argv = append(argv, "--exclude=."+path)
	}
	var stderr strings.Builder
	event, err := root.Exec(ctx, space.Command{Argv: append(argv, "."), Stdout: out, Stderr: &stderr})
	if err == nil && event.ExitCode != 0 {
		err = fmt.Errorf("tar exited with code %d: %s", event.ExitCode, stderr.String())
	}
	_, destroyErr := spaces.Destroy(context.WithoutCancel(ctx), localUser, root.ID())
	return errors.Join(err, destroyErr)
}

func importImage(
	ctx context.Context, backend sandbox.Backend, as string, image v1.Image, progress sandbox.Progress,
) (sandbox.Image, error) {
	tag, err := name.NewTag(as)
	if err != nil {
		return sandbox.Image{}, err
	}
	archive, out := io.Pipe()
	defer archive.Close()
	go func() { _ = out.CloseWithError(tarball.Write(tag, image, out)) }() // which never fails
	return backend.Images().Import(ctx, archive, as, progress)
}
