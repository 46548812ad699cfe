package capability

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// startTimeout leaves npx time to fetch a package.
	startTimeout = 2 * time.Minute

	// The backoff before a restart doubles with each instance that lasts less than stableUptime.
	minBackoff, maxBackoff, stableUptime = 100 * time.Millisecond, 30 * time.Second, 10 * time.Second
	// A call waits for a restart that is due within maxCallDelay, and otherwise fails at once.
	maxCallDelay = time.Second
)

// An mcpServer is a capability from the operator's configuration. It starts
// on first use, and again on the first use after it has died.
type mcpServer struct {
	registry *Registry
	name     string
	config   config.MCPServer
	redact   func() redactor
	log      *slog.Logger
	// tools is kept when the server dies, so that spaces keep their modules.
	tools atomic.Pointer[Listing]

	mu     sync.Mutex
	latest *mcpInstance
	// firstList ends when the first instance has listed its tools or failed, or after Options.ListTimeout.
	firstList context.Context
	backoff   time.Duration
	notBefore time.Time
}

// An mcpInstance is one run of a server, from its start to its death.
type mcpInstance struct {
	startAt time.Time
	// ready is closed once session is set, or the instance has stopped.
	ready   chan struct{}
	session *mcp.ClientSession
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// stopped is set once the reason is in the server's tools.
	stopped atomic.Bool
}

func newMCPServer(registry *Registry, name string, server config.MCPServer) *mcpServer {
	m := &mcpServer{
		registry: registry, name: name, config: server, log: registry.options.Logger.With("capability", name),
	}
	m.redact = sync.OnceValue(func() redactor { return newRedactor(server) })
	m.tools.Store(newListing(protocol.Capability{
		Name: name, Source: protocol.SourceMCP, Error: "its MCP server is still starting",
	}))
	return m
}

// start returns the current instance, or starts one if that has stopped.
func (m *mcpServer) start() (instance *mcpInstance, firstList <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest != nil && !m.latest.stopped.Load() {
		return m.latest, m.firstList.Done()
	}
	instance = &mcpInstance{startAt: m.notBefore, ready: make(chan struct{})}
	instance.ctx, instance.cancel = context.WithCancelCause(m.registry.ctx)
	endFirstList := func() {}
	if m.latest == nil {
		m.firstList, endFirstList = context.WithTimeout(instance.ctx, m.registry.options.ListTimeout)
	}
	m.latest = instance
	markReady := sync.OnceFunc(func() {
		close(instance.ready)
		endFirstList()
	})
	if !m.registry.spawn(func() { m.run(instance, markReady) }) {
		markReady()
	}
	return instance, m.firstList.Done()
}

func (m *mcpServer) run(instance *mcpInstance, markReady func()) {
	select {
	case <-time.After(time.Until(instance.startAt)):
	case <-instance.ctx.Done():
	}
	began := time.Now()
	conn, err := openConn(instance.ctx, m.config)
	if err == nil {
		defer conn.close()
		err = conn.exitError(m.serve(instance, conn, markReady))
	}
	if m.registry.ctx.Err() == nil {
		m.log.Warn("an MCP server is down", "error", m.redact().inText(err.Error()),
			"stderr", m.redact().inText(conn.stderr()))
	}
	down := m.tools.Load().Capability
	down.Error = fmt.Sprintf("its MCP server is down: %.1000s", m.redact().inText(err.Error()))
	m.tools.Store(newListing(down))

	m.mu.Lock()
	defer m.mu.Unlock()
	if instance.session != nil && time.Since(began) > stableUptime {
		m.backoff = 0
	}
	m.backoff = min(max(2*m.backoff, minBackoff), maxBackoff)
	m.notBefore = time.Now().Add(m.backoff)
	instance.stopped.Store(true)
	instance.cancel(err)
	markReady()
}

// serve connects, keeps the server's tools up to date, and returns why that ended.
func (m *mcpServer) serve(instance *mcpInstance, conn *mcpConn, markReady func()) error {
	stale := make(chan struct{}, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "agent-spaces", Version: "1"}, &mcp.ClientOptions{
		// No roots, which would replace the directories in a server's arguments.
		Capabilities: &mcp.ClientCapabilities{},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
			select {
			case stale <- struct{}{}:
			default:
			}
		},
	})
	timeout := time.AfterFunc(startTimeout, func() { instance.cancel(errors.New("it did not list its tools in time")) })
	defer timeout.Stop()
	session, err := client.Connect(instance.ctx, conn.transport, nil)
	if err != nil {
		return cmp.Or(context.Cause(instance.ctx), err)
	}
	conn.session = session
	died := make(chan error, 1)
	go func() {
		err := session.Wait()
		died <- cmp.Or(err, errors.New("it closed the connection"))
	}()
	for {
		listing, err := m.list(instance.ctx, session)
		if err != nil {
			return cmp.Or(context.Cause(instance.ctx), err)
		}
		timeout.Stop()
		m.tools.Store(listing)
		m.registry.notifyChanged()
		if instance.session == nil {
			instance.session = session
			m.warnOfUnknownTools(listing)
			markReady()
		}
		select {
		case <-stale:
			timeout.Reset(startTimeout)
		case err := <-died:
			return err
		case <-instance.ctx.Done():
			return context.Cause(instance.ctx)
		}
	}
}

func (m *mcpServer) warnOfUnknownTools(listing *Listing) {
	for _, name := range m.config.RequireApproval {
		if _, err := listing.tool(name); err != nil && name != allTools {
			m.log.Warn("requireApproval names a tool that the MCP server lacks, so it guards nothing", "error", err)
		}
	}
}

func (m *mcpServer) listing(ctx context.Context) *Listing {
	_, firstList := m.start()
	select {
	case <-firstList:
	case <-ctx.Done():
	}
	return m.tools.Load()
}

func (m *mcpServer) ready(ctx context.Context) (*Listing, error) {
	_, err := m.awaitSession(ctx)
	return m.tools.Load(), err
}

// awaitSession returns an instance that has a session.
func (m *mcpServer) awaitSession(ctx context.Context) (*mcpInstance, error) {
	instance, _ := m.start()
	if time.Until(instance.startAt) < maxCallDelay {
		select {
		case <-instance.ready:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if instance.session != nil && instance.ctx.Err() == nil {
			return instance, nil
		}
	}
	return nil, protocol.Errorf(protocol.CodeUnavailable, "capability %s cannot be called now: %s",
		m.name, cmp.Or(m.tools.Load().Error, "its MCP server has stopped"))
}
