// Package modules holds the generated modules of a space's capabilities, and
// hands their calls to the host. It decides nothing: the host does not trust it.
package modules

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// retryPause follows a failure of a listening socket, such as a lack of descriptors.
const retryPause = 50 * time.Millisecond

// A Caller opens a call to the host, and lends its stream to use.
type Caller func(request wire.Request, use func(*wire.Stream) error) error

// Modules serve one sandbox. The zero value has none. Its methods may run at once.
type Modules struct {
	mu        sync.Mutex
	listeners map[string]*net.UnixListener
	// calls is a semaphore.
	calls chan struct{}
}

// Install answers a wire.InstallModules call. No import sees a file half written.
func (m *Modules) Install(files map[string][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	const draft = wire.ModuleDir + "/draft"
	for name, content := range files {
		path := filepath.Join(wire.ModuleDir, name)
		_ = os.Remove(draft) // the workload may have left a pipe there
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(draft, content, 0o644)); err != nil {
			return err
		}
		if err := os.Rename(draft, path); err != nil {
			return err
		}
	}
	// Python's caches go too, since it tells their age only to the second.
	return filepath.WalkDir(wire.ModuleDir, func(path string, entry fs.DirEntry, err error) error {
		if _, wanted := files[strings.TrimPrefix(path, wire.ModuleDir+"/")]; err == nil && !wanted && entry.Type().IsRegular() {
			_ = os.Remove(path)
		}
		return nil
	})
}

// Prepare readies the environment of a command that has a socket, and listens there.
func (m *Modules) Prepare(env map[string]string, host Caller) {
	socket := env[wire.SocketVariable]
	if filepath.Dir(socket) != wire.ModuleDir {
		return
	}
	env["PYTHONPATH"] = strings.TrimPrefix(env["PYTHONPATH"]+":"+wire.ModuleDir+"/python", ":")
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.listeners == nil {
		m.listeners, m.calls = map[string]*net.UnixListener{}, make(chan struct{}, wire.MaxToolCalls)
	}
	if old := m.listeners[socket]; old != nil {
		if _, err := os.Lstat(socket); err == nil {
			return
		}
		_ = old.Close()
	}
	// A command must run even if /dev/shm is full, if only to empty it.
	if listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket}); err == nil {
		_ = os.Chmod(socket, 0o666) // for a root workload's other users
		m.listeners[socket] = listener
		go m.accept(listener, socket, host)
	}
}

func (m *Modules) accept(listener net.Listener, socket string, host Caller) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryPause)
			continue
		}
		m.calls <- struct{}{}
		go func() {
			defer func() { <-m.calls }()
			defer conn.Close() // which is how the program learns of a failure
			_ = host(wire.Request{Method: wire.CallTool, Socket: socket}, func(stream *wire.Stream) error { return relay(conn, stream) })
		}()
	}
}

// relay passes one line to the host, and its answer back.
func relay(conn net.Conn, stream *wire.Stream) error {
	buf := make([]byte, 16<<10)
	for ended := false; !ended; {
		n, err := conn.Read(buf)
		if err != nil {
			return err
		}
		var piece []byte
		piece, _, ended = bytes.Cut(buf[:n], []byte("\n"))
		if err := stream.Send(wire.KindData, piece); err != nil {
			return err
		}
	}
	if err := stream.Send(wire.KindEnd, nil); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		_ = stream.Close() // a program that hangs up cancels its call
	}()
	_, err := io.Copy(conn, stream.Reader())
	return err
}
