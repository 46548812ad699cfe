package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/agent-spaces/spaces/internal/policy"
)

// connectThrough connects through the server's own upstream proxy.
//
// A proxy resolves a name itself, and then we cannot check the address. So it is given only a name that the
// policy lists in particular. Where the workload may choose any name, and so one whose DNS it controls, the
// proxy gets an address that we have resolved and checked.
func (d *Dialer) connectThrough(ctx context.Context, proxy *url.URL, o dialRequest) (outboundConn, error) {
	lookup, cancel := context.WithTimeout(ctx, proxiedLookupTimeout)
	defer cancel()
	if !o.named {
		lookup = ctx
	}
	addresses, err := d.resolveAllowed(lookup, o)
	unresolved := errors.Is(err, errUnresolved)
	switch {
	case unresolved && !o.named:
		return outboundConn{}, deniedError{policy.Decision{
			Rule: "network.allowedDomains",
			Reason: fmt.Sprintf(
				"the server cannot resolve %s, and leaves that to its proxy "+
					"only for a host that network.allowedDomains names", o.host),
			Suggestion: "check the name, or list the hosts that are needed in place of *",
		}}
	case err != nil && !unresolved:
		return outboundConn{}, err
	case o.named && o.plainHTTP: // many proxies refuse a tunnel to port 80
		conn, err := d.dialProxy(ctx, proxy)
		return outboundConn{Conn: conn, proxy: proxy}, err
	case o.named:
		return d.tunnel(ctx, proxy, o.String())
	}
	var outbound outboundConn
	for _, address := range addresses {
		outbound, err = d.tunnel(ctx, proxy, netip.AddrPortFrom(address, uint16(o.port)).String())
		if err == nil {
			outbound.address = address
			break
		}
	}
	return outbound, err
}

// dialProxy does not check the address, since the operator chose the proxy.
func (d *Dialer) dialProxy(ctx context.Context, proxy *url.URL) (net.Conn, error) {
	port, known := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if !known {
		return nil, fmt.Errorf("the server's proxy is a %s one, and only http and https are supported", proxy.Scheme)
	}
	conn, err := d.dial(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("reach the server's proxy: %w", withoutAddresses(err))
	}
	if proxy.Scheme == "http" {
		return conn, nil
	}
	secure := tls.Client(conn, &tls.Config{ServerName: proxy.Hostname()})
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("reach the server's proxy: %w", withoutAddresses(err))
	}
	return secure, nil
}

func (d *Dialer) tunnel(ctx context.Context, proxy *url.URL, authority string) (outboundConn, error) {
	conn, err := d.dialProxy(ctx, proxy)
	if err != nil {
		return outboundConn{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := requestTunnel(conn, proxy, authority); err != nil {
		_ = conn.Close()
		return outboundConn{}, fmt.Errorf("the server's proxy made no tunnel: %w", withoutAddresses(err))
	}
	return outboundConn{Conn: conn}, nil
}

func requestTunnel(conn net.Conn, proxy *url.URL, authority string) error {
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: authority}, Host: authority, Header: http.Header{},
	}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		request.Header.Set("Proxy-Authorization",
			"Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	//nolint:bodyclose // the body is the tunnel
	response, err := http.ReadResponse(bufio.NewReader(oneByteReader{io.LimitReader(conn, maxHeaderBytes)}), request)
	if err != nil {
		return err
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// oneByteReader keeps a buffer from reading past a response's head, into the
// greeting of a server that speaks first.
type oneByteReader struct{ io.Reader }

func (r oneByteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
