package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/distribution/reference"
	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"

	recipes "github.com/agent-spaces/spaces/images"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// logTail is how many bytes of a failed build's output its error shows.
const logTail = 1500

// BuildOptions configure a build of the standard image.
type BuildOptions struct {
	// Desktop asks for the desktop image, which is built on the standard one.
	Desktop bool
	// Base is a Debian image to build on, in place of the Dockerfile's own.
	Base string
	// Network is the Docker network that the build's steps use, such as "host".
	Network string
	// NoCache runs every step again, and so takes the newest packages.
	NoCache bool
}

// Build makes the standard or the desktop image in the user's Docker engine.
func Build(ctx context.Context, options BuildOptions, progress sandbox.Progress) (sandbox.Image, error) {
	api, err := connect(ctx, "")
	if err != nil {
		return sandbox.Image{}, err
	}
	defer api.Close()
	i := newImages(api, "", "", progress)
	if options.Desktop {
		built, err := i.buildDesktop(ctx, options)
		return describeImage(sandbox.DesktopImage, built), err
	}
	built, err := i.build(ctx, sandbox.StandardImage, recipes.Standard, options)
	return describeImage(sandbox.StandardImage, built), err
}

// buildDesktop keeps a standard image that is there, unless the options ask for another.
func (i *images) buildDesktop(ctx context.Context, options BuildOptions) (image.InspectResponse, error) {
	_, err := i.find(ctx, sandbox.StandardImage)
	if isMissing(err) || options.Base != "" || options.NoCache {
		_, err = i.build(ctx, sandbox.StandardImage, recipes.Standard, options)
	}
	if err != nil {
		return image.InspectResponse{}, err
	}
	options.Base = sandbox.StandardImage
	return i.build(ctx, sandbox.DesktopImage, recipes.Desktop, options)
}

// buildOnce builds the standard image unless another caller, in this process or another, gets there first.
func (i *images) buildOnce(ctx context.Context) (image.InspectResponse, error) {
	select {
	case i.building <- struct{}{}:
		defer func() { <-i.building }()
	case <-ctx.Done():
		return image.InspectResponse{}, context.Cause(ctx)
	}
	unlock, err := lockBuilds(ctx, i.progress)
	if err != nil {
		return image.InspectResponse{}, err
	}
	defer unlock()
	if found, err := i.find(ctx, sandbox.StandardImage); !isMissing(err) {
		return found, err
	}
	return i.build(ctx, sandbox.StandardImage, recipes.Standard, i.standard)
}

// lockBuilds keeps other processes waiting. That only saves work, so
// where there is no place for a lock it takes none.
func lockBuilds(ctx context.Context, progress sandbox.Progress) (unlock func(), err error) {
	var lock *os.File
	cache, err := os.UserCacheDir()
	if err == nil {
		_ = os.MkdirAll(cache, 0o700)
		lock, err = os.OpenFile(filepath.Join(cache, "agent-spaces-build.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		return func() {}, nil //nolint:nilerr // see above
	}
	unlock = func() { _ = lock.Close() }
	for errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		progress("waiting for another process to build "+sandbox.StandardImage, 0, 0)
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			unlock()
			return nil, context.Cause(ctx)
		}
	}
	return unlock, nil
}

func (i *images) build(
	ctx context.Context, name, dockerfile string, options BuildOptions,
) (image.InspectResponse, error) {
	request, err := i.buildRequest(ctx, name, options)
	if err != nil {
		return image.InspectResponse{}, err
	}
	files, err := packOneFile("Dockerfile", []byte(dockerfile))
	if err != nil {
		return image.InspectResponse{}, err
	}
	title := "building " + name + ", which takes a few minutes"
	i.progress(title, 0, 0)
	var log string
	var step, steps int64
	job, err := i.api.ImageBuild(ctx, files, request)
	if err == nil {
		err = followJob(job.Body, func(message jsonstream.Message) {
			log += message.Stream
			log = log[max(0, len(log)-logTail):]
			if _, err := fmt.Sscanf(message.Stream, "Step %d/%d", &step, &steps); err == nil {
				i.progress(title, step-1, steps)
			}
		})
	}
	if ctx.Err() != nil {
		return image.InspectResponse{}, context.Cause(ctx)
	}
	if err != nil {
		command, _ := sandbox.HowToGet(name)
		return image.InspectResponse{}, protocol.Errorf(protocol.CodeUnavailable,
			"cannot build %s: %v\n%s\nA build needs to download packages. "+
				"Check Docker's network, or try: %s --network host",
			name, err, strings.TrimSpace(strings.ToValidUTF8(log, "")), command)
	}
	i.progress(title, steps, steps)
	return i.find(ctx, name)
}

// buildRequest passes on the user's proxies and credentials, as the docker command does.
func (i *images) buildRequest(ctx context.Context, tag string, options BuildOptions) (client.ImageBuildOptions, error) {
	name := cmp.Or(options.Base, recipes.StandardBase())
	base, err := parseName(name)
	if err != nil {
		return client.ImageBuildOptions{}, err
	}
	login, err := credentials(ctx, base)
	if err != nil {
		return client.ImageBuildOptions{}, err
	}
	arguments := map[string]*string{"BASE": new(reference.FamiliarString(base))}
	if settings, err := dockerconfig.Load(configDir()); err == nil {
		arguments = settings.ParseProxyConfig(i.api.DaemonHost(), arguments)
	}
	return client.ImageBuildOptions{
		Tags: []string{tag}, BuildArgs: arguments, NetworkMode: options.Network, NoCache: options.NoCache,
		AuthConfigs: map[string]registry.AuthConfig{login.ServerAddress: login}, Remove: true, ForceRemove: true,
	}, nil
}

func packOneFile(name string, content []byte) (io.Reader, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	return &packed, errors.Join(addFile(archive, name, content), archive.Close())
}

func addFile(archive *tar.Writer, name string, content []byte) error {
	err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	if err == nil {
		_, err = archive.Write(content)
	}
	return err
}
