package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/agent-spaces/spaces/internal/policy"
)

const (
	// dialTimeout covers resolving, connecting and an upstream proxy's answer.
	dialTimeout = 30 * time.Second
	// attemptDelay is how long an address has to itself before the next is tried beside it (RFC 8305).
	attemptDelay = 250 * time.Millisecond
	maxAddresses = 8
	// proxiedLookupTimeout is short, since behind a proxy there may be no resolver that answers.
	proxiedLookupTimeout = 2 * time.Second

	privateRule = "network.allowPrivate"
)

// A Dialer makes the connections of all spaces. Its methods may run at once.
type Dialer struct {
	config       Config
	proxyFor     func(*url.URL) (*url.URL, error)
	resolve      func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial         func(ctx context.Context, network, address string) (net.Conn, error)
	ownAddresses func() ([]netip.Addr, error)
}

// NewDialer returns a dialer that uses the machine's resolver, and the proxy
// that this process's HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose.
func NewDialer(config Config) *Dialer {
	hosts := make(map[string]netip.Addr, len(config.Hosts))
	for name, address := range config.Hosts {
		name, _ = cleanHost(name)
		hosts[name] = address
	}
	config.Hosts = hosts
	return &Dialer{
		config: config, proxyFor: httpproxy.FromEnvironment().ProxyFunc(),
		resolve: net.DefaultResolver.LookupNetIP, dial: new(net.Dialer).DialContext, ownAddresses: interfaceAddresses,
	}
}

// A deniedError is a connection that the policy or the ban on private addresses forbids.
type deniedError struct{ policy.Decision }

func (r deniedError) Error() string {
	if r.Suggestion == "" {
		return r.Reason
	}
	return r.Reason + "; " + r.Suggestion
}

// A dialRequest asks for a connection that the policy has allowed.
type dialRequest struct {
	target
	// rules may still block the host's addresses.
	rules *policy.Policy
	// named is set if the policy allows this host in particular, not just any.
	named bool
	// plainHTTP is set if the caller will send an HTTP request of its own making.
	plainHTTP bool
}

// An outboundConn is a connection that was made.
type outboundConn struct {
	net.Conn
	// address is the host's, unless a proxy chose that.
	address netip.Addr
	// proxy is set if the connection ends at a proxy, which expects the request in absolute form.
	proxy *url.URL
	// tracked is set by the Gate.
	tracked *trackedConn
}

// newTransport returns an HTTP/1 transport that adds nothing to a request, and verifies a TLS server in full.
func (d *Dialer) newTransport(dial func(context.Context, string, string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext: dial, DisableCompression: true,
		TLSClientConfig: &tls.Config{RootCAs: d.config.RootCAs}, TLSHandshakeTimeout: dialTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes, ResponseHeaderTimeout: responseHeaderTimeout,
	}
}

func (d *Dialer) connect(ctx context.Context, o dialRequest) (outboundConn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if address, ok := d.config.Hosts[o.host]; ok {
		if decision := checkAddress(o.rules, address, o.port); decision.Verdict != policy.Allow {
			return outboundConn{}, deniedError{decision}
		}
		return d.dialAny(ctx, []netip.Addr{address}, o.port)
	}
	scheme := "https"
	if o.plainHTTP || o.port == 80 {
		scheme = "http"
	}
	proxy, err := d.proxyFor(&url.URL{Scheme: scheme, Host: o.String()})
	if err != nil {
		return outboundConn{}, errors.New("the server's proxy variables cannot be used") // err may quote credentials
	}
	if proxy != nil {
		return d.connectThrough(ctx, proxy, o)
	}
	addresses, err := d.resolveAllowed(ctx, o)
	if err != nil {
		return outboundConn{}, err
	}
	return d.dialAny(ctx, addresses, o.port)
}

// errUnresolved stands in for the resolver's error, which names the machine's DNS server.
var errUnresolved = errors.New("the name does not resolve")

// resolveAllowed resolves a host, once, and returns those of its addresses that a space may reach.
func (d *Dialer) resolveAllowed(ctx context.Context, o dialRequest) (usable []netip.Addr, err error) {
	host := o.host
	literal, err := netip.ParseAddr(host)
	found := []netip.Addr{literal}
	if err != nil {
		// The final dot keeps search domains from turning it into a name that is not allowed.
		found, err = d.resolve(ctx, "ip", host+".")
		if err != nil || len(found) == 0 {
			return nil, errUnresolved
		}
	}
	own, err := d.ownAddresses()
	if err != nil {
		return nil, fmt.Errorf("list the server's own addresses: %w", err)
	}
	var kind string
	for _, address := range found {
		kind = d.config.forbiddenKind(address, own)
		if kind == "" && len(usable) < maxAddresses {
			usable = append(usable, address.Unmap())
		}
	}
	if len(usable) == 0 {
		return nil, deniedError{policy.Decision{
			Rule:   privateRule,
			Reason: fmt.Sprintf("the address of %s is %s, and %s does not cover it", host, kind, privateRule),
			Suggestion: "use a public host, " +
				"or ask the operator to list this one under network.hosts in the server's config",
		}}
	}
	// One is enough, since a proxy that is given the name may choose any of them.
	for _, address := range usable {
		if decision := checkAddress(o.rules, address, o.port); decision.Verdict != policy.Allow {
			return nil, deniedError{decision}
		}
	}
	return usable, nil
}

// checkAddress refuses an address that a rule blocks, in this form or as the one that it leads to.
func checkAddress(rules *policy.Policy, address netip.Addr, port int) policy.Decision {
	if decision := rules.Address(address, port); decision.Verdict != policy.Allow {
		return decision
	}
	return rules.Address(embeddedIPv4(address), port)
}

// dialAny returns the first connection that one of the addresses takes.
func (d *Dialer) dialAny(ctx context.Context, addresses []netip.Addr, port int) (outboundConn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outbound, failed := make(chan outboundConn), make(chan error, len(addresses))
	attempt := func(address netip.Addr) {
		conn, err := d.dial(ctx, "tcp", netip.AddrPortFrom(address, uint16(port)).String())
		if err == nil {
			select {
			case outbound <- outboundConn{Conn: conn, address: address}:
				return
			case <-ctx.Done():
				err = errors.Join(ctx.Err(), conn.Close())
			}
		}
		failed <- err
	}
	for started, failures := 0, 0; ; {
		var next <-chan time.Time
		if started < len(addresses) {
			go attempt(addresses[started])
			started, next = started+1, time.After(attemptDelay)
		}
		select {
		case first := <-outbound:
			return first, nil
		case err := <-failed:
			failures++
			if failures == len(addresses) {
				return outboundConn{}, withoutAddresses(err)
			}
		case <-next:
		}
	}
}

// withoutAddresses keeps the layout of the server's network out of what a space is told.
func withoutAddresses(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errUnresolved
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	return err
}
