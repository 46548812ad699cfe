package preview

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	maxHeaderBytes = 64 << 10
	// programTimeout is how long a program may take to begin its answer, or to read.
	programTimeout      = 5 * time.Minute
	defaultStallTimeout = 30 * time.Second
)

// Sent is what a client was sent. Status is zero if that is nothing.
type Sent struct {
	Status int
	Bytes  int64
}

// An exchange is one request and its answer, over a connection of their own,
// so that nothing a program sends can pass for the answer to another request.
type exchange struct {
	conn *space.PortConn
	port int
	// path is escaped.
	path         string
	headers      headerPolicy
	stallTimeout time.Duration
}

func (e exchange) run(w http.ResponseWriter, r *http.Request) (Sent, error) {
	defer e.conn.Close()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer context.AfterFunc(e.conn.SpaceLife, func() { cancel(context.Cause(e.conn.SpaceLife)) })()

	client := newClient(w, r, cmp.Or(e.stallTimeout, defaultStallTimeout))
	stopAbort := context.AfterFunc(ctx, client.abort)
	request := r.WithContext(ctx)
	request.Body = io.NopCloser(client)
	err := e.proxy(client, request)
	stopAbort()
	cause := cmp.Or(context.Cause(r.Context()), context.Cause(e.conn.SpaceLife))
	switch {
	case err == nil:
	case cause != nil:
		err = cause
	default:
		err = protocol.Errorf(protocol.CodeBadGateway,
			"the program on port %d gave no whole HTTP answer: %.200s", e.port, err.Error())
	}
	return client.finish(), err
}

func (e exchange) proxy(client *client, r *http.Request) (err error) {
	defer func() {
		//nolint:errorlint // a panic's value, which is never wrapped
		if cause := recover(); cause == http.ErrAbortHandler {
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	proxy := httputil.ReverseProxy{
		Rewrite: e.rewrite,
		Transport: roundTripper(func(out *http.Request) (*http.Response, error) {
			return e.send(r.Context(), out)
		}),
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler:  func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
	}
	proxy.ServeHTTP(client, r)
	return err
}

func (e exchange) rewrite(r *httputil.ProxyRequest) {
	r.Out.Host = programHost(e.port)
	r.Out.URL = &url.URL{
		Scheme: "http", Host: r.Out.Host, Opaque: e.path, RawQuery: r.In.URL.RawQuery, ForceQuery: r.In.URL.ForceQuery,
	}
	if strings.HasPrefix(e.path, "//") { // as Opaque it would be taken for a host
		r.Out.URL.Opaque, r.Out.URL.RawPath = "", e.path
		r.Out.URL.Path, _ = url.PathUnescape(e.path) // net/http has parsed it once
	}
	drop(r.Out.Header, neverForwarded)
	e.headers.toProgram(r.Out.Header)
}

// send makes the request to the program. ctx must not carry ReverseProxy's httptrace hooks, which would relay
// any number of 1xx responses to the client with their headers unfiltered.
func (e exchange) send(ctx context.Context, request *http.Request) (*http.Response, error) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return writeTimeoutConn{e.conn, programTimeout}, nil
		},
		DisableKeepAlives: true, DisableCompression: true,
		MaxResponseHeaderBytes: maxHeaderBytes, ResponseHeaderTimeout: programTimeout,
	}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusContinue {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%d is no status", response.StatusCode)
	}
	drop(response.Header, neverReturned)
	e.headers.toClient(response.Header, e.path)
	return response, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A writeTimeoutConn fails a write to a peer that has stopped reading.
type writeTimeoutConn struct {
	net.Conn
	stallTimeout time.Duration
}

func (c writeTimeoutConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.stallTimeout))
	return c.Conn.Write(p)
}
