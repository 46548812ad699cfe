package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/linux/elfheader"
	"github.com/agent-spaces/spaces/internal/sandbox"
)

const (
	guestDir  = "/.spaces"
	guestName = "spaces-guest"
	guestPath = guestDir + "/" + guestName
	// readyName is written after the guest, so that half a copy shows.
	readyName = "ready"
)

// A guestProgram reaches containers in a read-only volume, which is filled
// through the API. No workload can change it there, no snapshot holds it, and
// all containers share its pages.
type guestProgram struct {
	content []byte
	volume  string
}

func loadGuest(path, architecture, installation string) (guestProgram, error) {
	file, err := sandbox.OpenGuest(path)
	if err != nil {
		return guestProgram{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return guestProgram{}, unavailable("cannot read the guest program (%v)", err)
	}
	program, err := elf.NewFile(bytes.NewReader(content))
	if err != nil || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) ||
		elfheader.Architecture(bytes.NewReader(content)) != architecture {
		return guestProgram{}, unavailable("%s is not a static program for linux/%s, the architecture of this "+
			"Docker engine; build one: CGO_ENABLED=0 GOOS=linux GOARCH=%[2]s go build -o %[1]s ./cmd/spaces-guest",
			file.Name(), architecture)
	}
	return guestProgram{content, fmt.Sprintf("spaces-guest-%s-%.8x", installation, sha256.Sum256(content))}, nil
}

// installGuest makes sure that a container's volume holds the guest. The
// container keeps the volume from being pruned meanwhile.
func (b *backend) installGuest(ctx context.Context, c containerRef) error {
	for {
		_, err := b.api.ContainerStatPath(ctx, c.id, client.ContainerStatPathOptions{Path: guestDir + "/" + readyName})
		if !errdefs.IsNotFound(err) {
			return err
		}
		lock, err := b.dir.Lock("docker-guest")
		if errors.Is(err, datadir.ErrLocked) {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		if err != nil {
			return err
		}
		defer lock.Close()
		// Another process may have finished just before we got the lock, and guests may run from its copy.
		_, err = b.api.ContainerStatPath(ctx, c.id, client.ContainerStatPathOptions{Path: guestDir + "/" + readyName})
		if !errdefs.IsNotFound(err) {
			return err
		}
		return b.fillVolume(ctx, c.image, b.guest.volume,
			entry{name: guestName, content: b.guest.content}, entry{name: readyName})
	}
}

// An entry is a file, or a directory if its name ends in a slash. The volume's own has no name.
type entry struct {
	name    string
	content []byte
	owner   int
}

// fillVolume copies into a volume that other containers see read-only.
func (b *backend) fillVolume(ctx context.Context, image, volume string, entries ...entry) error {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, e := range entries {
		err := archive.WriteHeader(&tar.Header{
			Name: guestDir[1:] + "/" + e.name, Mode: 0o755, Uid: e.owner,
			Gid: e.owner, Size: int64(len(e.content)), ModTime: time.Now(),
		})
		_, writeErr := archive.Write(e.content)
		if err := cmp.Or(err, writeErr); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	writable := mount.Mount{
		Type: mount.TypeVolume, Source: volume, Target: guestDir, VolumeOptions: &mount.VolumeOptions{NoCopy: true},
	}
	return b.withIdleContainer(ctx, image, []mount.Mount{writable}, func(id string) error {
		_, err := b.api.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: "/", Content: &packed})
		return err
	})
}

// withIdleContainer calls use with a container that never runs, and then removes it.
func (b *backend) withIdleContainer(
	ctx context.Context, image string, mounts []mount.Mount, use func(id string) error,
) error {
	detached := context.WithoutCancel(ctx)
	idle := containerRef{name: "spaces-idle-" + randomName()}
	made, err := b.api.ContainerCreate(detached, client.ContainerCreateOptions{
		Name:       idle.name,
		Config:     &container.Config{Image: image, Entrypoint: []string{guestPath}, Labels: b.ownLabels()},
		HostConfig: &container.HostConfig{NetworkMode: "none", Mounts: mounts},
	})
	if err != nil {
		return err
	}
	return errors.Join(use(made.ID), b.removeContainer(detached, idle))
}
