// Package rest is the HTTP API. It translates between HTTP and the space service, and decides nothing about
// spaces.
//
// # A request's path
//
// ServeHTTP hands a request for a preview URL to package preview. It wraps any other in a call, which dispatch
// takes through these steps:
//
//  1. Find the route (router.go).
//  2. Authenticate the API key or the console's session (auth.go, session.go).
//  3. Forward the request if another replica holds its space (forward.go).
//  4. Apply the key's limits on rate, concurrency and memory (admission.go, memory.go).
//  5. Check the query against the route's parameters (query.go).
//  6. Run the handler, at most once if there is an idempotency key (idempotency.go).
//  7. Send its result in the JSON envelope, or as a stream's last message (reply.go, stream.go).
//
// # Adding a route
//
// Add an entry to its resource's table, such as spaceRoutes or processRoutes; routeTable in routes.go joins
// them. A handler takes a *call and returns the response's data or an error. Wrap it in inSpace or inSpaceWith
// to get an authorised space.Space and a decoded body. The one table drives both the router and the OpenAPI
// document, which huma derives from it and from the Go types, so run "make generate" afterwards.
package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/capability/keylock"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/preview"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/server/mcpserver"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
)

// Options configure New.
type Options struct {
	Service *space.Service
	Tasks   *tasks.Service
	Store   *store.Store
	// AdminKey, if not empty, is an admin key beside those in Store.
	AdminKey string
	// OwnerID identifies this process as an owner in Dir. Idempotency records carry it, so that a later server
	// can tell that a request in flight died with its process.
	OwnerID string
	Dir     datadir.Dir
	// Member is set where replicas share the Store.
	Member *replica.Member
	// MaxRequests caps the keys' requests in flight, and KeyShare is each key's share of those. Zero means no cap.
	MaxRequests int
	KeyShare    quota.Limit
	// KeyRate is how many requests a key may make in a second.
	KeyRate quota.Limit
	// Logger gets one line for each request. The default is slog's.
	Logger *slog.Logger
	// Version is the release, for the OpenAPI document.
	Version string
	// StallTimeout is how long a client may neither send nor read in the middle
	// of a body before it is cut off. The default is 30 seconds. A quiet stream
	// sends a comment twice in that time.
	StallTimeout time.Duration
	// PreviewDomain is where preview URLs live. Nil means under localhost.
	PreviewDomain *url.URL
	// TLS says that the listener serves HTTPS.
	TLS bool
	// MCPIdle is how long a silent MCP client keeps its own space. The default is an hour.
	MCPIdle time.Duration
	// Stopping, if set, is closed when the server begins to shut down.
	Stopping <-chan struct{}
}

type server struct {
	Options
	routes    []route
	metrics   *metrics
	admission *admission
	document  func() ([]byte, error)
	keyLocks  keylock.Table[[2]string] // by API key and idempotency key
	previews  *preview.Handler
	mcp       *mcpserver.Handler
}

