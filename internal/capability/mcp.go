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

	// The pause before a restart doubles with each start that lasts less than steady.
	leastPause, mostPause, steady = 100 * time.Millisecond, 30 * time.Second, 10 * time.Second
	// A call sits out a pause as short as this, and fails during a longer one.
	bearablePause = time.Second
)

// An mcpServer is a capability from the operator's configuration. It starts
// when it is wanted, and again when it is wanted after it has died.
type mcpServer struct {
	registry *Registry
	name     string
	config   config.MCPServer
	secrets  func() secrets
	log      *slog.Logger
	// tools outlasts a death, so that spaces keep their modules.
	tools atomic.Pointer[Listing]

	mu     sync.Mutex
	latest *attempt
	// introduced ends when the first attempt has an outcome, or has had its time.
	introduced context.Context
	pause      time.Duration
	notBefore  time.Time
}

// An attempt is one start of a server, and its life.
type attempt struct {
	due time.Time
	// settled is closed once session is set, or the attempt is over.
	settled chan struct{}
	session *mcp.ClientSession
	life    context.Context
	end     context.CancelCauseFunc
	// over is set once the reason is in the server's tools.
	over atomic.Bool
}

func newMCPServer(registry *Registry, name string, server config.MCPServer) *mcpServer {
	m := &mcpServer{registry: registry, name: name, config: server, log: registry.options.Logger.With("capability", name)}
	m.secrets = sync.OnceValue(func() secrets { return secretsOf(server) })
	m.tools.Store(newListing(protocol.Capability{Name: name, Source: protocol.SourceMCP, Error: "its MCP server is still starting"}))
	return m
}

// start returns the attempt that is under way, or begins one.
func (m *mcpServer) start() (a *attempt, introduced <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest != nil && !m.latest.over.Load() {
		return m.latest, m.introduced.Done()
	}
	a = &attempt{due: m.notBefore, settled: make(chan struct{})}
	a.life, a.end = context.WithCancelCause(m.registry.life)
	introduce := func() {}
	if m.latest == nil {
		m.introduced, introduce = context.WithTimeout(a.life, m.registry.options.ListTimeout)
	}
	m.latest = a
	settle := sync.OnceFunc(func() {
		close(a.settled)
		introduce()
	})
	if !m.registry.spawn(func() { m.live(a, settle) }) {
		settle()
	}
	return a, m.introduced.Done()
}

func (m *mcpServer) live(a *attempt, settle func()) {
	select {
	case <-time.After(time.Until(a.due)):
	case <-a.life.Done():
	}
	began := time.Now()
	link, err := openLink(a.life, m.config)
	if err == nil {
		defer link.close()
		err = link.explain(m.converse(a, link, settle))
	}
	if m.registry.life.Err() == nil {
		m.log.Warn("an MCP server is down", "error", m.secrets().inText(err.Error()), "stderr", m.secrets().inText(link.stderr()))
	}
	down := m.tools.Load().Capability
	down.Error = fmt.Sprintf("its MCP server is down: %.1000s", m.secrets().inText(err.Error()))
	m.tools.Store(newListing(down))

	m.mu.Lock()
	defer m.mu.Unlock()
	if a.session != nil && time.Since(began) > steady {
		m.pause = 0
	}
	m.pause = min(max(2*m.pause, leastPause), mostPause)
	m.notBefore = time.Now().Add(m.pause)
	a.over.Store(true)
	a.end(err)
	settle()
}

// converse keeps the server's tools up to date, and returns why that ended.
func (m *mcpServer) converse(a *attempt, link *link, settle func()) error {
	stale := make(chan struct{}, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "agent-spaces", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{}, // no roots, which would replace the directories in a server's arguments
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
			select {
			case stale <- struct{}{}:
			default:
			}
		},
	})
	overdue := time.AfterFunc(startTimeout, func() { a.end(errors.New("it did not list its tools in time")) })
	defer overdue.Stop()
	session, err := client.Connect(a.life, link.transport, nil)
	if err != nil {
		return cmp.Or(context.Cause(a.life), err)
	}
	link.session = session
	died := make(chan error, 1)
	go func() { died <- cmp.Or(session.Wait(), errors.New("it closed the connection")) }()
	for {
		listing, err := m.list(a.life, session)
		if err != nil {
			return cmp.Or(context.Cause(a.life), err)
		}
		overdue.Stop()
		m.tools.Store(listing)
		m.registry.announce()
		if a.session == nil {
			a.session = session
			m.warnOfStrays(listing)
			settle()
		}
		select {
		case <-stale:
			overdue.Reset(startTimeout)
		case err := <-died:
			return err
		case <-a.life.Done():
			return context.Cause(a.life)
		}
	}
}

func (m *mcpServer) warnOfStrays(listing *Listing) {
	for _, name := range m.config.RequireApproval {
		if _, err := listing.tool(name); err != nil && name != everyTool {
			m.log.Warn("requireApproval names a tool that the MCP server lacks, so it guards nothing", "error", err)
		}
	}
}

func (m *mcpServer) listing(ctx context.Context) *Listing {
	_, introduced := m.start()
	select {
	case <-introduced:
	case <-ctx.Done():
	}
	return m.tools.Load()
}

func (m *mcpServer) ready(ctx context.Context) (*Listing, error) {
	_, err := m.await(ctx)
	return m.tools.Load(), err
}

// await returns an attempt that has a session.
func (m *mcpServer) await(ctx context.Context) (*attempt, error) {
	a, _ := m.start()
	if time.Until(a.due) < bearablePause {
		select {
		case <-a.settled:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if a.session != nil && a.life.Err() == nil {
			return a, nil
		}
	}
	return nil, protocol.Errorf(protocol.CodeUnavailable, "capability %s cannot be called now: %s", m.name, cmp.Or(m.tools.Load().Error, "its MCP server has stopped"))
}
