package native

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir/subid"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed apparmor.profile
var apparmorProfile string

const containerAdvice = "Namespaces or mounts are forbidden here. " +
	"Start a container with these options; the file is in the source of Agent Spaces:\n" +
	"  --security-opt seccomp=deploy/seccomp.json --security-opt " +
	"systempaths=unconfined --security-opt apparmor=unconfined"

func unavailable(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeUnavailable, format, args...)
}

// checkKernel requires mount_setattr, and process counts for each user namespace.
func checkKernel() error {
	const needMajor, needMinor = 5, 14
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	if err == nil && (major < needMajor || (major == needMajor && minor < needMinor)) {
		return unavailable("the native backend needs Linux %d.%d or later, and this is %s",
			needMajor, needMinor, release)
	}
	return nil
}

// explainRefusal says what to do when the machine did not let a sandbox start.
// Only a real attempt shows that: Ubuntu, for one, grants the namespaces and
// then denies their use.
func explainRefusal(err error) error {
	if worded := new(protocol.Error); errors.As(err, &worded) {
		return err
	}
	if refused, ok := errors.AsType[*subid.RefusedError](err); ok {
		return protocol.Errorf(protocol.CodeNotSupported, `"sudo" %v`, refused)
	}
	self, _ := os.Executable()
	inContainer := len(existing([]string{"/.dockerenv", "/run/.containerenv"})) > 0
	return explain(err, os.DirFS("/proc/sys"), os.Geteuid(), self, inContainer)
}

func explain(err error, sysctls fs.FS, uid int, executable string, inContainer bool) error {
	is := func(name, value string) bool {
		text, _ := fs.ReadFile(sysctls, name)
		return strings.TrimSpace(string(text)) == value
	}
	// The guest's errors arrive as text.
	denied := strings.Contains(err.Error(), unix.EPERM.Error()) || strings.Contains(err.Error(), unix.EACCES.Error()) ||
		strings.Contains(err.Error(), "/proc/sys/") && strings.Contains(err.Error(), unix.EROFS.Error())
	restricted := uid != 0 && is("kernel/apparmor_restrict_unprivileged_userns", "1")
	var advice string
	switch {
	case errors.Is(err, unix.ENOSPC) && is("user/max_user_namespaces", "0"):
		advice = "User namespaces are turned off. Turn them on with:\n  sudo sysctl -w user.max_user_namespaces=15000"
	case errors.Is(err, unix.ENOSPC):
		return protocol.Errorf(protocol.CodeAtCapacity,
			"the machine has run out of namespaces; destroy spaces, or raise the user.max_*_namespaces sysctls")
	case !denied:
		return err
	case inContainer && restricted:
		advice = containerAdvice +
			"\nThe host's AppArmor also needs a profile for spaces. Install it there with:\n  " +
			installProfileCommand(executable)
	case restricted:
		advice = "AppArmor lets only named programs use user namespaces. Install the profile for spaces with:\n  " +
			installProfileCommand(executable)
	case uid != 0 && is("kernel/unprivileged_userns_clone", "0"):
		advice = "Ordinary users may not make user namespaces. " +
			"Allow it with:\n  sudo sysctl -w kernel.unprivileged_userns_clone=1"
	default:
		advice = containerAdvice
	}
	return unavailable("cannot isolate a space: %v\n%s", err, advice)
}

func installProfileCommand(executable string) string {
	const installed = "/etc/apparmor.d/agent-spaces"
	literal := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `*`, `\*`,
		`?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`, `^`, `\^`)
	command := `printf '%s\n'`
	for line := range strings.Lines(
		strings.ReplaceAll(apparmorProfile, "/usr/local/bin/spaces", literal.Replace(executable))) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			command += " '" + strings.ReplaceAll(line, `'`, `'\''`) + "'"
		}
	}
	return command + " | sudo tee " + installed + " && sudo apparmor_parser -r " + installed
}
