//go:build linux

package boot

import (
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Parent confines this process and becomes a warm parent. It must run on the
// main thread, and returns only if it fails.
func Parent() error {
	var config wire.Parent
	files, err := OpenChannel().Receive(&config)
	if err != nil {
		return err
	}
	output, report, cgroups := int(files[0].Fd()), int(files[1].Fd()), files[2:]
	err = errors.Join(unix.Dup3(output, 1, 0), unix.Dup3(output, 2, 0), unix.Dup3(report, wire.ReportFD, 0), keepOnExec(wire.ChannelFD))
	if err != nil {
		return err
	}
	if err := errors.Join(raiseOOMScore(wire.TemplateProc+"/self"), resetTimerSlack(), unix.Sethostname([]byte(config.Hostname))); err != nil {
		return err
	}
	if err := mountRoot(config.Root, nil); err != nil {
		return err
	}
	if config.User != 0 {
		if err := setIdentity(config.User, config.User, config.User, config.User); err != nil {
			return fmt.Errorf("change user: %w", err)
		}
	}
	for name, content := range config.Files {
		if err := errors.Join(os.MkdirAll(path.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Chdir(wire.Workspace), joinCgroups(cgroups)); err != nil {
		return err
	}
	if err := keepOnlySysAdmin(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := loadSeccomp(config.Seccomp); err != nil {
		return fmt.Errorf("load the seccomp filter: %w", err)
	}
	if err := proc.SetRlimits(config.Rlimits); err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", config.Argv[0], syscall.Exec(config.Argv[0], config.Argv, config.Env))
}

func keepOnExec(fd uintptr) error {
	_, err := unix.FcntlInt(fd, unix.F_SETFD, 0)
	return err
}

// keepOnlySysAdmin leaves the calling thread, across an exec, the one
// capability that setns needs. The ambient set follows the other two down.
func keepOnlySysAdmin() error {
	if err := dropBoundingSet(0); err != nil {
		return err
	}
	const kept = 1 << unix.CAP_SYS_ADMIN
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := [2]unix.CapUserData{{Effective: kept, Permitted: kept, Inheritable: kept}}
	return unix.Capset(&header, &data[0])
}
