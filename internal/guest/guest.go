//go:build linux

// Package guest is the first process of a sandbox, which answers the host's calls. It and the packages below
// it are all of Agent Spaces that runs inside a sandbox. The host's end is sandbox/guestclient, and the
// messages are in wire.
//
// RunNative, RunContainer and RunPod start it on the three backends. Each serves one multiplexed connection
// with a stream for each call, and handle routes a call to the package that does the work:
//
//	boot       finishes the sandbox, and drops privileges
//	proc       starts, reaps, measures and kills processes
//	proctable  commands and background processes, with their terminals and output
//	session    shells that last between commands
//	warm       starts Python as a fork of a warm parent
//	account    the users of a sandbox with sudo
//	sudo       the command sudo
//	kernel     Jupyter kernels
//	files      file calls
//	disk       the disk limit
//	network    DNS, the HTTP proxy's listener, and the workload's ports
//	modules    the generated modules of capabilities
//	trust      the trust stores of a space with secrets
//	pod        a pod's init container and network probe
//
// The guest is PID 1, so when it exits the kernel kills the rest of the sandbox. It shares the sandbox with
// hostile code, so the host trusts nothing that it says.
package guest

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/guest/boot"
	"github.com/agent-spaces/spaces/internal/guest/disk"
	"github.com/agent-spaces/spaces/internal/guest/files"
	"github.com/agent-spaces/spaces/internal/guest/kernel"
	"github.com/agent-spaces/spaces/internal/guest/modules"
	"github.com/agent-spaces/spaces/internal/guest/network"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/guest/session"
	"github.com/agent-spaces/spaces/internal/guest/trust"
	"github.com/agent-spaces/spaces/internal/guest/warm"
	"github.com/agent-spaces/spaces/internal/linux/machine"
	"github.com/agent-spaces/spaces/internal/wire"
)

// shutdownGrace is how long calls get to remove half-written files after the host hangs up.
const shutdownGrace = time.Second

// idlePrepareDelay is how long a guest waits for a command before it assumes that it is in the pool.
const idlePrepareDelay = 25 * time.Millisecond

// A guest holds what all calls share.
type guest struct {
	workload       wire.Workload
	spawner        *proc.Spawner
	cgroup         proc.Cgroup
	processLimiter *proc.ProcessLimiter
	disk           disk.Meter
	network        *network.Network
	kernels        kernel.Kernels
	jobs           proctable.Table
	sessions       session.Table
	modules        modules.Modules
	trust          trust.Stores
	watches        files.Watches
	sampler        usageSampler
	// ownUser is the space's own user in a sandbox with sudo, and otherwise empty.
	ownUser string
	// launching lets one start of a program at a time act as a user, which holds a thread.
	launching sync.Mutex
	// machine is nil where the kernel's files cannot be covered.
	machine *machine.Files
	// warm is nil if warm starts are off.
	warm *warm.Starter
	// started counts commands.
	started atomic.Uint64
}

// RunNative builds the sandbox that the host describes on the channel, and serves it until the host hangs up.
func RunNative() error {
	host := wire.InheritedChannel()
	var config wire.Boot
	files, err := host.Receive(&config)
	if err != nil {
		return err
	}
	spawner, shown, err := boot.Sandbox(config, files)
	if err != nil {
		return errors.Join(err, host.Reply(err))
	}
	g := &guest{workload: config.Workload, spawner: spawner, cgroup: proc.OpenCgroup(), disk: disk.Bounded{}}
	g.machine = shown
	go spawner.ReportMemoryUse(shown.SetUse)
	g.warm = warm.NewStarter(host, config, spawner)
	if limit := config.Workload.WatchDisk; limit > 0 {
		g.disk = disk.NewWatch(limit, spawner)
	}
	if limit := config.Workload.WatchMemory; limit > 0 {
		g.cgroup.WatchMemory(limit, spawner)
	}
	if limit := config.Workload.WatchProcesses; limit > 0 {
		g.processLimiter = proc.LimitProcesses(limit, 0, g.cgroup, spawner)
	}
	if config.Sudo {
		if err := g.enableSudo(config.AsRoot, wire.GuestProgram); err != nil {
			return errors.Join(err, host.Reply(err))
		}
	}
	if err := host.Reply(nil); err != nil {
		return err
	}
	time.AfterFunc(idlePrepareDelay, g.prepareIfIdle)
	return g.serve(files[0])
}

