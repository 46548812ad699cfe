package sandboxtest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
)

// NewService returns a service whose spaces reach the test's own loopback under
// the given names. It uses neither the machine's proxy nor its resolver, and
// counts the DNS queries that it would have sent.
func NewService(t *testing.T, options space.Options, names ...string) (service *space.Service, queries *atomic.Int64) {
	t.Helper()
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		t.Setenv(name, "")
	}
	queries = new(atomic.Int64)
	defer func(machines *net.Resolver) { net.DefaultResolver = machines }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		queries.Add(1)
		return nil, errors.New("a test sends no DNS query")
	}}
	options.Rules.Network.Hosts = map[string]netip.Addr{}
	for _, name := range names {
		options.Rules.Network.Hosts[name] = netip.MustParseAddr("127.0.0.1")
	}
	service, err := space.New(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, service.Close(context.Background())) })
	return service, queries
}

// serveTCP runs a server on loopback until the test ends, and returns its port.
func serveTCP(t *testing.T, serve func(*net.TCPConn)) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

// echoAtEnd answers only once the client has half-closed.
func echoAtEnd(conn *net.TCPConn) {
	all, _ := io.ReadAll(conn)
	_, _ = conn.Write(all)
}
