package mcpserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	headerSession  = "Mcp-Session-Id"
	methodDiscover = "server/discover"
	// firstSessionless is the protocol version that did away with sessions.
	firstSessionless = "2026-07-28"
)

// Options configure NewHandler.
type Options struct {
	Service *space.Service
	Version string
	Logger  *slog.Logger
	// Idle is how long a silent client keeps its own space. The default is an hour.
	Idle time.Duration
	// Home begins each session's id, and says which replica has the session. It holds no dot.
	Home string
	// Stopping is closed when the server begins to shut down.
	Stopping <-chan struct{}
}

// A Handler serves MCP over streamable HTTP. Its clients' own spaces are
// scratch spaces, so they end with the service, however that ends.
type Handler struct {
	options                   Options
	withSessions, sessionless http.Handler
	browserByDefault          atomic.Pointer[bool]

	mu sync.Mutex
	// visitors holds the clients of each API key.
	visitors map[string]map[address]*visitor
}

// A Visit says whose request it is.
type Visit struct {
	Caller space.Caller
	// SpaceID, if set, is a space to work on, in place of one of the client's own.
	SpaceID string
	// Client, if set, is the name that a client without sessions goes by.
	Client string

	sessionID string
}

type visitKey struct{}

// NewHandler returns a Handler.
func NewHandler(options Options) *Handler {
	options.Idle, options.Logger = cmp.Or(options.Idle, time.Hour), cmp.Or(options.Logger, slog.Default())
	h := &Handler{options: options, visitors: map[string]map[address]*visitor{}}
	server := newServer(options.Version, h, h.newSessionID)
	transport := func(stateless bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
			Stateless: stateless, PropagateRequestCancellation: true, MaxRequestBodyBytes: protocol.MaxMessageBytes,
			// That would refuse every reverse proxy, and a page that rebinds its name still has no key.
			DisableLocalhostProtection: true,
		})
	}
	h.withSessions, h.sessionless = transport(false), transport(true)
	return h
}

func (h *Handler) newSessionID() string { return h.options.Home + "." + rand.Text() }

// Whereabouts returns the Home that a request's session began at, if any, and a name that
// all its client's requests share. A key's clients that go by handles all have the same name.
// known is false for a request that begins a session.
func Whereabouts(r *http.Request) (home, name string, known bool) {
	if name = r.Header.Get(headerSession); name != "" {
		home, _, _ = strings.Cut(name, ".")
		return home, name, true
	}
	begins := r.Method == http.MethodPost && (r.Header.Get("Mcp-Protocol-Version") < firstSessionless || r.Header.Get("Mcp-Method") == methodDiscover)
	return "", r.URL.Query().Get("client"), !begins
}

// IsUrgent reports whether a message cancels a call or answers a question, and so starts no work.
func IsUrgent(body []byte) bool {
	// Maps, since a struct would match names in any case, and the transport does not.
	var message, params map[string]json.RawMessage
	if json.Unmarshal(body, &message) != nil {
		return false
	}
	var method, state string
	_, _ = json.Unmarshal(message["method"], &method), json.Unmarshal(message["params"], &params) // either may be absent
	_ = json.Unmarshal(params["requestState"], &state)
	return method == "" || method == "notifications/cancelled" || method == "tools/call" && state != ""
}

// Serve answers a request from a known caller. If it returns an error it has written nothing.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, visit Visit) error {
	if origin := r.Header.Get("Origin"); origin != "" {
		if parsed, err := url.Parse(origin); err != nil || !strings.EqualFold(parsed.Host, r.Host) {
			return protocol.Errorf(protocol.CodeForbidden, "a page at %.200q may not use this server; send no Origin, or the server's own", origin)
		}
	}
	if r.Method != http.MethodPost && r.Method != http.MethodDelete {
		// With no stream to GET, none is open to hold up a shutdown.
		w.Header().Set("Allow", "DELETE, POST")
		return protocol.Errorf(protocol.CodeMethodNotAllowed, "%.20s is not allowed here; an MCP client uses POST over streamable HTTP", r.Method)
	}
	if visit.SpaceID != "" {
		if _, err := h.options.Service.Get(r.Context(), visit.Caller, visit.SpaceID); err != nil {
			return err
		}
	}
	visit.sessionID = r.Header.Get(headerSession)
	r = r.WithContext(context.WithValue(r.Context(), visitKey{}, visit))
	switch {
	case r.Method == http.MethodDelete:
		return h.leave(w, visit)
	case r.Header.Get("Mcp-Protocol-Version") >= firstSessionless:
		if r.Header.Get("Mcp-Method") == methodDiscover && visit.needsHandle() {
			// Some clients still send this back, and DELETE it. Those need no handle.
			w.Header().Set(headerSession, h.newSessionID())
		}
		h.sessionless.ServeHTTP(w, r)
	case visit.sessionID != "" && h.find(visit.address()) == nil:
		return errNoSession()
	default:
		h.withSessions.ServeHTTP(w, r)
	}
	return nil
}

func errNoSession() error {
	return protocol.Errorf(protocol.CodeNotFound, "this key has no such MCP session here; initialize a new one")
}

func (h *Handler) leave(w http.ResponseWriter, visit Visit) error {
	leaving := h.find(visit.address())
	if leaving == nil {
		return errNoSession()
	}
	h.dismiss(leaving)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func visitOf(ctx context.Context, request mcp.Request) Visit {
	visit, _ := ctx.Value(visitKey{}).(Visit) // in a session, that of its first request
	visit.sessionID = cmp.Or(request.GetSession().ID(), visit.sessionID)
	return visit
}

func (h *Handler) greet(ctx context.Context, request mcp.Request) (Place, error) {
	visit := visitOf(ctx, request)
	if connection, _ := request.GetSession().(*mcp.ServerSession); connection.ID() != "" {
		if _, err := h.admit(visit, connection, ""); err != nil {
			return Place{}, err
		}
	}
	return h.placeOf(visit), nil
}

func (h *Handler) placeFor(ctx context.Context, request mcp.Request) Place {
	visit := visitOf(ctx, request)
	place := h.placeOf(visit)
	place.byHandle = visit.needsHandle()
	return place
}

func (h *Handler) sessionOf(ctx context.Context, request *mcp.CallToolRequest) (*session, error) {
	visit := visitOf(ctx, request)
	if visit.needsHandle() {
		return h.sessionByHandle(visit, request.Params)
	}
	if request.Session.ID() == "" {
		return h.admit(visit, nil, "")
	}
	if known := h.find(visit.address()); known != nil {
		return known.session, nil
	}
	return nil, errNoSession()
}
