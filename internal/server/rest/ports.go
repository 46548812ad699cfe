package rest

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/agent-spaces/spaces/internal/host/preview"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// anyMethod marks a route that hands the request to another handler or to a program in a space. The API does not
// interpret its query, body or idempotency key.
const anyMethod = "*"

func (s *server) portRoutes() []route {
	return []route{{
		method: anyMethod, pattern: "/v1/spaces/{id}/ports/{port}/{path...}", handle: s.relayToPort,
		name: "port", summary: "Send a request to a port in a space",
		description: "Any method, query and body is passed on, WebSocket too, and the answer is the program's own. " +
			"The API key and cookies are not passed on.",
		produces: []string{"*/*"}, errorStatuses: []int{http.StatusConflict, http.StatusBadGateway},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/previews", handle: inSpaceWith(s, s.createPreview),
		name: "createPreview", summary: "Make a URL at which a browser reaches a port",
		requestType: protocol.PreviewOptions{}, responseTypes: []any{protocol.Preview{}}, status: http.StatusCreated,
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/desktop", handle: s.inSpace(s.openDesktop),
		name: "openDesktop", summary: "Start a browser and an editor in a space, and get links to them",
		description:   "It answers when they are ready. A repeat starts only what does not run, and gives new links.",
		responseTypes: []any{protocol.Desktop{}}, errorStatuses: []int{http.StatusForbidden},
	}}
}

func (s *server) relayToPort(c *call) (any, error) {
	port, err := strconv.Atoi(c.request.PathValue("port"))
	if err != nil {
		return nil, protocol.Invalid("port", "must be a number from 1 to 65535, not %.40q", c.request.PathValue("port"))
	}
	sp, err := s.Service.Space(c.ctx, c.caller, c.spaceID())
	if err != nil {
		return nil, err
	}
	sent, err := preview.Relay{
		Space: sp, Port: port, StallTimeout: s.StallTimeout,
		Prefix: fmt.Sprintf("/v1/spaces/%s/ports/%d", url.PathEscape(c.spaceID()), port),
	}.Serve(c.response.ResponseWriter, c.request)
	c.response.status, c.response.written = sent.Status, sent.Bytes
	return nil, err
}

func (s *server) createPreview(c *call, sp space.Space, options protocol.PreviewOptions) (any, error) {
	return s.previews.Create(c.ctx, sp, options, localPort(c.request))
}

// localPort prefers the port that the caller used, since a tunnel may stand between.
func localPort(r *http.Request) string {
	port := (&url.URL{Host: r.Host}).Port()
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && port == "" {
		port = strconv.Itoa(local.Port)
	}
	return port
}

// servePreview strips the Authorization header if it holds an API key, which a client may send with every
// request. Any other value passes, so that a program in a space can have credentials of its own.
func (s *server) servePreview(w http.ResponseWriter, r *http.Request) {
	_, err := s.keyOfBearer(r.Context(), r.Header)
	if protocol.CodeOf(err) != protocol.CodeUnauthorized {
		r = r.Clone(r.Context())
		r.Header.Del("Authorization")
	}
	s.previews.ServeHTTP(w, r)
}
