package network

import (
	"net"
	"testing"

	"github.com/agent-spaces/spaces/internal/wire"
)

func TestStalledPortsNeverHoldMoreCallsThanTheHostAllows(t *testing.T) {
	listener, err := listen("127.0.0.1:0") // its backlog takes them all, and nothing reads
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	n := newNetwork(nil)
	dial := func() (host net.Conn, connected bool) {
		host, guest := net.Pipe()
		t.Cleanup(func() { _ = host.Close() })
		go func() {
			stream := wire.NewStream(guest, wire.MaxRequest)
			_ = stream.Reply(nil, n.Dial(stream, listener.Addr().(*net.TCPAddr).Port))
		}()
		kind, _, _ := wire.NewStream(host, wire.MaxReply).Receive()
		return host, kind == wire.KindItem
	}

	var last net.Conn
	for i := range wire.MaxUnclosed {
		var connected bool
		last, connected = dial()
		if !connected {
			t.Fatalf("connection %d was refused", i)
		}
	}
	if _, connected := dial(); connected {
		t.Fatal("the guest took one more")
	}
	_ = last.Close()
	if _, connected := dial(); !connected {
		t.Error("a connection that had ended left no room")
	}
}
