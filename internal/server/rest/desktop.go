package rest

import (
	"net/url"
	"time"

	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/space"
)

// desktopTTL is how long the desktop's links work: the default lifetime of a space.
const desktopTTL = 12 * time.Hour

func (s *server) openDesktop(c *call, sp space.Space) (any, error) {
	server := url.URL{Scheme: "http", Host: c.request.Host}
	if c.request.TLS != nil || c.request.Header.Get("X-Forwarded-Proto") == "https" {
		server.Scheme = "https"
	}
	return desktop.Request{
		Previews: s.previews, Handle: sp, Space: local.New(s.Service, c.caller).Wrap(sp),
		Server: server, LocalPort: localPort(c.request), TTL: desktopTTL,
	}.Open(c.ctx)
}
