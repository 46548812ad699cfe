//go:build linux

package boot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/passwd"
	"github.com/agent-spaces/spaces/internal/wire"
)

// prepareFiles adds what every space has and an image may lack: the writable directories, /etc/hosts, and the
// account agent.
func prepareFiles(user int, sharedEtc bool) error {
	err := errors.Join(
		ensureDir(wire.Workspace, 0o755, user), ensureDir(wire.Home, 0o755, user),
		ensureDir(wire.Tmp, 0o777|fs.ModeSticky, user),
	)
	if err != nil {
		return fmt.Errorf("make the space's directories: %w", err)
	}
	if sharedEtc {
		return nil
	}
	// A runtime's own list gives localhost an IPv6 address even where there is none.
	hostname, err := os.Hostname()
	if err == nil {
		err = os.WriteFile("/etc/hosts",
			[]byte("127.0.0.1 localhost\n127.0.0.1 "+hostname+"\n::1 ip6-localhost\n"), 0o644)
	}
	if err != nil {
		return fmt.Errorf("name the space's machine: %w", err)
	}
	// A space whose root has corrupted these files must still start, so that it can repair them.
	_ = addAccount("/etc/passwd", passwd.RootUser, passwd.AgentUser("*", LoginShell()))
	_ = addAccount("/etc/group", passwd.RootGroup, passwd.AgentGroup())
	return nil
}

// LoginShell returns the best shell that the image has.
func LoginShell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

func ensureDir(path string, mode fs.FileMode, user int) error {
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	var root, dir unix.Stat_t
	if err := errors.Join(unix.Stat("/", &root), unix.Stat(path, &dir)); err != nil {
		return err
	}
	if dir.Dev != root.Dev {
		return nil // a mount is not the space's to change
	}
	if dir.Uid == 0 {
		if err := os.Chmod(path, mode); err != nil {
			return err
		}
	}
	return os.Chown(path, user, user)
}

// addAccount adds agent to a passwd or group file, or to initial if the image has none.
func addAccount(path, initial, entry string) error {
	var before []byte
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() {
		before, err = os.ReadFile(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content := cmp.Or(string(before), initial)
	if passwd.HasAgent(content) {
		return nil
	}
	temp := path + "+"
	if err := os.WriteFile(temp, []byte(passwd.WithAgent(content, entry)), 0o644); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

// linkModules fails in silence: the link may be there from an earlier start, and
// a space whose root has put something else in its place must still start.
func linkModules() {
	top, _ := wire.ModuleLink(false)
	info, err := os.Lstat(top)
	path, target := wire.ModuleLink(err == nil && info.IsDir())
	_ = os.Symlink(target, path)
}
