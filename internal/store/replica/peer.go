package replica

import (
	"bytes"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	headerSecret = "X-Replica-Secret"
	dialTimeout  = 2 * time.Second
	// drainTimeout is how long requests to a member go on once it has left.
	drainTimeout = 5 * time.Second
)

// ErrUnreachable means that nothing was sent, so that the request may go elsewhere.
var ErrUnreachable = protocol.Errorf(protocol.CodeUnavailable,
	"the replica in charge does not answer; "+
		"try again, and if this lasts, check that replicas can reach each other's --advertise-url")

var errInterrupted = protocol.Errorf(protocol.CodeUnavailable,
	"the replica in charge stopped during the request, which may have taken effect")

// A peer is the HTTP client for one member.
type peer struct {
	url, secret string
	transport   *http.Transport
	// ctx ends soon after the member, whose machine may be gone without closing any connection.
	ctx    context.Context
	cancel context.CancelFunc
}

func newPeer(row store.Replica) *peer {
	p := &peer{url: row.URL, secret: row.Secret}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	plain := &net.Dialer{Timeout: dialTimeout}
	p.transport = &http.Transport{
		DialContext: markUnreachable(plain.DialContext),
		DialTLSContext: markUnreachable(
			(&tls.Dialer{NetDialer: plain, Config: clientTLSConfig(row.ID, row.Certificate)}).DialContext),
		DisableCompression: true, MaxIdleConnsPerHost: 256,
		IdleConnTimeout: time.Minute, // a server keeps them longer, so none is closed under a request
	}
	return p
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func markUnreachable(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		return conn, nil
	}
}

func (p *peer) close() {
	p.transport.CloseIdleConnections()
	time.AfterFunc(drainTimeout, p.cancel)
}

// peerContext returns the peer of a member that has a URL, and a context that also ends when that member is gone.
func (m *Member) peerContext(ctx context.Context, id string) (*peer, context.Context, context.CancelFunc, error) {
	p, err := m.find(ctx, id)
	if err != nil {
		return nil, nil, nil, err
	}
	if p == nil || p.url == "" {
		return nil, nil, nil, ErrUnreachable
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.ctx, cancel)
	return p, ctx, func() {
		stop()
		cancel()
	}, nil
}

func peerError(err error) error {
	if errors.Is(err, ErrUnreachable) {
		return err
	}
	return fmt.Errorf("%w: %w", errInterrupted, err)
}

// Call posts JSON to a route that another member keeps for its peers, and
// decodes the data of its answer. It is never repeated.
func (m *Member) Call(ctx context.Context, id, path string, body, data any) error {
	p, ctx, done, err := m.peerContext(ctx, id)
	if err != nil {
		return err
	}
	defer done()
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set(headerSecret, p.secret)
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return peerError(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized { // another process has its address
		return ErrUnreachable
	}
	answer := struct {
		Data  any
		Error *protocol.Error
	}{Data: data}
	text, err = io.ReadAll(response.Body)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	if err != nil {
		return peerError(err)
	}
	if answer.Error != nil {
		return answer.Error
	}
	return nil
}

// FromPeer reports whether a request is another member's Call.
func (m *Member) FromPeer(r *http.Request) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get(headerSecret)), []byte(m.self.Secret)) == 1
}
