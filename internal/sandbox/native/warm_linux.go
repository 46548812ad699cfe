package native

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/supervisor"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/sandbox/native/seccomp"
	"github.com/agent-spaces/spaces/internal/sandbox/native/warm"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// parentLimits bind each warm parent. Its second CPU is for children that have yet to leave its cgroup.
var parentLimits = protocol.Limits{MemoryMB: 1024, CPUs: 2, Processes: 128}

// tenantProcesses stands in for a parent's process limit where there is no cgroup. Linux counts all in its template.
const tenantProcesses = 8192

func (b *backend) enableWarmStarts(options Options) {
	traceable, _ := os.ReadFile("/proc/sys/fs/suid_dumpable")
	switch {
	case options.Cold:
		b.traits.WhyCold = "they are turned off (--warm-start=false)"
	case strings.TrimSpace(string(traceable)) == "1":
		b.traits.WhyCold = "the sysctl fs.suid_dumpable is 1, which would let a warm parent trace a guest"
	default:
		b.traits.WarmStarts, b.parents, b.parentGroup = true,
			warm.NewPool(options.Preload), sync.OnceValues(b.makeParentGroup)
	}
}

// makeParentGroup leaves all parents together a quarter of the machine's memory.
func (b *backend) makeParentGroup() (cgroup.Group, error) {
	group := b.workloads.Child("warm")
	if err := group.Make(); err != nil {
		return group, err
	}
	return group, errors.Join(group.EnableControllers(), group.Limit(protocol.Limits{
		MemoryMB: machineMemoryMB() / 4, CPUs: float64(max(2, runtime.NumCPU())), Processes: tenantProcesses,
	}))
}

// serveWarmStarts passes the guest's requests to parents, until the channel closes.
func (s *instance) serveWarmStarts(site parentSite, imageEnv map[string]string) {
	for {
		var request wire.WarmRequest
		files, err := s.channel.Receive(&request)
		if err != nil {
			_ = s.channel.Close() // or the guest would wait for each answer
			return
		}
		if procsFiles, err := s.group.OpenProcsFiles(); err == nil {
			env := maps.Clone(imageEnv)
			maps.Copy(env, s.client.Defaults())
			site.machine = *s.machine.Load()
			s.backend.parents.Fork(warm.Request{
				WarmRequest: request, Site: site, Env: env, Memory: site.machine.Memory,
			}, files, procsFiles)
			wire.CloseFiles(procsFiles...)
		}
		wire.CloseFiles(files...)
	}
}

// A parentSite is a template, with what else a sandbox's warm children inherit from their parent.
type parentSite struct {
	backend  *backend
	template *template
	filter   seccomp.Options
	// dataLimit, unless zero, stands in for a memory cgroup. A child cannot raise it.
	dataLimit uint64
	// machine is its sandboxes' own, since an import may size a pool or a cache by it.
	machine wire.Machine
}

func (p parentSite) Tenant() string { return p.template.key.tenant }

func (p parentSite) HostPath(path string) (string, bool) {
	return p.backend.root.image.HostPath(path), p.template.key.system == ""
}

func (p parentSite) Start(
	ctx context.Context, config wire.Parent, output, report *os.File,
) (requests wire.Channel, stop func(), err error) {
	b := p.backend
	config.Hostname, config.Machine, config.Rlimits = wire.Hostname, p.machine, map[int]uint64{}
	if !b.ids.sharedUID() {
		config.User = p.template.ids.workloadUser
	}
	config.Root, p.filter.WarmParent = planParent(b.root, p.template.ids), true
	if config.Seccomp, err = b.filter(p.filter); err != nil {
		return requests, nil, err
	}
	all, err := b.parentGroup()
	if err != nil {
		return requests, nil, err
	}
	group := all.Child(rand.Text())
	maps.Copy(config.Rlimits, supervisor.Allowance().Share().Rlimits())
	if p.dataLimit > 0 {
		config.Rlimits[unix.RLIMIT_DATA] = max(p.dataLimit, uint64(parentLimits.MemoryMB)<<20)
	}
	if !group.Has(cgroup.Pids) {
		config.Rlimits[unix.RLIMIT_NPROC] = tenantProcesses
	}

	var parent process
	b.templates.retain(p.template)
	stop = func() {
		_ = requests.Close() // it may be nil
		parent.end(0)
		_ = cgroup.Remove(group.Paths()...) // the backend's own removal tries again
		b.templates.release(p.template)
	}
	if err := group.Make(); err != nil {
		return requests, stop, err
	}
	procsFiles, err := group.OpenProcsFiles()
	defer wire.CloseFiles(procsFiles...)
	if err := errors.Join(err, group.Limit(parentLimits), group.AllowUser(b.ids.hostUID, b.ids.hostGID)); err != nil {
		return requests, stop, err
	}
	requests, cloned, err := p.template.clone(wire.Clone{Parent: true})
	if err != nil {
		return requests, stop, err
	}
	if parent, err = cloned(ctx); err != nil {
		return requests, stop, err
	}
	return requests, stop, requests.Send(config, append([]*os.File{output, report}, procsFiles...)...)
}
