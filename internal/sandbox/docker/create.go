package docker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// guestCapabilities prepare the space's directories, start commands as the
// workload, kill them, and inspect their files and processes. The guest chooses which to pass on.
var guestCapabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETPCAP", "SETUID", "SYS_PTRACE"}

// specHash is a digest of the settings that are fixed when a container is made, except the size of /dev/shm.
func (b *backend) specHash(spec sandbox.Spec) string {
	return fmt.Sprintf("%.8x",
		sha256.Sum256(fmt.Appendf(nil, "%q %q %v %v %#v", b.guest.volume,
			b.engine.runtime, spec.ReadOnly, spec.Sudo, spec.Mounts.List())))
}

// create makes a container, with these labels beside the usual. It is not kept yet.
// startDir, unless empty, is a start directory that the image may hold, for the guest to delete.
func (b *backend) create(
	ctx context.Context, id string, spec sandbox.Spec, labels map[string]string, startDir string,
) (_ containerRef, err error) {
	image, err := b.usableImage(ctx, spec.Image)
	if err != nil {
		return containerRef{}, err
	}
	c := containerRef{name: "spaces-" + id + "-" + randomName()[:8], image: image.ID, labels: b.ownLabels()}
	// All are set, since an image may have any of them from a container that it was made of.
	maps.Copy(c.labels, map[string]string{
		idLabel: id, specHashLabel: b.specHash(spec), generationLabel: "",
		createdLabel: "", workspaceLabel: "", machineLabel: "", snapshotLabel: "",
	})
	maps.Copy(c.labels, labels)
	if image.Config != nil {
		c.labels[snapshotLabel] = image.Config.Labels[snapshotLabel]
	}
	if spec.ReadOnly && !mountsOver(spec, wire.Workspace) {
		c.labels[workspaceLabel] = c.name + "-workspace"
	}
	if !b.engine.gvisor { // which has a /proc and a /sys of its own
		c.labels[machineLabel] = c.name + "-machine"
	}

	// The engine finishes a creation even if the request is cancelled. So wait for it, or the container would leak.
	detached := context.WithoutCancel(ctx)
	defer func() {
		if err != nil {
			err = errors.Join(err, b.removeContainer(detached, c))
		}
	}()
	made, err := b.createContainer(detached, c, client.ContainerCreateOptions{
		Name: c.name, Config: b.config(c, spec, startDir), HostConfig: b.hostConfig(c, spec),
	})
	if errdefs.IsInvalidArgument(err) && mentions(err, "mount") {
		return containerRef{}, protocol.Errorf(protocol.CodeValidation,
			"Docker cannot make a mount (%v); its source must be on the machine where the engine runs", err)
	}
	if err != nil {
		return containerRef{}, fmt.Errorf("make a container: %w", err)
	}
	c.id = made.ID
	if err := b.prepareWorkspace(ctx, c, spec); err != nil {
		return containerRef{}, err
	}
	return c, nil
}

// checkMounts judges by this machine's paths, which an engine on it or Docker Desktop shares.
func (b *backend) checkMounts(all []sandbox.Mount) error {
	for _, m := range all {
		if err := sandbox.CheckSource(m.Source, all, b.dir); err != nil {
			return protocol.Errorf(protocol.CodeValidation, "cannot mount %s at %s: %v", m.Source, m.Target, err)
		}
	}
	return nil
}

func mountsOver(spec sandbox.Spec, paths ...string) bool {
	return slices.ContainsFunc(spec.Mounts.List(), func(m sandbox.Mount) bool {
		return slices.Contains(paths, m.Target)
	})
}

// config overrides all that an image says about how to run, except its environment.
func (b *backend) config(c containerRef, spec sandbox.Spec, startDir string) *container.Config {
	config := &container.Config{
		Image: c.image, Labels: c.labels, Hostname: wire.Hostname, User: "0:0", WorkingDir: "/",
		Entrypoint: []string{guestPath}, Cmd: []string{wire.ContainerArg},
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		StopSignal:  "SIGKILL", // the guest ignores the others
		// The guest's input ends when the first connection does.
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	}
	// gVisor covers an empty /tmp with memory, and the engine makes this directory before each start.
	if b.engine.gvisor && startDir == "" {
		startDir = wire.StartDirPrefix + randomName()
	}
	if startDir != "" && !mountsOver(spec, wire.Tmp) {
		config.WorkingDir = startDir
	}
	return config
}

func (b *backend) hostConfig(c containerRef, spec sandbox.Spec) *container.HostConfig {
	capabilities := slices.Clone(guestCapabilities)
	if spec.Sudo {
		capabilities = append(capabilities, "FSETID")
	}
	var restart container.RestartPolicy
	if b.engine.gvisor {
		capabilities = append(capabilities, "SYS_RESOURCE") // over gVisor's kernel only
		// gVisor accepts no update while it runs, so Keep could not set this.
		restart = restartAlways
	}
	return &container.HostConfig{
		Runtime: b.engine.runtime, Init: new(false), RestartPolicy: restart,
		CapDrop: []string{"ALL"}, CapAdd: capabilities, SecurityOpt: []string{"no-new-privileges"},
		NetworkMode: "none", IpcMode: container.IPCModePrivate, CgroupnsMode: container.CgroupnsModePrivate,
		DNS:       []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})},
		DNSSearch: []string{"."}, DNSOptions: []string{"attempts:1"},
		LogConfig: container.LogConfig{Type: "none"}, // its output is the connection
		Resources: b.engine.resources(spec.Limits, false), ShmSize: sandbox.SharedMemory(spec.Limits),
		Mounts: b.mounts(c, spec),
	}
}

func (b *backend) volumeMount(name, target string, noCopy bool) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: name, Target: target, ReadOnly: true,
		VolumeOptions: &mount.VolumeOptions{NoCopy: noCopy, Labels: b.ownLabels()},
	}
}

func (b *backend) mounts(c containerRef, spec sandbox.Spec) []mount.Mount {
	mounts := []mount.Mount{b.volumeMount(b.guest.volume, guestDir, true)}
	// The engine fills a new volume with what it covers. The originals stay below it, where a commit finds them.
	if name := c.labels[workspaceLabel]; name != "" {
		mounts = append(mounts, b.volumeMount(name, wire.Workspace, false))
	}
	for _, m := range spec.Mounts.List() {
		readOnly := m.ReadOnly || spec.ReadOnly && strings.HasPrefix(m.Target+"/", wire.Workspace+"/")
		mounts = append(mounts, mount.Mount{
			Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: readOnly,
			// Older engines would leave the mounts below the source writable.
			BindOptions: &mount.BindOptions{NonRecursive: readOnly},
		})
	}
	return mounts
}

// prepareWorkspace does in a read-only workspace what the runtime and the guest cannot.
func (b *backend) prepareWorkspace(ctx context.Context, c containerRef, spec sandbox.Spec) error {
	var points []entry
	if b.engine.gvisor && !spec.Root { // or it would blame the directory's owner for a refused write
		points = append(points, entry{owner: wire.UID})
	}
	for _, m := range spec.Mounts.List() {
		if name, inside := strings.CutPrefix(m.Target, wire.Workspace+"/"); inside {
			if info, err := os.Stat(m.Source); err != nil || info.IsDir() {
				name += "/"
			}
			points = append(points, entry{name: name})
		}
	}
	if c.labels[workspaceLabel] == "" || len(points) == 0 {
		return nil
	}
	return b.fillVolume(ctx, c.image, c.labels[workspaceLabel], points...)
}
