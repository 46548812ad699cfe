// Package rest serves the space service over HTTP. It translates, and decides
// nothing about spaces.
//
// One table of routes, put together in routes.go, drives both the router and the OpenAPI document.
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
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/server/mcpserver"
	"github.com/agent-spaces/spaces/internal/server/preview"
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
	// OwnerID is this process's claim in Dir. By it a later server knows that
	// a request in flight will never be answered.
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
	// TLS says that the listener speaks it.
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
	turns     keylock.Table[[2]string] // by API key and idempotency key
	previews  *preview.Handler
	mcp       *mcpserver.Handler
}

// New returns the handler of every route. It sets deadlines of its own, so its
// http.Server should have ReadHeaderTimeout, IdleTimeout and ConnContext only. Runs outlive
// their requests: closing the service is what ends them.
func New(options Options) (http.Handler, error) {
	if options.Service == nil || options.Tasks == nil || options.Store == nil || options.OwnerID == "" || options.Dir == "" {
		return nil, errors.New("the API needs the services of spaces and tasks, a store, an owner and a data directory")
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.StallTimeout = cmp.Or(options.StallTimeout, 30*time.Second)
	s := &server{Options: options, metrics: newMetrics(options.Service), admission: newAdmission(options)}
	s.previews = &preview.Handler{Service: s.Service, Domain: s.PreviewDomain, TLS: s.TLS, StallTimeout: s.StallTimeout, PassOn: s.passPreviewOn, Seal: s.seal, Logger: s.Logger}
	s.mcp = mcpserver.NewHandler(mcpserver.Options{Service: s.Service, Version: s.Version, Logger: s.Logger, Idle: s.MCPIdle, Home: s.OwnerID, Stopping: s.Stopping})
	s.routes = s.routeTable()
	s.document = sync.OnceValues(func() ([]byte, error) { return describe(s.routes, options.Version) })
	return s, s.Service.Keys().Alias(context.Background(), AdminKeyID, s.AdminKey)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.previews.Claims(r) {
		s.servePreview(w, r)
		return
	}
	began := time.Now()
	c := newCall(w, r, s.StallTimeout)
	s.metrics.inFlight.Inc()
	defer s.metrics.inFlight.Dec()
	defer c.leave()
	defer c.releaseHolds()
	c.sendUnlessRevoked(c.recovering(func() reply { return s.answer(c) }))
	s.record(c, time.Since(began))
	if c.aborted {
		panic(http.ErrAbortHandler)
	}
}

// answer takes a call through each step. No body is read until its sender is known.
func (s *server) answer(c *call) reply {
	route, noRoute := s.find(c.response, c.request)
	c.route = route
	if err := cmp.Or(s.authorize(c), noRoute); err != nil {
		return c.replyTo(nil, err)
	}
	if answered, err := s.passOn(c, s.locatorOf(route)); answered || err != nil {
		return c.replyTo(nil, err)
	}
	// Only now, so that the replica which does the work is the one to count it.
	if err := s.admission.admit(c); err != nil {
		return c.replyTo(nil, err)
	}
	s.cancelOnRevocation(c)
	c.openHolds(s.Service.Memory()) // second, since the first replaces the context
	if route.access != anyone && route.method != anyMethod {
		var err error
		if c.query, err = parseQuery(c.request.URL.RawQuery, route.query); err != nil {
			return c.replyTo(nil, err)
		}
	}
	if keys, ok := c.request.Header[headerIdempotencyKey]; ok && route.method == http.MethodPost && !route.neverReplayed {
		return s.atMostOnce(c, keys)
	}
	return c.replyTo(route.handle(c))
}

// recovering turns a panic into the reply for a fault of ours.
func (c *call) recovering(answer func() reply) (result reply) {
	defer func() {
		if cause := recover(); cause != nil {
			result = c.replyTo(nil, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	return answer()
}

// record counts and logs a call. It logs no header and no query, where keys may stand.
func (s *server) record(c *call, took time.Duration) {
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
	if c.outcome != "" {
		attributes = append(attributes, slog.String("code", string(c.outcome)))
	}
	level := slog.LevelInfo
	if c.fromConsole && c.request.Method == http.MethodGet && c.outcome == "" {
		level = slog.LevelDebug // an open console asks every second or so
	}
	if c.fault != nil {
		level, attributes = slog.LevelError, append(attributes, slog.String("error", c.fault.Error()))
	}
	s.Logger.LogAttrs(c.request.Context(), level, "request", attributes...)
}
