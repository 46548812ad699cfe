package local

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/host/preview"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// previewTTL is long, since a local URL ends with the process anyway.
	previewTTL    = 7 * 24 * time.Hour
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
)

// A previewServer serves a host's preview URLs on loopback. It listens only once one is asked for.
type previewServer struct {
	mu      sync.Mutex
	server  *http.Server
	handler *preview.Handler
	address url.URL
}

func (p *previewServer) start(ctx context.Context, service *space.Service) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// It logs nothing, since a program in a space could otherwise write on the user's terminal.
	p.handler = &preview.Handler{Service: service, Logger: slog.New(slog.DiscardHandler)}
	p.server = &http.Server{
		Handler: p.handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn),
	}
	p.address = url.URL{Scheme: "http", Host: listener.Addr().String()}
	go p.server.Serve(listener) //nolint:errcheck // it ends with close
	return nil
}

func (p *previewServer) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server == nil {
		return nil
	}
	return p.server.Close()
}

func (s localSpace) PreviewURL(ctx context.Context, port int) (string, error) {
	previews := &s.host.previews
	if err := previews.start(ctx, s.host.service); err != nil {
		return "", err
	}
	options := protocol.PreviewOptions{Port: port, TTLSeconds: new(int64(previewTTL.Seconds()))}
	made, err := previews.handler.Create(ctx, s.handle, options, previews.address.Port())
	return made.URL, err
}

func (s localSpace) OpenDesktop(ctx context.Context) (protocol.Desktop, error) {
	previews := &s.host.previews
	if err := previews.start(ctx, s.host.service); err != nil {
		return protocol.Desktop{}, err
	}
	return desktop.Request{
		Previews: previews.handler, Handle: s.handle, Space: s,
		Server: previews.address, LocalPort: previews.address.Port(), TTL: previewTTL,
	}.Open(ctx)
}
