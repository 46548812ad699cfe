//go:build linux

package flatten

import (
	"encoding/json"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// setOwners applies a file of wire.FileOwners to a tree that no workload can reach.
func setOwners(tree, file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var owners []wire.FileOwner
	if err := json.Unmarshal(text, &owners); err != nil {
		return err
	}
	for _, owner := range owners {
		path := tree + string(owner.Path)
		var stat unix.Stat_t
		err := unix.Lstat(path, &stat)
		if err == nil {
			err = unix.Lchown(path, owner.UID, owner.GID)
		}
		if err == nil && stat.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 { // a change of owner clears them
			err = unix.Chmod(path, stat.Mode&0o7777)
		}
		if err != nil {
			return pathError(string(owner.Path), err)
		}
	}
	return nil
}
