//go:build linux

package proc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/agent-spaces/spaces/internal/linux/rlimit"
)

// LaunchArg is the first argument of a guest that runs as a launcher.
const LaunchArg = "launch"

// WithRlimits returns a program that sets hard rlimits, then becomes p. Go has
// no hook between fork and exec, and the guest could not live under the limits
// itself, so this costs one more start of the guest's executable.
func (p Program) WithRlimits(limits map[int]uint64) Program {
	if len(limits) == 0 {
		return p
	}
	var settings []string
	for resource, value := range limits {
		settings = append(settings, fmt.Sprintf("%d=%d", resource, value))
	}
	p.Argv = append([]string{"spaces-guest", LaunchArg, strings.Join(settings, ","), p.Path}, p.Argv...)
	p.Path = "/proc/self/exe"
	return p
}

// Launch is the launcher. It takes the arguments after LaunchArg, and returns
// only if it fails.
func Launch(args []string) error {
	if len(args) < 3 {
		return errors.New("too few arguments")
	}
	env, limits := os.Environ(), map[int]uint64{}
	for setting := range strings.SplitSeq(args[0], ",") {
		name, number, _ := strings.Cut(setting, "=")
		resource, resourceErr := strconv.Atoi(name)
		value, valueErr := strconv.ParseUint(number, 10, 64)
		if err := errors.Join(resourceErr, valueErr); err != nil {
			return err
		}
		limits[resource] = value
	}
	if err := rlimit.Set(limits); err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", args[2], syscall.Exec(args[1], args[2:], env))
}
