package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/cli/hosttar"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// spaceFlags are the flags of the commands that make a space.
type spaceFlags struct {
	set     *pflag.FlagSet
	options protocol.SpaceOptions
	copies  []copySpec
	mounts  []sandbox.Mount
	secrets []secretFlag
	policy  policyFlags

	copyAll bool
	// filter is made by filterFor.
	filter     *hosttar.Filter
	filterOnce sync.Once

	// These belong to commands that also run something in it.
	timeout time.Duration
	out     string
	remote  bool
	spaceID string
	// shellInput is set where stdin holds commands for a shell.
	shellInput bool
	// anyUser is set where --user can go with --space, and then says who runs the one command.
	anyUser bool
	// engine holds what a command itself wants of a local host.
	engine engine.Options
}

var errEnvOfExistingSpace = badInputf(
	"--env cannot reach the kernel of a space that exists; set it where the space is made")

const copyAllHelp = "copy a directory's credential files and private keys too"

func addSpaceFlags(set *pflag.FlagSet) *spaceFlags {
	f := &spaceFlags{set: set}
	set.SortFlags = false
	f.addLimitsAndPolicy()
	set.Func("env", "set a variable, as `K=V`, or pass on your own, as K; may be repeated", f.addEnv)
	set.Func("secret",
		"give a variable a secret that code can use but not read: a stored one, as `VAR=NAME`, "+
			"or in a local space your own, as VAR@HOST[,HOST]; may be repeated", func(text string) error {
			f.secrets = append(f.secrets, secretFlag(text))
			return nil
		})
	set.Func("copy", "copy a file or directory in, as `SRC[:DST]`; may be repeated", func(text string) error {
		spec, err := parseCopySpec(text)
		f.copies = append(f.copies, spec)
		return err
	})
	set.BoolVar(&f.copyAll, "copy-all", false, copyAllHelp)
	set.Func("mount", "show a local path in a local space, as `SRC:DST[:ro]`; may be repeated", f.addMount)
	set.Func("volume",
		"show a volume that the configuration names, as `NAME[:DST][:ro]` (default /mnt/NAME); may be repeated",
		f.addVolume)
	set.Func("capability",
		"let code in the space import the capability with this `name`; may be repeated", func(name string) error {
			f.options.Capabilities = append(f.options.Capabilities, config.CapabilityName(name))
			return nil
		})
	set.StringVar((*string)(&f.options.User), "user", "",
		"`name` of the user that commands run as: agent, root or another account (default the image's, or agent)")
	set.BoolVar(&f.options.Sudo, "sudo", false, "make the whole image writable, and provide the command sudo")
	set.StringVar(&f.options.Workdir, "workdir", "",
		"absolute `path` where commands start, and relative paths too (default the image's, or /workspace)")
	return f
}

func (f *spaceFlags) addLimitsAndPolicy() {
	set := f.set
	limits, defaults := &f.options.Limits, protocol.DefaultLimits()
	parsedFlag(set, &limits.MemoryMB, config.ParseMegabytes, "memory",
		fmt.Sprintf("memory limit, a `size` such as 512m (default %dm)", defaults.MemoryMB))
	parsedFlag(set, &limits.CPUs, config.ParseCPUs, "cpus",
		fmt.Sprintf("CPU limit, a `number` such as 0.5 (default %g)", defaults.CPUs))
	parsedFlag(set, &limits.DiskMB, config.ParseMegabytes, "disk",
		fmt.Sprintf("disk limit, a `size` (default %dm)", defaults.DiskMB))
	parsedFlag(set, &limits.Processes, config.ParseCount, "processes",
		fmt.Sprintf("limit on the `number` of processes and threads (default %d)", defaults.Processes))
	f.policy.addTo(set)
}

func addRunnerFlags(set *pflag.FlagSet, timeoutHelp string) *spaceFlags {
	f := addSpaceFlags(set)
	set.StringVar(&f.out, "out", "", "copy the workdir to this `directory` at the end")
	parsedFlag(set, &f.timeout, config.ParseDuration, "timeout", timeoutHelp)
	set.BoolVar(&f.remote, "remote", false, "make the space on the server")
	set.Func("space", "use the server's space with this `id`, and leave it there", func(id string) error {
		f.spaceID, f.remote = id, true
		if id == "" {
			return errors.New("want a space's id; see: spaces ls")
		}
		return nil
	})
	config.AddFlags(set, config.Sandboxes)
	return f
}

