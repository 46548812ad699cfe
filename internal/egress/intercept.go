package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// tlsHandshakeRecord is the first byte that a TLS client sends.
	tlsHandshakeRecord = 0x16
	// maxExchanges bounds a space's intercepted requests in progress. More wait.
	maxExchanges = 256
	// maxWaiting bounds those that wait, since each holds its head in memory. More are reset.
	maxWaiting = 1024
	// maxStreams bounds the requests on one HTTP/2 connection of a client's.
	maxStreams = 100
	// maxServerConns bounds the connections made for that one, since the server may allow fewer streams.
	maxServerConns = 8
	// receiveWindow bounds what an HTTP/2 server can send ahead of a slow client, on one connection.
	receiveWindow = 4<<20 - 1
	// uploadWindow bounds what a client can send ahead. It is no round number, since git on curl 7.88 can hang
	// if a window ends just short of the end of a push.
	uploadWindow   = 1_111_111
	copyBufferSize = 64 << 10
)

var (
	// requestLine does not match the preface of HTTP/2 without TLS, whose server may speak first.
	requestLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Z]+ (/|https?://)`) })
	discardLog  = log.New(io.Discard, "", 0)
)

// relay joins a client, whose bytes come from incoming, to its server until both have ended. With a host of
// secrets it stands between them as an HTTP proxy, unless they speak neither TLS nor HTTP.
func (g *Gate) relay(ctx context.Context, stream *wire.Stream, incoming io.Reader, outbound outboundConn) {
	if !outbound.tracked.intercepted {
		stream.Splice(outbound.Conn, incoming)
		return
	}
	client, server := newLookahead(incoming), &lookaheadConn{outbound.Conn, newLookahead(outbound.Conn)}
	scheme := ""
	select {
	case <-client.ready:
		if len(client.first) > 0 && client.first[0] == tlsHandshakeRecord {
			scheme = "https"
		} else if requestLine().Match(client.first) {
			scheme = "http"
		}
	case <-server.ahead.ready: // as in SSH
	}
	if scheme == "" {
		stream.Splice(server, client)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in := &interceptor{gate: g, conn: outbound.tracked, scheme: scheme, life: ctx}
	in.first.put(server)
	defer in.first.close()
	defer in.firstTLS.close()
	near, far := newPipe()
	in.serve(near)
	stream.Splice(far, client)
}

// An interceptor serves the HTTP requests on one connection to a host of secrets.
type interceptor struct {
	gate   *Gate
	conn   *trackedConn
	scheme string
	// life ends with the client's connection, and closes those to the server.
	life context.Context
	// first holds the connection that was made for the client, until it is used. firstTLS holds it if TLS was
	// started on it before the first request.
	first, firstTLS spareConn
	// transport is made at the first request, by when the client has chosen its protocol.
	transport *http.Transport
	once      sync.Once
}

// serve starts to serve a connection, until that is closed.
func (in *interceptor) serve(conn net.Conn) {
	if in.scheme == "https" {
		conn = tls.Server(conn, &tls.Config{GetConfigForClient: in.answerHello})
	}
	server := &http.Server{
		Handler: in, BaseContext: func(net.Listener) context.Context { return in.life }, ErrorLog: discardLog,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, DisableGeneralOptionsHandler: true,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerConnection: uploadWindow, MaxReceiveBufferPerStream: uploadWindow,
		},
	}
	_ = server.Serve(&singleListener{conn: conn, address: conn.LocalAddr()}) // it returns at the second Accept
}

// answerHello refuses a client that names another host than the one that it dialled. It offers HTTP/2 only if the
// server does, or the client's streams would queue for a few HTTP/1 connections.
func (in *interceptor) answerHello(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if name, _ := cleanHost(hello.ServerName); hello.ServerName != "" && name != in.conn.host {
		return nil, in.gate.refuseSecrets(in.conn.target,
			fmt.Errorf("the TLS name %.80q is not the host that was dialled", hello.ServerName))
	}
	authority, err := in.gate.space.Authority(hello.Context())
	if err != nil {
		return nil, in.gate.refuseSecrets(in.conn.target, err)
	}
	certificate, err := authority.issue(in.conn.host)
	if err != nil {
		return nil, err
	}
	http2 := slices.Contains(hello.SupportedProtos, "h2")
	if http2 {
		if server, err := in.dialTLS(http2); err == nil { // the first request tries again, and reports the error
			http2 = server.ConnectionState().NegotiatedProtocol == "h2"
			in.firstTLS.put(server)
		}
	}
	return &tls.Config{
		Certificates: []tls.Certificate{*certificate}, NextProtos: protocols(http2), SessionTicketsDisabled: true,
	}, nil
}

