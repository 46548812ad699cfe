package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// dialSlotTimeout is the wait for a free slot. It is long enough for connections that are not stalled to
	// close.
	dialSlotTimeout = time.Second
	// acceptTimeout runs out only on a program whose backlog stays full.
	acceptTimeout = 10 * time.Second
	// writeTimeout is how long a program may leave what it was sent unread.
	writeTimeout = 2 * time.Minute
)

// Dial joins a call from the host to a port on which the workload listens.
func (n *Network) Dial(stream *wire.Stream, port int) error {
	// A connection that the host has left stays until its program reads, so the host's count
	// is not enough. With more of them than this, the host would open no call of any kind.
	select {
	case n.dials <- struct{}{}:
		defer func() { <-n.dials }()
	case <-time.After(dialSlotTimeout):
		return &wire.Error{Reason: wire.Exhausted, Message: "too many connections to the space's ports are stalled"}
	}
	conn, err := dialLoopback(uint16(port))
	if err != nil {
		return err
	}
	if err := stream.SendJSON(wire.KindItem, nil); err != nil {
		return errors.Join(err, conn.Close())
	}
	stream.Splice(writeTimeoutConn{conn}, stream.Reader())
	return nil
}

// dialLoopback never reaches the guest's own listeners: it skips the proxy,
// DNS is served over UDP, and allowed names have other addresses.
func dialLoopback(port uint16) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: acceptTimeout, KeepAlive: -1}
	for _, address := range []netip.Addr{localhost, netip.IPv6Loopback()} {
		target := netip.AddrPortFrom(address, port)
		if target.String() == wire.ProxyAddress {
			continue
		}
		conn, err := dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, target)
		if err == nil {
			return conn, nil
		}
		// IPv6 may be missing altogether, so its other failures say nothing.
		if os.IsTimeout(err) || address.Is4() && !errors.Is(err, syscall.ECONNREFUSED) {
			return nil, fmt.Errorf("the connection was not accepted: %w", err)
		}
	}
	return nil, &wire.Error{Reason: wire.NotListening, Message: fmt.Sprintf("nothing listens on port %d", port)}
}

// A writeTimeoutConn resets the connection when its peer has not read for writeTimeout.
type writeTimeoutConn struct{ *net.TCPConn }

func (c writeTimeoutConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout))
	n, err := c.TCPConn.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		wire.Reset(c.TCPConn)
	}
	return n, err
}
