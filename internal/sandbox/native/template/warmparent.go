//go:build linux

package template

import (
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/linux/machine"
	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/linux/procfs"
	"github.com/agent-spaces/spaces/internal/linux/rlimit"
	"github.com/agent-spaces/spaces/internal/linux/seccomp"
	"github.com/agent-spaces/spaces/internal/linux/self"
	"github.com/agent-spaces/spaces/internal/wire"
)

// ExecWarmParent confines this process and then execs the Python that is to be a warm parent. It must run on
// the main thread, and returns only if it fails.
func ExecWarmParent() error {
	var config wire.Parent
	files, err := wire.InheritedChannel().Receive(&config)
	if err != nil {
		return err
	}
	output, report, cgroups := int(files[0].Fd()), int(files[1].Fd()), files[2:]
	err = errors.Join(unix.Dup3(output, 1, 0), unix.Dup3(output, 2, 0),
		unix.Dup3(report, wire.ReportFD, 0), keepOnExec(wire.ChannelFD))
	if err != nil {
		return err
	}
	// Before the mounts, which cover the template's proc filesystem.
	if err := procfs.RaiseOOMScore(wire.TemplateProc + "/self"); err != nil {
		return err
	}
	if err := self.ResetTimerSlack(); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(config.Hostname)); err != nil {
		return err
	}
	if err := mounts.BuildRoot(config.Root, nil); err != nil {
		return err
	}
	if _, err := machine.Cover(config.Machine); err != nil {
		return err
	}
	if config.User != 0 {
		if err := self.SetIDs(config.User, config.User, config.User, config.User); err != nil {
			return fmt.Errorf("change user: %w", err)
		}
	}
	for name, content := range config.Files {
		err := errors.Join(os.MkdirAll(path.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644))
		if err != nil {
			return err
		}
	}
	if err := os.Chdir(wire.Workspace); err != nil {
		return err
	}
	if err := self.JoinCgroups(cgroups); err != nil {
		return err
	}
	if err := caps.KeepOnlySysAdmin(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := seccomp.LoadCompiled(config.Seccomp); err != nil {
		return fmt.Errorf("load the seccomp filter: %w", err)
	}
	if err := rlimit.Set(config.Rlimits); err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", config.Argv[0], syscall.Exec(config.Argv[0], config.Argv, config.Env))
}

func keepOnExec(fd uintptr) error {
	_, err := unix.FcntlInt(fd, unix.F_SETFD, 0)
	return err
}
