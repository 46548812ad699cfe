//go:build linux

package files

import (
	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// GetAttributes returns those of each file, in order.
func GetAttributes(of []wire.Attributes) ([]wire.Attributes, error) {
	found := make([]wire.Attributes, len(of))
	for i, file := range of {
		err := withExisting(string(file.Path), !file.IsLink, func(p *place) error {
			stat, err := p.parent.lstat(p.name)
			found[i] = wire.Attributes{UID: stat.Uid, GID: stat.Gid, Mode: stat.Mode &^ unix.S_IFMT}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// SetAttributes gives each file its owner, and then its mode, since a change of owner clears the set-id bits.
func SetAttributes(of []wire.Attributes) error {
	for _, file := range of {
		err := withExisting(string(file.Path), !file.IsLink, func(p *place) error {
			err := unix.Fchownat(int(p.parent), p.name, int(file.UID), int(file.GID), unix.AT_SYMLINK_NOFOLLOW)
			if err != nil || file.IsLink {
				return err
			}
			fd, err := p.parent.open(p.name, unix.O_RDONLY|unix.O_NONBLOCK) // fchmodat would follow a link
			if err != nil {
				return err
			}
			defer unix.Close(fd)
			return unix.Fchmod(fd, file.Mode)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
