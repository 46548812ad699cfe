//go:build linux

package inside

import (
	"errors"
	"io"
	"maps"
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
	"github.com/agent-spaces/spaces/internal/guest/procs"
	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// unclaimedLife ends a container whose owner died before it connected.
const unclaimedLife = 5 * time.Minute

// A resident is a guest in a container, which can outlive its connection.
type resident struct {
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

// RunContainer serves the container that this is the first process of, over one
// connection at a time, until a host hangs up that has not told it to outlive that.
func RunContainer() error {
	runtime.GOMAXPROCS(2) // its threads are few, however many cores the machine has
	unix.Umask(0o022)
	door, err := openDoor()
	if err != nil {
		return err
	}
	first, err := takeStandardStreams()
	if err != nil {
		return err
	}
	r := &resident{ended: make(chan error, 1)}
	go r.serve(first)
	go door.admit(r.serve)
	time.AfterFunc(unclaimedLife, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.guest == nil {
			r.end(errors.New("no host connected"))
		}
	})
	return <-r.ended
}

func (r *resident) end(reason error) {
	select {
	case r.ended <- reason:
	default:
	}
}

func (r *resident) serve(conn io.ReadWriteCloser) {
	defer conn.Close()
	session := r.join(conn)
	if session == nil {
		return
	}
	takeCalls(session, &r.calls, func(stream *wire.Stream, request wire.Request) (any, error) {
		return r.answer(session, stream, request)
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session == session && (r.halted.Load() || !r.outlive.Load()) {
		r.guest.windUp(&r.calls)
		r.end(nil)
	}
}

// join makes conn the guest's connection, or returns nil.
func (r *resident) join(conn io.ReadWriteCloser) *wire.Session {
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
		if r.guest, err = settle(join.Container); err != nil {
			r.end(errors.Join(err, handshake.Reply(nil, err)))
			return nil
		}
		r.config = join.Container
	}
	if r.halted.Load() || join.Container != r.config {
		_ = handshake.Reply(nil, errors.New("the guest is stopping, or was started with other settings"))
		return nil
	}
	r.outlive.Store(join.Outlive)
	_ = handshake.Reply(nil, nil) // a broken connection ends the session at once
	session, err := wire.NewSession(conn, yamux.Server)
	if err != nil {
		r.end(err)
		return nil
	}
	if r.session != nil {
		go r.session.Close()
	}
	r.session = session
	r.guest.commands.Clear() // each connection numbers its own
	r.guest.network.Attach(session)
	return session
}

func settle(config wire.Container) (*guest, error) {
	g := &guest{workload: wire.Workload{Env: environment(config.Root), WatchDisk: config.DiskLimit}}
	var err error
	// First, while the guest may still bind any port.
	if g.network, err = network.Start(nil); err != nil {
		return nil, err
	}
	if g.spawner, err = boot.Container(config); err != nil {
		return nil, err
	}
	g.gauges = procs.OpenContainerGauges(wire.GuestThreads, config.ProcessRlimit)
	g.disk, err = disk.NewImageWatch(config.DiskLimit, config.Born, g.spawner)
	return g, err
}

// environment lays the image's variables, which the runtime gave the guest,
// over a space's defaults. Who the workload is does not depend on the image.
func environment(root bool) map[string]string {
	env := map[string]string{
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "SHELL": boot.LoginShell(),
		"LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1", "PIP_BREAK_SYSTEM_PACKAGES": "1",
	}
	user := "root"
	if !root {
		user, env["NPM_CONFIG_PREFIX"] = wire.User, wire.Home+"/.local"
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	maps.Copy(env, map[string]string{"HOME": wire.Home, "USER": user, "LOGNAME": user, "PATH": wire.Home + "/.local/bin:" + env["PATH"]})
	return env
}

func (r *resident) answer(session *wire.Session, stream *wire.Stream, request wire.Request) (any, error) {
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
	var result any
	var err error
	if !r.halted.Load() {
		result, err = r.guest.answer(stream, request)
	}
	if r.halted.Load() {
		<-session.CloseChan() // a command that the halt killed did not end by itself
	}
	return result, err
}
