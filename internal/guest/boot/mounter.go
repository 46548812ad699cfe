//go:build linux

package boot

import (
	"errors"
	"io"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Mounter makes detached mounts for a host that may not, until that hangs up.
// It sees the host's files, so it has a user namespace apart from every template's.
func Mounter() error {
	host := OpenChannel()
	if err := closeInherited(); err != nil {
		return err
	}
	for {
		var job wire.MountJob
		if _, err := host.Receive(&job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		opened, err := mounts.OpenAll(job)
		err = host.Reply(err, opened...)
		if wire.CloseFiles(opened...); err != nil {
			return err
		}
	}
}
