//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// leafName is the child cgroup for the processes that were in the base group, since a v2 cgroup that enables
// controllers for its children can hold no process. It lasts as long as the base group does.
const leafName = "agent-spaces.residents"

func unifiedBase() (Group, error) {
	dir, err := ownUnified()
	if err != nil {
		return Group{}, err
	}
	if filepath.Base(dir) == leafName {
		dir = filepath.Dir(dir)
	} else if systemdBooted() && !delegated(dir) {
		if err := enterScope(); err != nil {
			return Group{}, fmt.Errorf("systemd gave no delegated scope: %w", err)
		}
		if dir, err = ownUnified(); err != nil {
			return Group{}, err
		}
	}
	if !writable(dir) {
		return Group{}, fmt.Errorf("this user cannot write to the cgroup %s", dir)
	}

	offered, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return Group{}, err
	}
	base := Group{Unified: true, Dirs: map[Controller]string{}}
	var missing error
	for _, controller := range controllers {
		if slices.Contains(strings.Fields(string(offered)), string(controller)) {
			base.Dirs[controller] = dir
		} else {
			missing = fmt.Errorf("the cgroup %s was not given the %s controller", dir, controller)
		}
	}
	// A process may fork while the others move.
	for range 10 {
		err = base.EnableControllers()
		if !errors.Is(err, unix.EBUSY) {
			break
		}
		if err := moveToLeaf(dir); err != nil {
			return Group{}, err
		}
	}
	if err != nil {
		return Group{}, err
	}
	return base, missing
}

func ownUnified() (string, error) {
	own, err := ownPath("")
	return filepath.Join(Mountpoint, own), err
}

// delegated reports whether systemd has handed the group over: it marks such a
// group, and older versions at least give it to a user who does not own its parent.
func delegated(dir string) bool {
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		if size, err := unix.Getxattr(dir, mark, nil); err == nil && size > 0 {
			return true
		}
	}
	return dir != Mountpoint && writable(dir) && !writable(filepath.Dir(dir))
}

func moveToLeaf(dir string) error {
	leaf := filepath.Join(dir, leafName)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	pids, err := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	if err != nil {
		return err
	}
	for pid := range strings.FieldsSeq(string(pids)) {
		if err := write(leaf, "cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}