// prepareIfIdle spends time in the pool on what would delay the first command.
func (g *guest) prepareIfIdle() {
	if g.started.Load() > 0 {
		return
	}
	wire.PrepareJSON(&wire.Request{Command: &wire.Command{}}, &wire.Exit{})
	if g.warm != nil {
		g.warm.Prepare()
	}
}

func (g *guest) serve(conn io.ReadWriteCloser) error {
	session, err := wire.NewSession(conn, yamux.Server)
	if err != nil {
		return err
	}
	if g.network, err = network.Start(session); err != nil {
		return err
	}
	var calls sync.WaitGroup
	serveCalls(session, &calls, g.handle)
	g.shutDown(&calls)
	return nil
}

// serveCalls handles each stream of the session on a goroutine of its own, until the session ends.
func serveCalls(
	session *wire.Session, calls *sync.WaitGroup, answer func(*wire.Session, *wire.Stream, wire.Request) (any, error),
) {
	for {
		conn, err := session.AcceptStream()
		if err != nil {
			return
		}
		forget := session.Watch(conn)
		calls.Go(func() {
			defer forget()
			stream := wire.NewStream(conn, wire.MaxRequest)
			defer stream.Close()
			var request wire.Request
			if stream.ReceiveRequest(&request) == nil {
				result, err := answer(session, stream, request)
				_ = stream.Reply(result, err) // the host may have hung up
				// The host closes first. yamux resets a stream that stays half closed,
				// which would take the last output from a slow reader.
				_, _ = io.Copy(io.Discard, conn)
			}
		})
	}
}

// shutDown kills the workload, and gives the calls in progress shutdownGrace to clean up.
func (g *guest) shutDown(calls *sync.WaitGroup) {
	g.spawner.KillAll()
	finished := make(chan struct{})
	go func() {
		calls.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(shutdownGrace):
	}
}

// handle routes one call.
func (g *guest) handle(session *wire.Session, stream *wire.Stream, request wire.Request) (any, error) {
	switch {
	case request.Method == wire.Ping:
		return nil, nil
	case request.Method == wire.Busy:
		return g.spawner.Busy(), nil
	case request.Method == wire.Measure:
		return g.usage(), nil
	case (request.Method == wire.Exec || request.Method == wire.SessionExec) && request.Command != nil:
		return g.exec(stream, *request.Command, session.CloseChan())
	case request.Method == wire.ListSessions:
		return g.sessions.List(), nil
	case request.Method == wire.StopSession && request.Command != nil && request.Command.Session != nil:
		return nil, g.sessions.Stop(request.Command.Session.Name)
	case request.Method == wire.Signal && request.Interrupt != nil:
		return nil, g.signal(*request.Interrupt)
	case request.Method == wire.FindHome && request.Command != nil:
		return g.findHome(request.Command.User)
	case request.Method == wire.Resize && request.Machine != nil:
		return nil, g.machine.Resize(*request.Machine)
	case request.Method == wire.Freeze:
		return nil, g.freeze(stream)
	case request.Method == wire.Pause:
		return nil, g.pause(stream)
	case request.Method == wire.Leftovers:
		return g.spawner.HasLeftovers(), nil
	case request.Method == wire.Dial && request.Target != nil:
		return nil, g.network.Dial(stream, request.Target.Port)
	case request.Method == wire.Relisten:
		return nil, g.network.Relisten()
	case request.Method == wire.InstallModules:
		return nil, g.modules.Install(request.Modules)
	case request.Method == wire.InstallTrust && request.Trust != nil:
		return g.trust.Install(*request.Trust), nil
	case request.Process != nil:
		return g.handleProcess(stream, request)
	case request.Method == wire.ListKernels:
		return g.kernels.List(), nil
	case request.Cell != nil:
		return g.handleKernel(stream, request.Method, *request.Cell)
	case request.Method == wire.Watch && request.File != nil:
		return g.watch(stream, *request.File)
	case request.File != nil:
		return g.handleFile(stream, request.Method, *request.File)
	}
	return nil, unknownMethod(request.Method)
}

func unknownMethod(method wire.Method) error {
	return fmt.Errorf("this spaces-guest does not know the call %q; install the one that came with spaces", method)
}
