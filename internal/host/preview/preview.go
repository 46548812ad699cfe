// Package preview is the reverse proxy to programs in spaces. A Relay serves a port under a path of the API, and
// a Handler serves each preview URL on an origin of its own.
//
// All that such a program sends is untrusted, both for this process and for the browser or client that asked.
package preview

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/protocol"
)

const localhost = "localhost"

// A Handler makes preview URLs and serves them. It needs no store and no API,
// and its http.Server should have ReadHeaderTimeout and IdleTimeout only.
type Handler struct {
	Service *space.Service
	// Domain has the scheme, the parent domain and the port of preview URLs.
	// Nil means localhost, the port given to Create, and https only if TLS is set.
	Domain *url.URL
	TLS    bool
	// StallTimeout is how long a client may neither send nor read in the middle
	// of a body. The default is 30 seconds.
	StallTimeout time.Duration
	// Forward, if set, lets another replica answer for a space. After an error it has written nothing.
	Forward func(w http.ResponseWriter, r *http.Request, spaceID string) (answered bool, err error)
	// Seal, if set, returns a value that must not change for as long as a preview works, or "" for none.
	Seal func(keyID, token string) string
	// Logger gets the server's own failures, and never a token. The default is slog's.
	Logger *slog.Logger
}

// Create makes a preview. localPort is where a browser on this machine reaches the Handler.
func (h *Handler) Create(
	ctx context.Context, target space.Space, options protocol.PreviewOptions, localPort string,
) (protocol.Preview, error) {
	token, made, err := target.Ports().CreatePreview(ctx, options, h.Seal)
	if err != nil {
		return protocol.Preview{}, err
	}
	domain := cmp.Or(h.Domain, &url.URL{Scheme: h.localScheme(), Host: net.JoinHostPort(localhost, localPort)})
	return protocol.Preview{
		URL: domain.Scheme + "://" + token + "." + domain.Host + "/", Port: made.Port, ExpiresAt: made.ExpiresAt,
	}, nil
}

func (h *Handler) localScheme() string {
	if h.TLS {
		return "https"
	}
	return "http"
}

// Claims reports whether a request is for a preview host, where nothing else
// may be served, or for a DevTools URL. Either holds a token, and must not be logged.
func (h *Handler) Claims(r *http.Request) bool {
	_, claimed := h.token(r)
	return claimed || strings.HasPrefix(r.URL.Path, devToolsPath)
}

func (h *Handler) token(r *http.Request) (token string, claimed bool) {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if h.Domain != nil {
		return strings.CutSuffix(host, "."+h.Domain.Hostname())
	}
	// Other names under localhost may be the API's own, behind a local proxy.
	token, claimed = strings.CutSuffix(host, "."+localhost)
	return token, claimed && len(token)-strings.LastIndex(token, ".")-1 == space.PreviewTokenLength
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, err := h.serve(w, r)
	if err == nil {
		return
	}
	if errors.Is(err, auth.ErrRevoked) { // a preview's client sent no key, so it is not told of one
		err = space.ErrNoPreview
	}
	if sent.Status != 0 || r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // only a broken connection can say that the body is not whole
	}
	public, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		cmp.Or(h.Logger, slog.Default()).Error("cannot serve a preview", "error", err)
		public = protocol.Errorf(protocol.CodeInternal, "the server failed; its log has the cause")
	}
	if r.ContentLength != 0 {
		w.Header().Set("Connection", "close") // or net/http would wait for the body
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(lingerTimeout))
	}
	status := public.Code.HTTPStatus()
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, string(public.Code)+": "+public.Message, public.Code.HTTPStatus())
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) (Sent, error) {
	token, claimed := h.token(r)
	inPath, forDevTools := h.devToolsToken(r)
	if forDevTools {
		token = inPath
	} else if !claimed {
		return Sent{}, space.ErrNoPreview
	}
	preview, err := h.Service.FindPreview(r.Context(), token)
	if err != nil {
		return Sent{}, err
	}
	if preview.Seal != "" && preview.Seal != h.Seal(preview.KeyID, token) {
		return Sent{}, space.ErrNoPreview
	}
	if h.Forward != nil {
		if answered, err := h.Forward(w, r, preview.SpaceID); answered || err != nil {
			return Sent{}, err
		}
	}
	ctx, cancel := context.WithDeadlineCause(r.Context(), preview.ExpiresAt, space.ErrNoPreview)
	defer cancel()
	ctx, release := h.Service.Keys().UntilRevoked(ctx, preview.KeyID)
	defer release()
	if forDevTools {
		return h.serveDevTools(w, r.WithContext(ctx), preview)
	}
	conn, err := h.Service.DialPreview(ctx, preview)
	if err != nil {
		return Sent{}, err
	}
	origin := h.localScheme() + "://" + r.Host
	if h.Domain != nil {
		origin = h.Domain.Scheme + "://" + token + "." + h.Domain.Host
	}
	headers := ownOrigin{origin: origin, programHost: programHost(preview.Port)}
	return exchange{
		conn: conn, port: preview.Port, path: rawPath(r), headers: headers, stallTimeout: h.StallTimeout,
	}.run(w, r.WithContext(ctx))
}
