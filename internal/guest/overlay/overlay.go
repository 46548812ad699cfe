//go:build linux

// Package overlay mounts overlay filesystems, for the host and for the guest.
package overlay

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// Mount mounts an overlay in the calling thread's namespace. If become is not
// nil it runs once all paths are open, to choose whose rights the overlay uses.
func Mount(o wire.Overlay, become func() error) (err error) {
	var opened []int
	defer func() {
		for _, fd := range opened {
			_ = unix.Close(fd)
		}
	}()
	// Naming descriptors also spares the options any character that needs escaping.
	name := func(dir string) string {
		fd, openErr := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if openErr != nil {
			err = fmt.Errorf("open %s for an overlay: %w", dir, openErr)
			return ""
		}
		opened = append(opened, fd)
		return fmt.Sprint("/proc/self/fd/", fd)
	}
	var lowers []string
	for _, dir := range o.Lowers {
		lowers = append(lowers, name(dir))
	}
	at, options := name(o.At), o.Options+",lowerdir="+strings.Join(lowers, ":")
	if o.Upper != "" {
		options += ",upperdir=" + name(o.Upper) + ",workdir=" + name(o.Work)
	}
	if err == nil && become != nil {
		err = become()
	}
	if err != nil {
		return err
	}
	if err := unix.Mount("overlay", at, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount an overlay of %s with %s: %w", strings.Join(o.Lowers, " and "), o.Options, err)
	}
	return nil
}
