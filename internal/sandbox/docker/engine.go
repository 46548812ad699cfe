package docker

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// What gVisor itself takes from a container's cgroups.
const (
	gvisorMemoryMB = 48
	gvisorThreads  = 512
	// gvisorThreadsEach is for each of the workload's, which needs a host process and threads to serve it.
	gvisorThreadsEach = 6
)

// An engine describes what Docker can do with the chosen runtime.
type engine struct {
	runtime      string
	gvisor       bool
	architecture string
	size         wire.Machine
	traits       sandbox.Traits
	// countsBlocks is set on containerd's image store, whose sizes leave out the holes of sparse files.
	countsBlocks bool
}

func unavailable(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeUnavailable, format, args...)
}

func inspectEngine(ctx context.Context, api *client.Client, runtime string) (engine, error) {
	result, err := api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return engine{}, unavailable("Docker at %s does not describe itself (%v); check `docker info`",
			api.DaemonHost(), err)
	}
	return engineOf(result.Info, runtime)
}

func engineOf(info system.Info, runtime string) (engine, error) {
	if info.OSType != "linux" {
		return engine{}, unavailable("this Docker engine runs %s containers; switch it to Linux containers",
			info.OSType)
	}
	e := engine{runtime: cmp.Or(runtime, info.DefaultRuntime)}
	e.size = wire.Machine{CPUs: info.NCPU, Memory: info.MemTotal}
	e.architecture = cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[info.Architecture],
		info.Architecture)
	registered, ok := info.Runtimes[e.runtime]
	if !ok && runtime != "" {
		return engine{}, unavailable(
			"Docker has no runtime %q, only %s; register it in the engine's daemon.json (for gVisor: "+
				"sudo runsc install -- --overlay2=none) and restart Docker",
			runtime, strings.Join(slices.Sorted(maps.Keys(info.Runtimes)), ", "))
	}
	e.gvisor = strings.Contains(e.runtime+" "+path.Base(registered.Path)+" "+registered.Type, "runsc")
	filtered := slices.ContainsFunc(info.SecurityOptions, func(option string) bool {
		return strings.HasPrefix(option, "name=seccomp") && !strings.Contains(option, "unconfined")
	})
	if !filtered && !e.gvisor {
		return engine{}, unavailable(
			"this Docker engine runs containers with no seccomp filter; " +
				"take seccomp-profile out of its daemon.json, or use --runtime runsc")
	}
	e.countsBlocks = slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"})
	e.traits = e.describeTraits(info)
	return e, nil
}

func (e engine) describeTraits(info system.Info) sandbox.Traits {
	guarantee := func(offered bool) sandbox.Guarantee {
		if offered && info.CgroupDriver != "none" {
			return sandbox.Guarantee{Enforcement: sandbox.Hard, Means: "cgroup v" + cmp.Or(info.CgroupVersion, "1")}
		}
		return sandbox.Guarantee{
			Enforcement: sandbox.Unenforced,
			Fix: "the engine lacks this cgroup controller (see `docker info`); " +
				"rootless Docker needs cgroup v2, with `Delegate=cpu memory pids` for user@.service",
		}
	}
	traits := sandbox.Traits{
		Backend:      Name,
		WhyCold:      "only the native backend has them",
		DefaultImage: sandbox.StandardImage,
		Isolation:    "Docker containers under " + e.runtime + ", with seccomp, on the engine's kernel",
		Memory:       guarantee(info.MemoryLimit),
		CPU:          guarantee(info.CPUCfsQuota),
		Processes:    guarantee(info.PidsLimit),
		Disk: sandbox.Guarantee{
			Enforcement: sandbox.Monitored, Means: "usage is counted while commands run",
			Fix: "for a hard limit use the native backend, as root",
		},
		RootUser: true, Detachable: true,
	}
	if e.gvisor {
		traits.Isolation, traits.OwnKernel = "Docker containers under gVisor, each with a kernel of its own", true
		traits.Processes = sandbox.Guarantee{Enforcement: sandbox.Hard, Means: "gVisor's RLIMIT_NPROC"}
	}
	return traits
}

// resources puts limits in the engine's terms. A container that is reached
// through an exec has that process's threads too.
func (e engine) resources(limits protocol.Limits, reconnected bool) container.Resources {
	memoryMB, threads := limits.MemoryMB, limits.Processes+wire.GuestThreads
	if reconnected {
		threads += wire.ConnectThreads
	}
	if e.gvisor {
		memoryMB, threads = memoryMB+gvisorMemoryMB, limits.Processes*gvisorThreadsEach+gvisorThreads
	}
	const maxThreads = 1 << 22 // the kernel refuses more
	resources := container.Resources{
		Memory: int64(memoryMB) << 20, MemorySwap: int64(memoryMB) << 20,
		PidsLimit: new(int64(min(threads, maxThreads))),
	}
	if e.traits.CPU.Enforcement == sandbox.Hard {
		resources.NanoCPUs = int64(min(limits.CPUs, float64(e.size.CPUs)) * 1e9) // the engine refuses more than it has
	}
	return resources
}
