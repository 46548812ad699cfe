package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	maxBlockedHosts = 32
	maxPortsPerName = 64
)

// commonPorts are those that the guest listens on for a host that is allowed on any port. They are few, since
// the workload cannot bind such a port on 0.0.0.0 meanwhile, as its own Redis would want to.
var commonPorts = []int{443, 80, 22}

var errMalformed = errors.New("that is not a host name or an IP address with a port")

// A Space is what a Gate needs of the space that it serves.
type Space struct {
	// Policy returns the rules in force now.
	Policy func() *policy.Policy
	// Decide rules on a new connection, by the gate's Rules. It may wait, until ctx ends.
	Decide func(ctx context.Context, host string, port int) policy.Decision
	Audit  func(protocol.AuditEntry)
	// Secrets returns those of the space's secrets that exist now. It is nil if the space was granted none.
	Secrets   func(context.Context) ([]Secret, error)
	Authority func(context.Context) (*Authority, error)
}

// A Gate checks, audits and tracks the outbound connections of one space. Its methods may run at once.
type Gate struct {
	dialer *Dialer
	space  Space
	// lastSecretHosts are the hosts of all the space's secrets, when those were last read.
	lastSecretHosts atomic.Pointer[[]string]
	// exchanges is a semaphore for intercepted requests.
	exchanges chan struct{}
	// waiting counts the requests that wait for it.
	waiting atomic.Int32

	mu      sync.Mutex
	conns   map[*trackedConn]struct{}
	watches map[*[]string]struct{}
	polling bool
}

// A trackedConn is a connection, from before the policy is asked until it ends, so that Enforce can close it.
type trackedConn struct {
	target
	cancel context.CancelFunc
	// intercepted is set if the target is a host of the space's secrets. It does not change.
	intercepted bool
	// readErr is why the secrets could not be read for it.
	readErr error
	// address is set once the connection is made, unless a proxy chose it. Gate.mu guards it.
	address netip.Addr
}

// NewGate returns the gate of a space.
func NewGate(dialer *Dialer, space Space) *Gate {
	return &Gate{
		dialer: dialer, space: space, exchanges: make(chan struct{}, maxExchanges),
		conns: map[*trackedConn]struct{}{}, watches: map[*[]string]struct{}{},
	}
}

// Handlers answer the guest's network calls.
func (g *Gate) Handlers() guestclient.Handlers {
	return guestclient.Handlers{wire.Lookup: g.serveLookup, wire.Connect: g.serveConnect, wire.Proxy: g.serveProxy}
}

// Enforce cuts the connections that the policy now forbids, and those whose host has gained or lost its secrets.
func (g *Gate) Enforce() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for p := range g.conns {
		g.enforceLocked(p)
	}
}

func (g *Gate) enforceLocked(p *trackedConn) {
	rules := g.Rules()
	decision := rules.Connect(p.host, p.port)
	if decision.Verdict != policy.Deny && p.address.IsValid() {
		decision = checkAddress(rules, p.address, p.port)
	}
	switch {
	case decision.Verdict == policy.Deny:
		g.recordBlockedLocked("disconnect", p.target, decision)
	case p.intercepted != policy.HostsCover(g.secretHosts(), p.host, p.port):
		g.audit("disconnect", p.target,
			protocol.AuditEntry{Outcome: protocol.OutcomeFailed, Reason: "the host's secrets have changed"})
	default:
		return
	}
	p.cancel()
	delete(g.conns, p)
}

// setAddress records a connection's address and checks it again, since the policy may have changed during the
// dial.
func (g *Gate) setAddress(p *trackedConn, address netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, tracked := g.conns[p]; tracked {
		p.address = address
		g.enforceLocked(p)
	}
}

// Watch collects the first hosts that are blocked from now on, until stop is called.
func (g *Gate) Watch() (stop func() (blocked []string)) {
	hosts := new([]string)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watches[hosts] = struct{}{}
	return func() []string {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.watches, hosts)
		return *hosts
	}
}

// recordBlocked audits a refusal and tells the watches. Call it before the program gets its error, so that the
// operation's event cannot miss the host.
func (g *Gate) recordBlocked(action string, to target, decision policy.Decision) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.recordBlockedLocked(action, to, decision)
}

func (g *Gate) recordBlockedLocked(action string, to target, decision policy.Decision) {
	for hosts := range g.watches {
		if len(*hosts) < maxBlockedHosts && !slices.Contains(*hosts, to.asRule()) {
			*hosts = append(*hosts, to.asRule())
		}
	}
	g.audit(action, to, protocol.AuditEntry{
		Outcome: protocol.OutcomeDenied, Rule: decision.Rule, Reason: decision.Reason,
	})
}