// takeSpace reads a command's optional argument as --space.
func (f *spaceFlags) takeSpace(args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case f.spaceID != "":
		return badInputf("give the space once, with --space or without")
	}
	return f.set.Set("space", args[0])
}

func parsedFlag[T any](set *pflag.FlagSet, into *T, parse func(string) (T, error), name, help string) {
	set.Func(name, help, func(text string) (err error) {
		*into, err = parse(text)
		return err
	})
}

func (f *spaceFlags) addEnv(text string) error {
	name, value, given := strings.Cut(text, "=")
	if !given {
		value, given = os.LookupEnv(name)
		if !given {
			return errors.New("want K=V, or the name of a variable that is set")
		}
	}
	f.options.Env = mergeEnv(f.options.Env, map[string]string{name: value})
	return nil
}

// check refuses, before anything runs, flags that would be ignored or would fail late.
func (f *spaceFlags) check() error {
	for _, name := range []string{
		"memory", "cpus", "disk", "processes", "policy", "allow-net", "image", "user", "volume", "capability",
		"workdir", "sudo", "secret",
	} {
		if f.spaceID != "" && f.set.Changed(name) && (name != "user" || !f.anyUser) {
			return badInputf("--%s describes a new space, so it cannot go with --space", name)
		}
	}
	if f.spaceID != "" && f.set.Changed("remote") && !f.remote {
		return badInputf("--space names a space on the server, so it cannot go with --remote=false")
	}
	for _, name := range []string{"backend", "guest-path", "warm-start", "preload"} {
		if f.remote && f.set.Changed(name) {
			return badInputf("--%s is the server's choice, so it cannot go with --remote or --space", name)
		}
	}
	if err := f.readSecrets(); err != nil {
		return err
	}
	if err := f.options.Validate(); err != nil {
		return err
	}
	if err := f.checkMounts(); err != nil {
		return err
	}
	if f.out != "" {
		if err := os.MkdirAll(f.out, 0o777); err != nil {
			return badInputf("--out: %w", err)
		}
	}
	return nil
}

// merge returns a message's own options, with those of the flags where it gives none.
func (f *spaceFlags) merge(own *protocol.SpaceOptions) protocol.SpaceOptions {
	if own == nil {
		own = &protocol.SpaceOptions{}
	}
	filled, given := *own, f.options
	filled.Image = cmp.Or(own.Image, given.Image)
	filled.User, filled.Sudo = cmp.Or(own.User, given.User), own.Sudo || given.Sudo
	filled.Workdir = cmp.Or(own.Workdir, given.Workdir)
	if own.Volumes == nil {
		filled.Volumes = given.Volumes
	}
	if own.Capabilities == nil {
		filled.Capabilities = given.Capabilities
	}
	filled.Policy, filled.PolicyOverrides = f.policy.merge(own.Policy, own.PolicyOverrides)
	filled.Env = mergeEnv(without(given.Env, own.Secrets), own.Env)
	filled.Secrets = mergeEnv(without(given.Secrets, own.Env), own.Secrets)
	filled.Limits = protocol.Limits{
		MemoryMB:  cmp.Or(own.Limits.MemoryMB, given.Limits.MemoryMB),
		CPUs:      cmp.Or(own.Limits.CPUs, given.Limits.CPUs),
		Processes: cmp.Or(own.Limits.Processes, given.Limits.Processes),
		DiskMB:    cmp.Or(own.Limits.DiskMB, given.Limits.DiskMB),
	}
	return filled
}

func mergeEnv(under, over map[string]string) map[string]string {
	if len(under) == 0 {
		return over
	}
	merged := maps.Clone(under)
	maps.Copy(merged, over)
	return merged
}

// without returns the variables that others does not have.
func without(variables, others map[string]string) map[string]string {
	kept := maps.Clone(variables)
	for name := range others {
		delete(kept, name)
	}
	return kept
}

// milliseconds rounds up, since a timeout of zero would mean none.
func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }
