// Package modules writes the generated modules of a space's capabilities, and relays their calls to the host.
// It decides nothing: the host does not trust it.
//
// The modules are in /dev/shm, which works on every backend and under a read-only workspace, and is in no
// snapshot. Each command and kernel has a socket of its own, by which the host knows which run a call belongs
// to with no need of peer credentials.
package modules

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Modules serve one sandbox. The zero value has none. Its methods may run at once.
type Modules struct {
	mu        sync.Mutex
	listeners map[string]*net.UnixListener
	relay     *relay
}

// Install answers a wire.InstallModules call. No import sees a file half written.
func (m *Modules) Install(files map[string][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	const temp = wire.ModuleDir + "/draft"
	for name, content := range files {
		path := filepath.Join(wire.ModuleDir, name)
		_ = os.Remove(temp) // the workload may have left a pipe there
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(temp, content, 0o644)); err != nil {
			return err
		}
		if err := os.Rename(temp, path); err != nil {
			return err
		}
	}
	// Python's caches go too, since it tells their age only to the second.
	return filepath.WalkDir(wire.ModuleDir, func(path string, entry fs.DirEntry, err error) error {
		_, wanted := files[strings.TrimPrefix(path, wire.ModuleDir+"/")]
		if err == nil && !wanted && entry.Type().IsRegular() {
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
		m.listeners, m.relay = map[string]*net.UnixListener{}, newRelay(host)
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
		go m.relay.accept(listener, socket)
	}
}