func (g *Gate) audit(action string, to target, entry protocol.AuditEntry) {
	entry.Kind, entry.Action, entry.Target = protocol.AuditConnection, action, to.String()
	if to.port == 0 {
		entry.Target = to.host
	}
	g.space.Audit(entry)
}

// serveLookup consults only the policy, so no DNS query leaves the host until there is a connection to make. A
// host that needs approval resolves too, and the question comes at the connection, since resolvers give up
// within seconds.
func (g *Gate) serveLookup(ctx context.Context, request wire.Request, _ *wire.Stream) (any, error) {
	if request.Target == nil {
		return nil, errMalformed
	}
	host, ok := cleanHost(request.Target.Host)
	if !ok {
		return wire.Ports{}, nil
	}
	_, readErr := g.readSecrets(ctx)
	rules := g.Rules()
	listed, anyPort, decision := rules.Lookup(host)
	if decision.Verdict == policy.Deny {
		if !request.Target.Recheck {
			g.recordBlocked("lookup", target{host: host}, withUnreadSecrets(decision, readErr))
		}
		return wire.Ports{}, nil
	}
	ports := slices.Clone(listed[:min(len(listed), maxPortsPerName)])
	for _, port := range commonPorts {
		if anyPort && !slices.Contains(ports, port) && rules.Connect(host, port).Verdict != policy.Deny {
			ports = append(ports, port)
		}
	}
	return wire.Ports(ports), nil
}

func (g *Gate) serveConnect(ctx context.Context, request wire.Request, stream *wire.Stream) (any, error) {
	if request.Target == nil {
		return nil, errMalformed
	}
	return nil, g.withConn(ctx, dialRequest{target: target{request.Target.Host, request.Target.Port}},
		stream, func(outbound outboundConn) {
			g.relay(ctx, stream, stream.Reader(), outbound)
		})
}

// withConn checks the policy, connects, and runs use on the connection. If Enforce cancels it meanwhile, both
// it and client are closed.
func (g *Gate) withConn(ctx context.Context, o dialRequest, client io.Closer, use func(outboundConn)) error {
	var ok bool
	o.host, ok = cleanHost(o.host)
	if !ok || o.port < 1 || o.port > math.MaxUint16 {
		return errMalformed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Tracked before it is checked, so that no change of policy falls between the two.
	p := &trackedConn{target: o.target, cancel: cancel}
	_, p.readErr = g.readSecrets(ctx)
	defer g.track(p)()

	outbound, err := g.connect(ctx, p, o)
	if err != nil {
		return err
	}
	defer outbound.Close()
	defer context.AfterFunc(ctx, func() {
		wire.Reset(outbound.Conn)
		_ = client.Close()
	})()
	use(outbound)
	return nil
}

// connect checks the policy, connects, and audits the outcome.
func (g *Gate) connect(ctx context.Context, p *trackedConn, o dialRequest) (outboundConn, error) {
	outbound, err := g.open(ctx, o)
	if refused, ok := errors.AsType[deniedError](err); ok {
		refused.Decision = withUnreadSecrets(refused.Decision, p.readErr)
		g.recordBlocked("connect", o.target, refused.Decision)
		return outboundConn{}, refused
	}
	if err != nil {
		g.audit("connect", o.target, protocol.AuditEntry{Outcome: protocol.OutcomeFailed, Reason: err.Error()})
		return outboundConn{}, fmt.Errorf("connect to %s: %w", o.target, err)
	}
	g.audit("connect", o.target, protocol.AuditEntry{
		Outcome: protocol.OutcomeAllowed, Address: outbound.RemoteAddr().String(),
	})
	g.setAddress(p, outbound.address)
	outbound.tracked = p
	return outbound, nil
}

func (g *Gate) open(ctx context.Context, o dialRequest) (outboundConn, error) {
	o.rules = g.Rules()
	asked := o.rules.Connect(o.host, o.port).Verdict == policy.Ask
	// Nobody is asked about an address that no answer could open. A name is not resolved until it is allowed.
	if _, err := netip.ParseAddr(o.host); asked && err == nil {
		if _, err := g.dialer.resolveAllowed(ctx, o); err != nil {
			return outboundConn{}, err
		}
	}
	if decision := g.space.Decide(ctx, o.host, o.port); decision.Verdict != policy.Allow {
		return outboundConn{}, deniedError{decision}
	}
	o.rules = g.Rules()
	o.named = asked || o.rules.AllowsByName(o.host, o.port)
	return g.dialer.connect(ctx, o)
}

func (g *Gate) track(p *trackedConn) (forget func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns[p] = struct{}{}
	if g.space.Secrets != nil {
		p.intercepted = policy.HostsCover(g.secretHosts(), p.host, p.port)
		if !g.polling {
			g.polling = true
			go g.pollSecrets()
		}
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.conns, p)
	}
}
