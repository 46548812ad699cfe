package native

import (
	"fmt"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
)

// describeTraits says what this backend enforces. The errors say why it has no cgroups or no loop disks.
func (b *backend) describeTraits(cgroupErr, diskErr error) sandbox.Traits {
	version, advice := "cgroup v1", "run as root, or in a systemd login session with cgroup v2"
	if b.cgroups.Unified {
		version = "cgroup v2"
		advice = "have systemd delegate it: put `Delegate=cpu memory pids` under [Service] in " +
			"/etc/systemd/system/user@.service.d/delegate.conf, and log in again"
	}
	guarantee := func(controller cgroup.Controller, otherwise sandbox.Enforcement, means string) sandbox.Guarantee {
		if b.cgroups.Has(controller) {
			return sandbox.Guarantee{Enforcement: sandbox.Hard, Means: version}
		}
		return sandbox.Guarantee{Enforcement: otherwise, Means: means, Fix: fmt.Sprintf("%v; %s", cgroupErr, advice)}
	}
	disk := sandbox.Guarantee{Enforcement: sandbox.Hard, Means: "ext4 on a loop device"}
	if b.disks == nil {
		disk = sandbox.Guarantee{
			Enforcement: sandbox.Monitored, Means: "usage is counted while commands run",
			Fix: fmt.Sprintf("%v; for a hard limit run as root, with e2fsprogs installed", diskErr),
		}
	}
	traits := sandbox.Traits{
		Backend:      Name,
		DefaultImage: sandbox.HostImage,
		Isolation:    "Linux namespaces and seccomp, on the host's kernel",
		Memory: guarantee(cgroup.Memory, sandbox.Monitored,
			"the guest adds it up, and kills the largest process past the limit"),
		CPU: guarantee(cgroup.CPU, sandbox.Unenforced, ""),
		Processes: guarantee(cgroup.Pids, sandbox.Monitored,
			"the guest counts them, and kills what passes the limit"),
		Disk:           disk,
		VolatileLayers: b.disks == nil,
		RootUser:       b.sudoErr == nil,
		Toolchains:     b.root.image.Toolchains,
	}
	if b.sudoErr != nil {
		traits.WhyNoSudo = b.sudoErr.Error()
	}
	return traits
}
