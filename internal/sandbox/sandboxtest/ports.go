package sandboxtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const echoPort = 8000

func (s subject) dial(port int) net.Conn {
	s.Helper()
	conn, err := s.space().Ports().Dial(s.Context(), port)
	must(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	must(s, conn.SetDeadline(time.Now().Add(waitTimeout)))
	return conn
}

func (s subject) startEcho(address string) {
	s.Helper()
	s.succeed(s.python("echo_server.py", address, fmt.Sprint(echoPort)))
}

func (s subject) echoes(size int) {
	s.Helper()
	conn, sent := s.dial(echoPort), make([]byte, size)
	_, _ = rand.Read(sent)
	go func() { _, _ = fmt.Fprintf(conn, "%d\n%s", size, sent) }() // a failure shows in the echo
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		s.Errorf("sent %d bytes, and got %d others: %v", size, len(got), err)
	}
}

func (s subject) notListening(port int) {
	s.Helper()
	_, err := s.space().Ports().Dial(s.Context(), port)
	if apiErr, ok := errors.AsType[*protocol.Error](err); !ok || apiErr.Code != protocol.CodePortNotListening {
		s.Errorf("port %d: got %v, want %s", port, err, protocol.CodePortNotListening)
	}
}

func (s *suite) ports(t *testing.T) {
	for _, address := range []string{"127.0.0.1", "0.0.0.0"} {
		s.test(t, "a server on "+address+" is reached", plain, func(s subject) {
			s.startEcho(address)
			s.echoes(4 << 20)
		})
	}

	// Some Docker engines turn IPv6 off in a container with no network.
	s.test(t, "a server on ::1 is reached, or else the lack of IPv6 is no fault", plain, func(s subject) {
		s.notListening(echoPort)
		if strings.TrimSpace(s.output("grep -c ' lo$' /proc/net/if_inet6 || true")) == "1" {
			s.startEcho("::1")
			s.echoes(1 << 10)
		}
	})

	s.test(t, "only the workload's own listeners are reached", plain, func(first subject) {
		first.startEcho("0.0.0.0")
		other := s.newSpace(first.T, plain)
		other.notListening(echoPort)
		other.notListening(53)
		other.notListening(int(netip.MustParseAddrPort(wire.ProxyAddress).Port()))
	})

	s.test(t, "a reset does not pass for an end", plain, func(s subject) {
		s.startEcho("127.0.0.1")
		conn := s.dial(echoPort)
		_, err := io.WriteString(conn, "reset\n")
		must(s, err)
		if _, err := io.ReadAll(conn); err == nil {
			s.Error("the connection ended in good order")
		}
	})

	s.test(t, "connections past the limit wait for a free place", plain, func(s subject) {
		s.startEcho("127.0.0.1")
		var last net.Conn
		for range wire.MaxDials {
			last = s.dial(echoPort)
		}
		ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := s.space().Ports().Dial(ctx, echoPort); !errors.Is(err, context.DeadlineExceeded) {
			s.Errorf("one connection too many: got %v", err)
		}
		s.expectResponsive()
		must(s, last.Close())
		s.echoes(10)
	})

	s.test(t, "a pause ends connections", plain, func(s subject) {
		s.startEcho("127.0.0.1")
		conn := s.dial(echoPort)
		_, err := s.space().Pause(s.Context())
		must(s, err)
		if _, err := conn.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
			s.Errorf("the connection stayed open: %v", err)
		}
		s.notListening(echoPort)
	})
}
