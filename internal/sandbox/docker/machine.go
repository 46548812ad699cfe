package docker

import (
	"context"
	"path"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/wire"
)

// machineFiles are the kernel's that a container covers, to show its limits. The guest writes them; see package
// linux/machine.
var machineFiles = []string{wire.Meminfo, wire.OnlineCPUs}

// createContainer makes the volume that holds a container's machineFiles, if it has one, and then the container.
func (b *backend) createContainer(
	ctx context.Context, c containerRef, options client.ContainerCreateOptions,
) (made client.ContainerCreateResult, err error) {
	name := c.labels[machineLabel]
	if name == "" {
		return b.api.ContainerCreate(ctx, options)
	}
	volume, err := b.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name, Labels: b.ownLabels()})
	if err != nil {
		return made, err
	}
	// Its own mount keeps the volume from a prune. That is read-only, so that root can add no file to it.
	mounts := []mount.Mount{b.volumeMount(name, wire.MachineDir+"/volume", true)}
	writable := b.volumeMount(name, guestDir, true)
	writable.ReadOnly = false
	placeholders := []mount.Mount{writable}
	var files []entry
	for _, target := range machineFiles {
		// Only a bind can mount a single file, so it names the volume's path on the engine's machine.
		file := path.Base(target)
		source := path.Join(volume.Volume.Mountpoint, file)
		mounts = append(mounts,
			mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: true},
			// AppArmor's default profile denies a write by the other path.
			mount.Mount{Type: mount.TypeBind, Source: source, Target: path.Join(wire.MachineDir, file)})
		placeholders = append(placeholders,
			mount.Mount{Type: mount.TypeBind, Source: "/dev/null", Target: path.Join(guestDir, file)})
		files = append(files, entry{name: file})
	}
	options.HostConfig.Mounts = append(options.HostConfig.Mounts, mounts...)

	// To look at a path, Docker sets up a container's mounts, and so makes an empty file for each placeholder's
	// mount point. That is far quicker than a copy, which remains for an engine that does otherwise.
	err = b.withIdleContainer(ctx, c.image, placeholders, func(id string) error {
		_, err := b.api.ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: guestDir})
		return err
	})
	if err == nil {
		if made, err = b.api.ContainerCreate(ctx, options); !errdefs.IsInvalidArgument(err) {
			return made, err
		}
	}
	if err := b.fillVolume(ctx, c.image, name, files...); err != nil {
		return made, err
	}
	return b.api.ContainerCreate(ctx, options)
}
