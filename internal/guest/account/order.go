//go:build linux

package account

import (
	"errors"
	"os"

	"github.com/agent-spaces/spaces/internal/linux/passwd"
)

// PreferImages puts an image's own user and group with agent's id ahead of agent's, as far as it can. It needs root.
func PreferImages() {
	for _, path := range []string{"/etc/passwd", "/etc/group"} {
		before := readSmall(path)
		after := passwd.AgentLast(before)
		if info, err := os.Lstat(path); after == before || err != nil || info.Size() != int64(len(before)) {
			continue
		}
		if file, err := os.CreateTemp("/etc", ".accounts"); err == nil {
			_, err = file.WriteString(after)
			if errors.Join(err, file.Chmod(0o644), file.Close()) != nil || os.Rename(file.Name(), path) != nil {
				_ = os.Remove(file.Name())
			}
		}
	}
}
