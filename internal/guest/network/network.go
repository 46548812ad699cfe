// Package network is a space's only way out. It answers DNS with a loopback
// address for each allowed name, listens there and as an HTTP proxy, and hands
// every connection to the host. It decides nothing: the host does not trust it.
package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// connectionSlotTimeout is how long a connection waits while the space has all that it may.
	connectionSlotTimeout = 5 * time.Second
	// retryDelay follows a failure of a listening socket, such as a lack of descriptors.
	retryDelay = 50 * time.Millisecond
)

// A Network serves one sandbox, for as long as the guest lives.
type Network struct {
	host atomic.Pointer[wire.Session]
	// connections and lookups are semaphores.
	connections, lookups chan struct{}
	// dials is one too, for the connections that the host has made to the workload.
	dials chan struct{}

	mu          sync.Mutex
	names       map[string]*name
	lastAddress netip.Addr
}

// Start begins to serve.
func Start(host *wire.Session) (*Network, error) {
	n := newNetwork(host)
	resolver, err := net.ListenUDP("udp4", &net.UDPAddr{IP: localhost.AsSlice(), Port: 53})
	if err != nil {
		return nil, fmt.Errorf("serve DNS: %w", err)
	}
	proxy, err := listen(wire.ProxyAddress)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("serve the HTTP proxy: %w", err), resolver.Close())
	}
	go n.serveDNS(resolver)
	go n.accept(proxy, func(conn net.Conn) { n.forward(conn, wire.Request{Method: wire.Proxy}) })
	return n, nil
}

func newNetwork(host *wire.Session) *Network {
	n := &Network{
		names: map[string]*name{}, lastAddress: addresses.Addr(),
		connections: make(chan struct{}, wire.MaxConnections), lookups: make(chan struct{}, wire.MaxLookups),
		dials: make(chan struct{}, wire.MaxUnclosed),
	}
	n.Attach(host)
	return n
}

// Attach sends calls over another session from now on. With none, they fail.
func (n *Network) Attach(host *wire.Session) { n.host.Store(host) }

func listen(address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp4", address)
}

// accept serves a listener until it is closed.
func (n *Network) accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		select {
		case n.connections <- struct{}{}:
			go func() {
				defer func() { <-n.connections }()
				serve(conn)
			}()
		case <-time.After(connectionSlotTimeout):
			wire.Reset(conn)
		}
	}
}

func (n *Network) forward(conn net.Conn, request wire.Request) {
	err := n.Call(request, func(stream *wire.Stream) error {
		stream.Splice(conn, stream.Reader())
		return nil
	})
	if err != nil {
		wire.Reset(conn)
	}
}

// allowedPorts asks the host about a name. One that is blocked has no ports.
func (n *Network) allowedPorts(target wire.Target) (ports wire.Ports, err error) {
	err = n.Call(wire.Request{Method: wire.Lookup, Target: &target}, func(stream *wire.Stream) error {
		kind, payload, err := stream.Receive()
		if err != nil {
			return err
		}
		if kind != wire.KindResult {
			return fmt.Errorf("the host declined: %s", payload)
		}
		return json.Unmarshal(payload, &ports)
	})
	return ports, err
}

// Call opens a call to the host and runs use on its stream. It returns once the host has closed its end too,
// since the host counts the call against its limit until then.
func (n *Network) Call(request wire.Request, use func(*wire.Stream) error) error {
	host := n.host.Load()
	if host == nil {
		return net.ErrClosed
	}
	conn, err := host.OpenStream()
	if err != nil {
		return err
	}
	defer host.Watch(conn)()
	defer func() {
		_ = conn.Close()
		_, _ = io.Copy(io.Discard, conn)
	}()
	stream := wire.NewStream(conn, wire.MaxReply)
	if err := stream.SendJSON(wire.KindRequest, request); err != nil {
		return err
	}
	return use(stream)
}
