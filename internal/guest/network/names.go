package network

import (
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// nameIdleTimeout is how long a name keeps its listeners with no lookup and no
	// connection. They stop the workload from binding their ports on 0.0.0.0.
	nameIdleTimeout = 5 * time.Minute
	// maxListeners bounds the guest's descriptors. Past it the stalest names go.
	maxListeners = 512
)

var (
	localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// addresses are given out in turn, so one that a program has cached does not come to mean another name.
	addresses = netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 64, 0, 0}), 10)

	errBlocked    = errors.New("the name is blocked")
	errPortsTaken = errors.New("the workload listens on every port that the name is allowed on")
)

// A name is an allowed host, with the loopback address and the listeners that stand for it. Network.mu guards
// it.
type name struct {
	host      string
	address   netip.Addr
	listeners map[int]net.Listener
	used      time.Time
	inUse     int
	expiry    *time.Timer
}

// resolve returns the address at which a program reaches a host.
func (n *Network) resolve(host string) (netip.Addr, error) {
	ports, err := n.allowedPorts(wire.Target{Host: host})
	if err != nil {
		return netip.Addr{}, err
	}
	if len(ports) == 0 {
		return netip.Addr{}, errBlocked
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	entry := n.names[host]
	if entry == nil {
		n.evictLocked(len(ports))
		entry = n.addLocked(host)
	}
	entry.used = time.Now()
	n.listenLocked(entry, ports)
	if len(entry.listeners) == 0 {
		return netip.Addr{}, errPortsTaken // an answer would lead the program to the workload's own server
	}
	return entry.address, nil
}

// Relisten asks the host about every name again, and listens as it says.
func (n *Network) Relisten() error {
	n.mu.Lock()
	hosts := slices.Collect(maps.Keys(n.names))
	n.mu.Unlock()
	for _, host := range hosts {
		ports, err := n.allowedPorts(wire.Target{Host: host, Recheck: true})
		if err != nil {
			return err
		}
		n.mu.Lock()
		if entry := n.names[host]; entry != nil {
			n.listenLocked(entry, ports)
			n.evictLocked(0)
		}
		n.mu.Unlock()
	}
	return nil
}

func (n *Network) addLocked(host string) *name {
	n.lastAddress = n.lastAddress.Next()
	if !addresses.Contains(n.lastAddress.Next()) {
		n.lastAddress = addresses.Addr().Next()
	}
	entry := &name{host: host, address: n.lastAddress, listeners: map[int]net.Listener{}}
	entry.expiry = time.AfterFunc(nameIdleTimeout, func() { n.expire(entry) })
	n.names[host] = entry
	return entry
}

// listenLocked listens on those of the ports that are free, and on no others.
// A name that is left with none is forgotten.
func (n *Network) listenLocked(entry *name, ports wire.Ports) {
	for port, listener := range entry.listeners {
		if !slices.Contains(ports, port) {
			_ = listener.Close()
			delete(entry.listeners, port)
		}
	}
	for _, port := range ports {
		if entry.listeners[port] != nil {
			continue
		}
		listener, err := listen(netip.AddrPortFrom(entry.address, uint16(port)).String())
		if err != nil {
			continue // the next lookup tries again
		}
		entry.listeners[port] = listener
		go n.accept(listener, func(conn net.Conn) {
			n.use(entry, +1)
			defer n.use(entry, -1)
			n.forward(conn, wire.Request{Method: wire.Connect, Target: &wire.Target{Host: entry.host, Port: port}})
		})
	}
	if len(entry.listeners) == 0 {
		entry.expiry.Stop()
		delete(n.names, entry.host)
	}
}

func (n *Network) use(entry *name, change int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	entry.inUse, entry.used = entry.inUse+change, time.Now()
}

func (n *Network) expire(entry *name) {
	n.mu.Lock()
	defer n.mu.Unlock()
	left := nameIdleTimeout - time.Since(entry.used)
	switch {
	case n.names[entry.host] != entry:
	case entry.inUse > 0:
		entry.expiry.Reset(nameIdleTimeout)
	case left > 0:
		entry.expiry.Reset(left)
	default:
		n.listenLocked(entry, nil)
	}
}

func (n *Network) evictLocked(wanted int) {
	for _, entry := range n.names {
		wanted += len(entry.listeners)
	}
	for wanted > maxListeners && len(n.names) > 0 {
		stalest := slices.MinFunc(slices.Collect(maps.Values(n.names)),
			func(a, b *name) int { return a.used.Compare(b.used) })
		wanted -= len(stalest.listeners)
		n.listenLocked(stalest, nil)
	}
}
