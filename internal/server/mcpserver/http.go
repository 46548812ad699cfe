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
	// ReplicaID is the prefix of each session's id, by which other replicas find the session. It must hold no
	// dot.
	ReplicaID string
	// Stopping is closed when the server begins to shut down.
	Stopping <-chan struct{}
}

// A Handler serves MCP over streamable HTTP. A client's own space is a scratch space, so it ends with the
// server, however that ends, and leaves no record to clean up.
type Handler struct {
	options                   Options
	withSessions, sessionless http.Handler
	browserByDefault          atomic.Pointer[bool]

	mu sync.Mutex
	// clients holds the clients of each API key.
	clients map[string]map[clientKey]*httpClient
}

// An Identity says which client a request is from.
type Identity struct {
	Caller space.Caller
	// SpaceID, if set, is a space to work on, in place of one of the client's own.
	SpaceID string
	// Client, if set, is the name that a client without sessions goes by.
	Client string

	sessionID string
}

type identityKey struct{}

// NewHandler returns a Handler.
func NewHandler(options Options) *Handler {
	options.Idle, options.Logger = cmp.Or(options.Idle, time.Hour), cmp.Or(options.Logger, slog.Default())
	h := &Handler{options: options, clients: map[string]map[clientKey]*httpClient{}}
	server := newServer(options.Version, h, h.newSessionID)
	transport := func(stateless bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{
				Stateless: stateless, PropagateRequestCancellation: true, MaxRequestBodyBytes: protocol.MaxMessageBytes,
				// That check would refuse every reverse proxy, and a page that uses DNS rebinding still has no API
				// key.
				DisableLocalhostProtection: true,
			})
	}
	h.withSessions, h.sessionless = transport(false), transport(true)
	return h
}

func (h *Handler) newSessionID() string { return h.options.ReplicaID + "." + rand.Text() }

// AffinityOf returns what keeps a client's requests on one replica: the ReplicaID in its session's id, if any,
// and a name that all its requests share. A key's clients that use handles all have the same name. known is
// false for a request that begins a session.
func AffinityOf(r *http.Request) (replicaID, name string, known bool) {
	name = r.Header.Get(headerSession)
	if name != "" {
		replicaID, _, _ = strings.Cut(name, ".")
		return replicaID, name, true
	}
	begins := r.Method == http.MethodPost &&
		(r.Header.Get("Mcp-Protocol-Version") < firstSessionless || r.Header.Get("Mcp-Method") == methodDiscover)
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
	// Each of these may be absent.
	_ = json.Unmarshal(message["method"], &method)
	_ = json.Unmarshal(message["params"], &params)
	_ = json.Unmarshal(params["requestState"], &state)
	return method == "" || method == "notifications/cancelled" || method == "tools/call" && state != ""
}

// Serve answers a request from a known caller. If it returns an error it has written nothing.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, identity Identity) error {
	if origin := r.Header.Get("Origin"); origin != "" {
		if parsed, err := url.Parse(origin); err != nil || !strings.EqualFold(parsed.Host, r.Host) {
			return protocol.Errorf(protocol.CodeForbidden,
				"a page at %.200q may not use this server; send no Origin, or the server's own", origin)
		}
	}
	if r.Method != http.MethodPost && r.Method != http.MethodDelete {
		// The server sends nothing unasked, so it offers no stream to GET, and none is open to hold up a
		// shutdown.
		w.Header().Set("Allow", "DELETE, POST")
		return protocol.Errorf(protocol.CodeMethodNotAllowed,
			"%.20s is not allowed here; an MCP client uses POST over streamable HTTP", r.Method)
	}
	if identity.SpaceID != "" {
		if _, err := h.options.Service.Get(r.Context(), identity.Caller, identity.SpaceID); err != nil {
			return err
		}
	}
	identity.sessionID = r.Header.Get(headerSession)
	r = r.WithContext(context.WithValue(r.Context(), identityKey{}, identity))
	switch {
	case r.Method == http.MethodDelete:
		return h.deleteSession(w, identity)
	case r.Header.Get("Mcp-Protocol-Version") >= firstSessionless:
		if r.Header.Get("Mcp-Method") == methodDiscover && identity.needsHandle() {
			// Some clients still send this back, and DELETE it. Those need no handle.
			w.Header().Set(headerSession, h.newSessionID())
		}
		h.sessionless.ServeHTTP(w, r)
	case identity.sessionID != "" && h.find(identity.clientKey()) == nil:
		return errNoSession()
	default:
		h.withSessions.ServeHTTP(w, r)
	}
	return nil
}

func errNoSession() error {
	return protocol.Errorf(protocol.CodeNotFound, "this key has no such MCP session here; initialize a new one")
}

func (h *Handler) deleteSession(w http.ResponseWriter, identity Identity) error {
	client := h.find(identity.clientKey())
	if client == nil {
		return errNoSession()
	}
	h.closeClient(client)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func identityOf(ctx context.Context, request mcp.Request) Identity {
	identity, _ := ctx.Value(identityKey{}).(Identity) // in a session, that of its first request
	identity.sessionID = cmp.Or(request.GetSession().ID(), identity.sessionID)
	return identity
}

func (h *Handler) connect(ctx context.Context, request mcp.Request) (SpaceProvider, error) {
	identity := identityOf(ctx, request)
	if connection, _ := request.GetSession().(*mcp.ServerSession); connection.ID() != "" {
		if _, err := h.findOrCreateSession(identity, connection, ""); err != nil {
			return SpaceProvider{}, err
		}
	}
	return h.providerOf(identity), nil
}

func (h *Handler) providerFor(ctx context.Context, request mcp.Request) SpaceProvider {
	identity := identityOf(ctx, request)
	provider := h.providerOf(identity)
	provider.byHandle = identity.needsHandle()
	return provider
}

func (h *Handler) sessionOf(ctx context.Context, request *mcp.CallToolRequest) (*session, error) {
	identity := identityOf(ctx, request)
	if identity.needsHandle() {
		return h.sessionByHandle(identity, request.Params)
	}
	if request.Session.ID() == "" {
		return h.findOrCreateSession(identity, nil, "")
	}
	if known := h.find(identity.clientKey()); known != nil {
		return known.session, nil
	}
	return nil, errNoSession()
}
