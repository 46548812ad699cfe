package preview

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Below devToolsPath a preview's token stands in the path, since the clients of
// DevTools are programs, which often cannot resolve a name under localhost.
const devToolsPath = "/cdp/"

// CreateDevTools makes a WebSocket URL for the browser that listens on a port.
// It outlasts restarts of that browser. server is where the caller reached the Handler.
func (h *Handler) CreateDevTools(
	ctx context.Context, target space.Space, options protocol.PreviewOptions, server url.URL,
) (string, error) {
	token, _, err := target.Ports().CreatePreview(ctx, options, h.Seal)
	if err != nil {
		return "", err
	}
	if h.Domain != nil {
		server = url.URL{Scheme: h.Domain.Scheme, Host: token + "." + h.Domain.Host}
	}
	return strings.Replace(server.Scheme, "http", "ws", 1) + "://" + server.Host + devToolsPath + token, nil
}

// devToolsToken returns the token in a DevTools URL. On a preview's own host, any other path under devToolsPath
// belongs to the program.
func (h *Handler) devToolsToken(r *http.Request) (token string, claimed bool) {
	token, claimed = strings.CutPrefix(r.URL.Path, devToolsPath)
	own, onPreview := h.token(r)
	return token, claimed && (!onPreview || own == token)
}

// serveDevTools may run on the API's origin, so it takes no request that a web page could make.
func (h *Handler) serveDevTools(w http.ResponseWriter, r *http.Request, preview store.Preview) (Sent, error) {
	switch {
	case r.Header.Get("Origin") != "":
		return Sent{}, protocol.Errorf(protocol.CodeForbidden,
			"DevTools is for programs, not web pages; send no Origin")
	case r.Method != http.MethodGet || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		return Sent{}, protocol.Errorf(protocol.CodeValidation,
			"this is a WebSocket; give its ws:// or wss:// URL to a DevTools client")
	}
	path, err := h.browserPath(r.Context(), preview)
	if err != nil {
		return Sent{}, err
	}
	conn, err := h.Service.DialPreview(r.Context(), preview)
	if err != nil {
		return Sent{}, err
	}
	headers := sharedOrigin{prefix: r.URL.Path, programHost: programHost(preview.Port)}
	return exchange{
		conn: conn, port: preview.Port, path: path, headers: headers, stallTimeout: h.StallTimeout,
	}.run(w, r)
}

// browserPath asks a browser for the path of its WebSocket, which is new at each start.
func (h *Handler) browserPath(ctx context.Context, preview store.Preview) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := h.Service.DialPreview(ctx, preview)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	noBrowser := protocol.Errorf(protocol.CodeBadGateway,
		"the program on port %d does not answer as a browser's DevTools", preview.Port)
	request := &http.Request{
		URL: &url.URL{Scheme: "http", Host: programHost(preview.Port), Path: "/json/version"}, Header: http.Header{},
	}
	response, err := exchange{conn: conn, headers: sharedOrigin{}}.send(ctx, request)
	if err != nil {
		return "", noBrowser
	}
	defer response.Body.Close()
	var version struct{ WebSocketDebuggerURL string }
	if json.NewDecoder(io.LimitReader(response.Body, maxHeaderBytes)).Decode(&version) != nil {
		return "", noBrowser
	}
	address, err := url.Parse(version.WebSocketDebuggerURL)
	if err != nil || !strings.HasPrefix(address.Path, "/devtools/browser") {
		return "", noBrowser
	}
	return address.EscapedPath(), nil
}
