package native

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// ociSkeleton returns the layer that lies on an OCI image. A directory there
// covers whatever the image has in its place, so no link of the image's can
// redirect a mount, and nothing is ever written through the image's own paths.
func (b *backend) ociSkeleton(l *layers, shares []share, modules bool) (string, error) {
	skeleton := hostimage.Skeleton{}
	for _, dir := range slices.Concat(wire.WritableDirs, []string{wire.TemplateProc, "/sys", "/dev"}) {
		skeleton.Dir(dir)
	}
	tree, err := os.OpenRoot(l.system)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	l.shell = "/bin/sh"
	if _, err := tree.Lstat("bin/bash"); err == nil {
		l.shell = "/bin/bash"
	}
	// A snapshot of a whole root has these already, as its workload left them.
	if !l.System {
		skeleton.Machine()
		skeleton.File("/etc/passwd", withAgent(cmp.Or(readSmall(tree, "etc/passwd"), "root:x:0:0:root:/root:/bin/sh\n"),
			fmt.Sprintf("%s:*:%d:%[2]d::%s:%s\n", wire.User, wire.UID, wire.Home, l.shell)))
		skeleton.File("/etc/group", withAgent(cmp.Or(readSmall(tree, "etc/group"), "root:x:0:\n"),
			fmt.Sprintf("%s:x:%d:\n", wire.User, wire.UID)))
	}
	for _, share := range shares {
		if !share.needsPoint() {
			continue
		}
		if present, err := hasPoint(tree, share); err != nil {
			return "", err
		} else if !present {
			share.addPoint(skeleton)
		}
	}
	if modules {
		info, err := tree.Lstat("node_modules")
		skeleton.Link(wire.ModuleLink(err == nil && info.IsDir()))
	}
	return skeleton.Build(b.dir.Path(cacheDir), b.owner.Scratch, b.ids.imageOwner().Base)
}

// readSmall returns a regular file of an image, or "" for anything else.
func readSmall(tree *os.Root, name string) string {
	const largest = 1 << 20
	file, err := tree.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := io.ReadAll(io.LimitReader(file, largest))
	return string(content)
}

// withAgent adds the workload's entry to a passwd or group file, ahead of any
// other with its id and in place of any with its name.
func withAgent(table, entry string) string {
	var out strings.Builder
	for line := range strings.Lines(table) {
		fields := strings.SplitN(line, ":", 4)
		if len(fields) == 4 && fields[2] == strconv.Itoa(wire.UID) {
			out.WriteString(entry)
			entry = ""
		}
		if fields[0] != wire.User {
			out.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return out.String() + entry
}

// hasPoint reports whether the image has what a share can be mounted on. Covering
// a link on the way, such as /lib, would break the image, so that is refused.
func hasPoint(tree *os.Root, share share) (bool, error) {
	names := strings.Split(share.target[1:], "/")
	for i := range names {
		path := strings.Join(names[:i+1], "/")
		switch info, err := tree.Lstat(path); {
		case err != nil:
			return false, nil //nolint:nilerr // the skeleton supplies it
		case i == len(names)-1:
			return (share.isDir && info.IsDir()) || (!share.isDir && info.Mode().IsRegular()), nil
		case !info.IsDir():
			return false, protocol.Errorf(protocol.CodeValidation, "cannot mount at %s: /%s is a link or a file in this image; choose another target", share.target, path)
		}
	}
	return false, nil
}
