package egress

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// maxHeaderBytes bounds the head of a request or a response.
	maxHeaderBytes = 64 << 10
	// headerTimeout is how long a client may take over a request's head, or stay idle between requests.
	headerTimeout = 2 * time.Minute
	// responseHeaderTimeout ends the wait for a server that never answers.
	responseHeaderTimeout = 15 * time.Minute
)

// A proxyClient is one connection to the space's HTTP proxy. The guest only
// passes its bytes on, which keeps an HTTP parser out of every sandbox.
type proxyClient struct {
	gate    *Gate
	stream  *wire.Stream
	out     io.Writer
	watcher *disconnectWatcher
	limit   *io.LimitedReader
	in      *bufio.Reader
	// body is that of the last request, which a transport may still be reading.
	body *requestBody
}

func (g *Gate) serveProxy(ctx context.Context, _ wire.Request, stream *wire.Stream) (any, error) {
	client := &proxyClient{
		gate: g, stream: stream, out: stream.Writer(wire.KindData), watcher: newDisconnectWatcher(stream.Reader()),
	}
	client.limit = &io.LimitedReader{R: client.watcher}
	client.in = bufio.NewReader(client.limit)
	for client.serve(ctx) {
		continue
	}
	return nil, nil
}

// serve answers one request, and reports whether another may follow.
func (c *proxyClient) serve(ctx context.Context) (more bool) {
	c.limit.N = maxHeaderBytes
	watchdog := time.AfterFunc(headerTimeout, func() { _ = c.stream.Close() })
	request, err := http.ReadRequest(c.in)
	watchdog.Stop()
	c.limit.N = math.MaxInt64
	switch {
	case errors.Is(err, io.EOF):
		c.end()
		return false
	case err != nil:
		c.fail(http.StatusBadRequest, "Bad Request", "the request is not HTTP/1, or its head is over 64 KiB")
		return false
	}

	tunnel := request.Method == http.MethodConnect
	if !tunnel && request.URL.Scheme != "http" {
		c.fail(http.StatusBadRequest, "Bad Request",
			"this is a proxy; send CONNECT, or a request for a whole http:// URL")
		return false
	}
	port, _ := strconv.Atoi(cmp.Or(request.URL.Port(), "80")) // one that is out of range is refused below
	var forwardErr error
	err = c.gate.withConn(ctx, dialRequest{target: target{request.URL.Hostname(), port}, plainHTTP: !tunnel},
		c.stream, func(outbound outboundConn) {
			if !tunnel {
				more, forwardErr = c.forward(ctx, request, outbound)
			} else if _, err := io.WriteString(c.out, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
				c.gate.relay(ctx, c.stream, c.rest(), outbound)
			}
		})
	err = cmp.Or(err, forwardErr)
	if refused, ok := errors.AsType[deniedError](err); ok {
		// The rule is in the status line too, which is all that most clients show of a failed tunnel.
		c.fail(http.StatusForbidden, "Blocked by "+refused.Rule, err.Error())
	} else if errors.Is(err, errMalformed) {
		c.fail(http.StatusBadRequest, "Bad Request", err.Error())
	} else if err != nil {
		c.fail(http.StatusBadGateway, "Bad Gateway", err.Error())
	}
	return more
}

// rest returns what the client sends after its last request.
func (c *proxyClient) rest() io.Reader {
	return io.MultiReader(io.LimitReader(c.in, int64(c.in.Buffered())), c.limit.R)
}

