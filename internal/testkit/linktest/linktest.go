// Package linktest plays the network between a program under test and a server.
package linktest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A Link carries TCP connections to one address until its test ends.
type Link struct {
	// Address is on loopback.
	Address string

	mu   sync.Mutex
	cut  bool
	open map[net.Conn]bool
}

// To returns a link to a host and port.
func To(t testing.TB, target string) *Link {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Address: listener.Addr().String(), open: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(near, target)
		}
	}()
	return l
}

func (l *Link) carry(near net.Conn, target string) {
	defer near.Close()
	l.mu.Lock()
	cut := l.cut
	l.open[near] = true
	l.mu.Unlock()
	if cut {
		return
	}
	far, err := net.Dial("tcp", target) //nolint:noctx // clean-ups use the link too
	if err != nil {
		return
	}
	defer far.Close()
	go func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}()
	_, _ = io.Copy(far, near)
}

// Cut ends every connection, and refuses new ones until Mend.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = true
	for conn := range l.open {
		_ = conn.Close()
	}
	clear(l.open)
}

// Mend undoes Cut.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = false
}
