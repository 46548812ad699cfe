package replica

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
)

const (
	headerHops = "X-Replica-Hops"
	// maxHops allows for a replica that hands a space on as it leaves.
	maxHops = 2
)

// TakeHops removes from a request, and returns, the number of replicas that have passed it on.
func TakeHops(r *http.Request) int {
	hops, _ := strconv.Atoi(r.Header.Get(headerHops))
	r.Header.Del(headerHops)
	return max(hops, 0)
}

// Forward has another member answer a request, streams and upgrades included.
// That member checks the caller's credentials as if it had been asked first.
// hops is from TakeHops. After ErrUnreachable, nothing has been read or written.
func (m *Member) Forward(w http.ResponseWriter, r *http.Request, id string, hops int) (status int, err error) {
	if hops >= maxHops { // two replicas have one address, or the lease has just moved again
		return 0, ErrUnreachable
	}
	p, ctx, done, err := m.peerContext(r.Context(), id)
	if err != nil {
		return 0, err
	}
	defer done()
	proxy := httputil.ReverseProxy{
		Transport: p.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(next *httputil.ProxyRequest) {
			next.Out.URL.Scheme, next.Out.URL.Host, _ = strings.Cut(p.url, "://")
			next.Out.URL.RawQuery = r.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.Header[name]; ok {
					next.Out.Header[name] = values
				}
			}
			next.Out.Header.Del("Expect")
			next.Out.Header.Set(headerHops, strconv.Itoa(hops+1))
		},
		ModifyResponse: func(response *http.Response) error {
			status = response.StatusCode
			clear(w.Header())
			w.Header()["Content-Type"] = nil // or net/http would guess one
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = peerError(cause) },
	}
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // it is this very value
			err = errInterrupted
		} else if cause != nil {
			panic(cause)
		}
	}()
	_ = http.NewResponseController(w).EnableFullDuplex() // a program on a port may answer as it reads
	proxy.ServeHTTP(w, r.WithContext(ctx))
	return status, err
}