// forward makes one exchange over a connection of its own, so that each request
// is checked by its own URL. An error means that the client has had no answer.
func (c *proxyClient) forward(
	ctx context.Context, request *http.Request, outbound outboundConn,
) (more bool, err error) {
	last := request.Close || !request.ProtoAtLeast(1, 1)
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		request.Header.Del("Expect")
		_, _ = io.WriteString(c.out, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	body := &requestBody{reader: request.Body, atEnd: c.watcher.watch}
	c.body = body
	if request.Body == http.NoBody {
		body.end()
	} else {
		request.Body = body
	}
	server := &serverConn{Conn: outbound.Conn}
	outbound.Conn = server
	defer context.AfterFunc(c.watcher.ended, server.clientGone)()
	response, err := c.gate.roundTrip(ctx, request, outbound)
	if err != nil {
		return false, fmt.Errorf("%s gave no answer: %w", request.URL.Host, withoutAddresses(err))
	}
	defer response.Body.Close()

	if upgraded, ok := response.Body.(io.ReadWriteCloser); ok && body.ended.Load() {
		_, _ = fmt.Fprintf(c.out, "HTTP/1.1 %s\r\n", response.Status)
		_ = response.Header.Write(c.out)
		_, _ = io.WriteString(c.out, "\r\n") // a broken stream ends the splice too
		server.becomeTunnel()
		c.stream.Splice(upgraded, c.rest())
		return false, nil
	}
	dropHopHeaders(response.Header)
	response.ProtoMajor, response.ProtoMinor = 1, 1
	if !request.ProtoAtLeast(1, 1) {
		response.TransferEncoding = nil
	}
	endsAtClose := response.ContentLength < 0 && len(response.TransferEncoding) == 0
	response.Close = last || endsAtClose || !body.ended.Load()
	if response.Write(c.out) != nil {
		return false, nil // with no end, so the client sees a reset
	}
	if response.Close {
		c.end()
	}
	return !response.Close, nil
}

// roundTrip makes the one exchange of a connection.
func (g *Gate) roundTrip(ctx context.Context, request *http.Request, outbound outboundConn) (*http.Response, error) {
	upgrade := request.Header.Get("Upgrade")
	dropHopHeaders(request.Header)
	if upgrade != "" {
		request.Header.Set("Connection", "Upgrade")
		request.Header.Set("Upgrade", upgrade)
	}
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", "") // or Go's would be sent
	}
	if outbound.proxy != nil && request.Method == http.MethodTrace {
		return nil, errors.New("TRACE is not sent through the server's proxy, which might echo its credentials")
	}
	request.RequestURI, request.Close = "", false
	transport := g.dialer.newTransport(
		func(context.Context, string, string) (net.Conn, error) { return outbound.Conn, nil })
	transport.DisableKeepAlives = true
	if outbound.proxy != nil { // whose TLS, if it has any, is in made.Conn already
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: outbound.proxy.Host, User: outbound.proxy.User})
	}
	return g.exchange(outbound.tracked, request.WithContext(ctx), transport.RoundTrip)
}

func dropHopHeaders(header http.Header) {
	for _, listed := range header.Values("Connection") {
		for name := range strings.SplitSeq(listed, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{
		"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Upgrade",
	} {
		header.Del(name)
	}
}

// A requestBody tells whether it was read to its end, which is where the next request begins.
type requestBody struct {
	ended atomic.Bool
	atEnd func()

	mu     sync.Mutex
	reader io.Reader
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := b.reader.Read(p)
	if errors.Is(err, io.EOF) {
		b.end()
	}
	return n, err
}

func (b *requestBody) end() {
	if !b.ended.Load() {
		b.atEnd()
		b.ended.Store(true)
	}
}

// Close leaves the rest unread. It does not wait for a Read, as detach does.
func (*requestBody) Close() error { return nil }

// detach returns once the body will read no more from the client.
func (b *requestBody) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reader = nil
}

func (c *proxyClient) fail(status int, phrase, explanation string) {
	text := "spaces: " + explanation + "\n"
	_, _ = fmt.Fprintf(c.out,
		"HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: "+
			"%d\r\nConnection: close\r\n\r\n%s", status, phrase, len(text), text)
	c.end()
}

// end half-closes, and lets the client finish sending, since a reset could overtake its answer.
func (c *proxyClient) end() {
	if c.stream.Send(wire.KindEnd, nil) != nil {
		return
	}
	watchdog := time.AfterFunc(headerTimeout, func() { _ = c.stream.Close() })
	defer watchdog.Stop()
	if c.body != nil {
		c.body.detach()
	}
	_, _ = io.Copy(io.Discard, c.limit.R)
}