func protocols(http2 bool) []string {
	if http2 {
		return []string{"h2", "http/1.1"}
	}
	return []string{"http/1.1"}
}

func (in *interceptor) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !in.isDialledHost(request.Host) || request.Method == http.MethodConnect || request.URL.Opaque != "" {
		err := fmt.Errorf("the request is for %.80q, and its connection is to %s", request.Host, in.conn.target)
		http.Error(w, "spaces: "+in.gate.refuseSecrets(in.conn.target, err).Error(), http.StatusMisdirectedRequest)
		return
	}
	if !in.gate.acquireExchange(request.Context()) {
		panic(http.ErrAbortHandler) // a return would answer 200
	}
	defer func() { <-in.gate.exchanges }()
	in.once.Do(func() { in.transport = in.newTransport(request.ProtoMajor == 2) })
	_ = http.NewResponseController(w).EnableFullDuplex() // or an early answer would swallow the rest of an upload
	proxy := &httputil.ReverseProxy{
		Rewrite: in.rewrite, ErrorLog: discardLog, BufferPool: &copyBuffers,
		Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
			return in.gate.exchange(in.conn, request, in.transport.RoundTrip)
		}),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			text := fmt.Sprintf("spaces: the request to %s failed: %v", in.conn.target, err)
			http.Error(w, text, http.StatusBadGateway)
		},
	}
	proxy.ModifyResponse = func(response *http.Response) error {
		w.Header()["Content-Type"] = nil // or one would be guessed
		// A gRPC error is a head that also ends the stream, so a response with no body is not flushed early.
		if response.ContentLength != 0 {
			proxy.FlushInterval = -1
		}
		return nil
	}
	proxy.ServeHTTP(w, request)
}

// acquireExchange waits for one of the space's exchanges, unless ctx ends or too many requests are waiting.
func (g *Gate) acquireExchange(ctx context.Context) bool {
	defer g.waiting.Add(-1)
	if g.waiting.Add(1) > maxWaiting {
		return false
	}
	select {
	case g.exchanges <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// isDialledHost checks a request's Host, which may leave the port out. HTTP/1.0 needs none.
func (in *interceptor) isDialledHost(authority string) bool {
	named := url.URL{Host: authority}
	host, _ := cleanHost(named.Hostname())
	port := strconv.Itoa(in.conn.port)
	return authority == "" || host == in.conn.host && cmp.Or(named.Port(), port) == port
}

// rewrite aims a request at the dialled host, and undoes what ReverseProxy does for a proxy in front of a server.
func (in *interceptor) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = in.scheme, in.conn.String(), r.In.URL.RawQuery
	// A path with a mark such as | would be escaped anew, and lose its %2F. An Opaque that starts with // names a host.
	if path := r.In.URL.RawPath; !strings.HasPrefix(path, "//") && !strings.Contains(path, " ") {
		r.Out.URL.Opaque = path
	}
	r.Out.Trailer = r.In.Trailer
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
}

// newTransport offers the server HTTP/2 only if the client speaks it, since an upgrade needs HTTP/1.
func (in *interceptor) newTransport(http2 bool) *http.Transport {
	transport := in.gate.dialer.newTransport(
		func(context.Context, string, string) (net.Conn, error) { return in.dial() })
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		if conn := in.firstTLS.take(); conn != nil {
			return conn, nil
		}
		return in.dialTLS(http2)
	}
	transport.ForceAttemptHTTP2 = http2
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = maxServerConns, maxServerConns
	transport.ExpectContinueTimeout = time.Second
	transport.HTTP2 = &http.HTTP2Config{
		MaxReceiveBufferPerConnection: receiveWindow, MaxReceiveBufferPerStream: receiveWindow / 2,
	}
	return transport
}

// dial makes each further connection as the first was made: checked, audited, and through any proxy.
func (in *interceptor) dial() (net.Conn, error) {
	if conn := in.first.take(); conn != nil {
		return conn, nil
	}
	outbound, err := in.gate.connect(in.life, in.conn, dialRequest{target: in.conn.target})
	if err != nil {
		return nil, err
	}
	return closeWith(in.life, outbound.Conn), nil
}

// dialTLS returns a connection whose server has been verified in full.
func (in *interceptor) dialTLS(http2 bool) (*tls.Conn, error) {
	conn, err := in.dial()
	if err != nil {
		return nil, err
	}
	secure := tls.Client(conn, &tls.Config{
		ServerName: in.conn.host, RootCAs: in.gate.dialer.config.RootCAs, NextProtos: protocols(http2),
	})
	ctx, cancel := context.WithTimeout(in.life, dialTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secure, nil
}
