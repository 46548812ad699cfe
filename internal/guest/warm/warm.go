//go:build linux

// Package warm starts a Python program as a fork of a warm parent, where that
// gives the same result as starting it anew.
//
// This is the guest's side; sandbox/native/warm lists the steps of a start.
//
// The guest hands the host its namespaces and one end of a socket, and the host
// passes them to a parent. The parent's child enters the sandbox, drops its
// privileges and reports on the socket. It runs nothing until the guest has
// checked it and sent the standard streams, so any failure before that leaves
// the program to be started cold, exactly once.
package warm

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/internal/wire/pyimports"
)

// startTimeout bounds the wait for a child, which comes within milliseconds unless its parent hangs.
const startTimeout = time.Second

// A Starter serves one sandbox. Its methods may run at once.
type Starter struct {
	host    wire.Channel
	spawner *proc.Spawner
	config  wire.Boot
	sandbox func() (*sandbox, error)
}

// NewStarter returns nil if the host takes no requests.
func NewStarter(host wire.Channel, config wire.Boot, spawner *proc.Spawner) *Starter {
	if !config.Warm {
		return nil
	}
	s := &Starter{host: host, spawner: spawner, config: config}
	s.sandbox = sync.OnceValues(func() (*sandbox, error) {
		return describeSandbox(spawner.Thread(), config.CloneIntoCgroup)
	})
	return s
}

// Prepare does ahead of time what the first Start would.
func (s *Starter) Prepare() {
	_, _ = s.sandbox() // Start asks again
	wire.PrepareJSON(&runRequest{}, &wire.WarmRequest{}, &childReply{})
}

// Start takes a Python. It returns nil if that has not run, and must be started cold. cell,
// unless nil, is the first that the program will run, as a Python kernel.
func (s *Starter) Start(program proc.Program, cell *string) *proc.Process {
	request, o, ok := parse(program)
	if !ok {
		return nil
	}
	o.Kernel = cell != nil
	if o.Kernel {
		request.Imports = append([]string{wire.KernelImports}, beforeOwnModule(pyimports.Leading(*cell), o.Dir)...)
	}
	for _, hostMount := range s.config.Root.Shares {
		o.Mounts = append(o.Mounts, hostMount.Target)
	}
	for deadline := time.Now().Add(startTimeout); ; {
		process, refused := s.fork(request, o, program.Files, deadline)
		// A parent with fewer imports may do.
		last := slices.Index(request.Imports, refused)
		if process != nil || last < 0 {
			return process
		}
		request.Imports = request.Imports[:last]
	}
}

// A childReply is a child's answer to its runRequest.
type childReply struct {
	// Pid is zero if the program would not run as it does cold.
	Pid int
	// LastImport is then the parent's last, if it has any.
	LastImport string
}

func (s *Starter) fork(
	request wire.WarmRequest, o runRequest, streams []*os.File, deadline time.Time,
) (process *proc.Process, refused string) {
	own, err := s.sandbox()
	if err != nil {
		return nil, ""
	}
	child, theirs, err := wire.NewChannel()
	if err != nil {
		return nil, ""
	}
	defer child.Close() // which ends a child that has not been told to run
	tag := s.spawner.NewTag()
	o.Rlimits = tag.Rlimits(s.config.Workload.Rlimits)
	err = child.Send(o)
	if err == nil {
		err = s.host.Send(request, append([]*os.File{theirs}, own.namespaces...)...)
	}
	if errors.Join(err, theirs.Close(), child.SetDeadline(deadline)) != nil {
		return nil, ""
	}
	var ready childReply
	attached, err := child.Receive(&ready)
	wire.CloseFiles(attached...)
	if err != nil || ready.Pid <= 1 {
		return nil, ready.LastImport
	}

	// The child becomes the guest's once the process between it and its parent has ended.
	for pause := 20 * time.Microsecond; ; pause *= 2 {
		process, err = s.spawner.Adopt(ready.Pid, tag, func() error { return own.check(ready.Pid) })
		if !errors.Is(err, errNotOrphaned) || time.Now().After(deadline) {
			break
		}
		time.Sleep(pause)
	}
	if err != nil {
		return nil, ""
	}
	if wire.SendFiles(child.File, []byte("go"), streams...) != nil {
		process.Signal(unix.SIGKILL)
		return nil, ""
	}
	return process, ""
}
