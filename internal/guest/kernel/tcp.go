//go:build linux

package kernel

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// kernelIP is on loopback, but is not localhost. So a kernel's ports are not listed among the space's, and
// neither a preview nor a forward leads to them.
var kernelIP = net.IPv4(127, 0, 0, 2)

// An endpoint is where the kernel of a kernelspec listens. That is TCP, the one transport that every kernel has.
// Any process of the space can connect there, so the kernel takes only requests that are signed with the key.
type endpoint struct {
	ports map[string]int
	key   []byte
}

// newEndpoint chooses free ports and a key, and writes them to a connection file.
func newEndpoint(path string) (*endpoint, error) {
	random := make([]byte, 32)
	if _, err := unix.Getrandom(random, 0); err != nil {
		return nil, err
	}
	e := &endpoint{ports: map[string]int{}, key: hex.AppendEncode(nil, random)}
	settings := map[string]any{
		"transport": "tcp", "ip": kernelIP, "key": string(e.key), "signature_scheme": "hmac-sha256",
	}
	for _, channel := range []string{"shell", "iopub", "control", "stdin", "hb"} {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: kernelIP})
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close() // not before the last is chosen, so that they differ
		port := listener.Addr().(*net.TCPAddr).Port
		e.ports[channel], settings[channel+"_port"] = port, port
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return e, errors.Join(json.NewEncoder(file).Encode(settings), file.Close())
}

func (e *endpoint) dial(channel string) (*socket, error) {
	conn, err := net.DialTCP("tcp4", nil, &net.TCPAddr{IP: kernelIP, Port: e.ports[channel]})
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn, reader: bufio.NewReader(conn), key: e.key}, nil
}
