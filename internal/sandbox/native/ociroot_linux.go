package native

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/passwd"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// ociSkeleton returns the layer that lies on an OCI image. A directory there
// covers whatever the image has in its place, so no link of the image's can
// redirect a mount, and nothing is ever written through the image's own paths.
func ociSkeleton(l *layers, hostMounts []hostMount, spec sandbox.Spec) (hostimage.Skeleton, error) {
	skeleton := hostimage.Skeleton{}
	for _, dir := range slices.Concat(wire.WritableDirs, []string{wire.TemplateProc, "/sys", "/dev"}) {
		skeleton.Dir(dir)
	}
	var tree overlaid
	for _, dir := range nonEmpty(l.system, l.image) {
		layer, err := os.OpenRoot(dir)
		if err != nil {
			return nil, err
		}
		defer layer.Close()
		tree = append(tree, layer)
	}
	l.shell = "/bin/sh"
	if _, err := tree.Lstat("bin/bash"); err == nil {
		l.shell = "/bin/bash"
	}
	// A snapshot of a root has these already, as its workload left them. Another account may have agent's id there.
	if !l.System {
		skeleton.AddHostFiles()
	}
	users := cmp.Or(tree.readSmall("etc/passwd"), passwd.RootUser)
	if !l.System || !spec.Root && spec.Login.User == "" && !passwd.HasAgent(users) {
		groups := cmp.Or(tree.readSmall("etc/group"), passwd.RootGroup)
		skeleton.File("/etc/passwd", passwd.WithAgent(users, passwd.AgentUser("*", l.shell)))
		skeleton.File("/etc/group", passwd.WithAgent(groups, passwd.AgentGroup()))
	}
	for _, hostMount := range hostMounts {
		if !hostMount.needsMountPoint() {
			continue
		}
		if present, err := hasMountPoint(tree, hostMount); err != nil {
			return nil, err
		} else if !present {
			hostMount.addMountPoint(skeleton)
		}
	}
	if spec.Modules {
		info, err := tree.Lstat("node_modules")
		skeleton.Link(wire.ModuleLink(err == nil && info.IsDir()))
	}
	return skeleton, nil
}

// overlaid is layers with no opaque directory, the top one first.
type overlaid []*os.Root

// Lstat describes a path in the first layer that has it.
func (layers overlaid) Lstat(name string) (info fs.FileInfo, err error) {
	for _, layer := range layers {
		if info, err = layer.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err == nil && info.Mode()&fs.ModeCharDevice != 0 { // a whiteout
		return nil, fs.ErrNotExist
	}
	return info, err
}

// readSmall returns a regular file of an image, or "" for anything else.
func (layers overlaid) readSmall(name string) string {
	file, err := layers[0].OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) && len(layers) > 1 {
		return layers[1:].readSmall(name)
	}
	if err != nil {
		return ""
	}
	defer file.Close()
	return passwd.ReadSmall(file)
}

// hasMountPoint reports whether the image has a directory or file at the mount's target. Covering
// a link on the way, such as /lib, would break the image, so that is refused.
func hasMountPoint(tree overlaid, hostMount hostMount) (bool, error) {
	names := strings.Split(hostMount.target[1:], "/")
	for i := range names {
		path := strings.Join(names[:i+1], "/")
		info, err := tree.Lstat(path)
		switch {
		case err != nil:
			return false, nil //nolint:nilerr // the skeleton supplies it
		case i == len(names)-1:
			return (hostMount.isDir && info.IsDir()) || (!hostMount.isDir && info.Mode().IsRegular()), nil
		case !info.IsDir():
			return false, protocol.Errorf(protocol.CodeValidation,
				"cannot mount at %s: /%s is a link or a file in this image; choose another target",
				hostMount.target, path)
		}
	}
	return false, nil
}
