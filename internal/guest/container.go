//go:build linux

package guest

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/boot"
	"github.com/agent-spaces/spaces/internal/guest/disk"
	"github.com/agent-spaces/spaces/internal/guest/network"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/linux/machine"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A containerGuest is a guest in a Docker container or a pod. Unlike a native one it can outlive its
// connection, so it survives a restart of the server.
type containerGuest struct {
	// ended takes the reason for the guest to exit.
	ended           chan error
	calls           sync.WaitGroup
	outlive, halted atomic.Bool

	mu sync.Mutex
	// guest and config are set by the first connection.
	guest   *guest
	config  wire.Container
	session *wire.Session
}

// RunContainer serves the container of which this is PID 1, over one connection at a time. It exits when the
// host disconnects, unless the host has sent wire.Outlive. It waits for the first connection with no timeout,
// since the container of a paused space must keep running.
func RunContainer() error {
	socket, err := listenHidden()
	if err != nil {
		return err
	}
	first, err := takeStandardStreams()
	if err != nil {
		return err
	}
	r := newContainerGuest(socket)
	go func() {
		r.serve(first)
		r.exitIfNeverConnected(errors.New("no host connected"))
	}()
	return <-r.ended
}

func newContainerGuest(socket hostSocket) *containerGuest {
	runtime.GOMAXPROCS(2) // its threads are few, however many cores the machine has
	unix.Umask(0o022)
	r := &containerGuest{ended: make(chan error, 1)}
	go socket.acceptLoop(r.serve)
	return r
}

func (r *containerGuest) exitIfNeverConnected(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.guest == nil {
		r.exit(reason)
	}
}

func (r *containerGuest) exit(reason error) {
	select {
	case r.ended <- reason:
	default:
	}
}

func (r *containerGuest) serve(conn io.ReadWriteCloser) {
	defer conn.Close()
	session := r.join(conn)
	if session == nil {
		return
	}
	serveCalls(session, &r.calls, r.handle)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session == session && (r.halted.Load() || !r.outlive.Load()) {
		r.guest.shutDown(&r.calls)
		r.exit(nil)
	}
}

// join runs the handshake, and makes conn the guest's connection in place of any earlier one. The first
// connection also sets the guest up. It returns nil if the handshake fails or is refused.
func (r *containerGuest) join(conn io.ReadWriteCloser) *wire.Session {
	handshake := wire.NewStream(conn, wire.MaxRequest)
	var join wire.Join
	if handshake.ReceiveRequest(&join) != nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	join.Container.Born = join.Container.Born.UTC() // so that it compares
	if r.guest == nil {
		var err error
		if r.guest, err = setUpContainer(join.Container, join.Machine); err != nil {
			r.exit(errors.Join(err, handshake.Reply(nil, err)))
			return nil
		}
		r.config = join.Container
	}
	if join.Container != r.config {
		_ = handshake.Reply(nil, &wire.Error{Reason: wire.Denied})
		return nil
	}
	if r.halted.Load() {
		_ = handshake.Reply(nil, errors.New("the guest is stopping"))
		return nil
	}
	r.outlive.Store(join.Outlive)
	_ = r.guest.machine.Resize(join.Machine)           // it is written again while any process runs
	_ = handshake.Reply(wire.Joined{Users: true}, nil) // a broken connection ends the session at once
	session, err := wire.NewSession(conn, yamux.Server)
	if err != nil {
		r.exit(err)
		return nil
	}
	if r.session != nil {
		go r.session.Close()
	}
	r.session = session
	r.guest.network.Attach(session)
	return session
}

func setUpContainer(config wire.Container, size wire.Machine) (*guest, error) {
	env := wire.Environment(imageEnv(), boot.LoginShell())
	g := &guest{workload: wire.Workload{Env: env, Login: config.Login, WatchDisk: config.DiskLimit}}
	var err error
	// First, while the guest may still bind any port.
	if g.network, err = network.Start(nil); err != nil {
		return nil, err
	}
	if size != (wire.Machine{}) { // while it may still write root's files, too
		if g.machine, err = machine.Open(size); err != nil {
			return nil, err
		}
	}
	if g.spawner, err = boot.Container(config); err != nil {
		return nil, err
	}
	if g.machine != nil {
		go g.spawner.ReportMemoryUse(g.machine.SetUse)
	}
	if config.Sudo {
		if err := g.enableSudo(config.Root, wire.PodGuest); err != nil {
			return nil, err
		}
	}
	g.cgroup = proc.OpenContainerCgroup(wire.GuestThreads, config.ProcessRlimit)
	if config.ProcessWatch > 0 {
		g.processLimiter = proc.LimitProcesses(config.ProcessWatch,
			wire.GuestThreads+wire.ConnectThreads, g.cgroup, g.spawner)
	}
	proc.RemoveUnusedIPC(false) // in a pod it outlasts the container
	g.disk, err = disk.NewImageWatch(config.DiskLimit, cmp.Or(config.Born, time.Now()), config.Volume, g.spawner)
	return g, err
}

// imageEnv returns the image's variables, which the runtime gave the guest.
func imageEnv() map[string]string {
	env := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env
}

func (r *containerGuest) handle(session *wire.Session, stream *wire.Stream, request wire.Request) (any, error) {
	if request.Method == wire.Outlive {
		r.outlive.Store(true)
		return nil, nil
	}
	if request.Method == wire.Halt {
		r.halted.Store(true)
		for r.guest.spawner.Busy() && !session.IsClosed() {
			r.guest.spawner.KillAll()
			time.Sleep(time.Millisecond)
		}
		return nil, nil
	}
	if request.Method == wire.ApparentSize {
		return disk.ApparentSize(r.config.Born)
	}
	var result any
	var err error
	if !r.halted.Load() {
		result, err = r.guest.handle(session, stream, request)
	}
	if r.halted.Load() {
		<-session.CloseChan() // a command that the halt killed did not end by itself
	}
	return result, err
}