// New returns the handler of every route. It sets deadlines of its own, so its
// http.Server should have ReadHeaderTimeout, IdleTimeout and ConnContext only. Runs outlive
// their requests: closing the service is what ends them.
func New(options Options) (http.Handler, error) {
	if options.Service == nil || options.Tasks == nil ||
		options.Store == nil || options.OwnerID == "" || options.Dir == "" {
		return nil, errors.New("the API needs the services of spaces and tasks, a store, an owner and a data directory")
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.StallTimeout = cmp.Or(options.StallTimeout, 30*time.Second)
	s := &server{Options: options, metrics: newMetrics(options.Service), admission: newAdmission(options)}
	s.previews = &preview.Handler{
		Service: s.Service, Domain: s.PreviewDomain, TLS: s.TLS, StallTimeout: s.StallTimeout,
		Forward: s.forwardPreview, Seal: s.seal, Logger: s.Logger,
	}
	s.mcp = mcpserver.NewHandler(mcpserver.Options{
		Service: s.Service, Version: s.Version, Logger: s.Logger,
		Idle: s.MCPIdle, ReplicaID: s.OwnerID, Stopping: s.Stopping,
	})
	s.routes = s.routeTable()
	s.document = sync.OnceValues(func() ([]byte, error) { return describe(s.routes, options.Version) })
	return s, s.Service.Keys().Alias(context.Background(), AdminKeyID, s.AdminKey)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.previews.Claims(r) {
		s.servePreview(w, r)
		return
	}
	start := time.Now()
	c := newCall(w, r, s.StallTimeout)
	s.metrics.inFlight.Inc()
	defer s.metrics.inFlight.Dec()
	defer c.releaseSlot()
	defer c.releaseReservations()
	c.sendUnlessRevoked(c.recoverPanic(func() reply { return s.dispatch(c) }))
	s.logCall(c, time.Since(start))
	if c.aborted {
		panic(http.ErrAbortHandler)
	}
}

// dispatch takes a call through the steps in the package's comment. No body is read until its sender is
// authenticated.
func (s *server) dispatch(c *call) reply {
	route, routeErr := s.find(c.response, c.request)
	c.route = route
	if err := s.authorize(c); err != nil {
		return c.replyTo(nil, err)
	}
	if routeErr != nil {
		return c.replyTo(nil, routeErr)
	}
	if answered, err := s.forward(c, s.locatorOf(route)); answered || err != nil {
		return c.replyTo(nil, err)
	}
	// Admission follows forwarding, so that only the replica which does the work counts the request.
	if err := s.admission.admit(c); err != nil {
		return c.replyTo(nil, err)
	}
	s.cancelOnRevocation(c)
	c.openReservations(s.Service.Memory()) // after cancelOnRevocation, which replaces c.ctx
	if route.access != accessPublic && route.method != anyMethod {
		var err error
		c.query, err = parseQuery(c.request.URL.RawQuery, route.query)
		if err != nil {
			return c.replyTo(nil, err)
		}
	}
	keys, ok := c.request.Header[headerIdempotencyKey]
	if ok && route.method == http.MethodPost && !route.noIdempotency {
		return s.serveIdempotent(c, keys)
	}
	return c.replyTo(route.handle(c))
}

// recoverPanic runs serve, and turns a panic into an internal error's reply.
func (c *call) recoverPanic(serve func() reply) (result reply) {
	defer func() {
		if cause := recover(); cause != nil {
			result = c.replyTo(nil, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	return serve()
}

// logCall updates the metrics and writes the access log. It logs no header and no query, which may hold keys.
func (s *server) logCall(c *call, took time.Duration) {
	s.metrics.count(c.route, c.response.status, took)
	attributes := append(make([]slog.Attr, 0, 10),
		slog.String("requestId", c.requestID),
		slog.String("method", fmt.Sprintf("%.20s", c.request.Method)),
		slog.String("path", fmt.Sprintf("%.500s", c.request.URL.EscapedPath())),
		slog.Int("status", c.response.status),
		slog.Int64("bytes", c.response.written),
		slog.Float64("durationMs", float64(took.Microseconds())/1000),
	)
	if c.caller.KeyID != "" {
		attributes = append(attributes, slog.String("keyId", c.caller.KeyID))
	}
	if runID := c.response.Header().Get(headerRunID); runID != "" {
		attributes = append(attributes, slog.String("runId", runID))
	}
	if c.errorCode != "" {
		attributes = append(attributes, slog.String("code", string(c.errorCode)))
	}
	level := slog.LevelInfo
	if c.fromConsole && c.request.Method == http.MethodGet && c.errorCode == "" {
		level = slog.LevelDebug // an open console polls about once a second
	}
	if c.internalErr != nil {
		level, attributes = slog.LevelError, append(attributes, slog.String("error", c.internalErr.Error()))
	}
	s.Logger.LogAttrs(c.request.Context(), level, "request", attributes...)
}
