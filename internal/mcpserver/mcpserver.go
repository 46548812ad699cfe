// Package mcpserver offers the table of tools to MCP hosts, over stdio and over
// streamable HTTP. It translates, and decides nothing about what may run.
package mcpserver

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// A Place is where a client's calls are carried out.
type Place struct {
	// Open is called at the first call, and again after it has failed or its lease has ended.
	Open func(context.Context) (Lease, error)
	// Capabilities, if set, describes those of the space, as far as it can before the context ends, and without making the space.
	Capabilities func(context.Context) []protocol.Capability
}

// A Lease is the use of one space.
type Lease struct {
	Box tool.Box
	// Release, if set, is called when the use ends.
	Release func() error
	// Given says that the space is not the client's own, and so is never replaced.
	Given bool
	// Scratch says that the space cannot start again if its sandbox dies.
	Scratch bool
}

// clients tells the clients of one transport apart.
type clients interface {
	// greet is called at the request that opens a connection.
	greet(ctx context.Context, request mcp.Request) (Place, error)
	sessionOf(ctx context.Context, request *mcp.CallToolRequest) (*session, error)
}

func newServer(version string, clients clients) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "agent-spaces", Title: "Agent Spaces", Version: version}, &mcp.ServerOptions{
		// The list never changes, so no client need keep a stream open to hear of that.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		SetCacheable: func(_ context.Context, _ mcp.Request, result *mcp.Cacheable) { result.CacheScope = "private" },
	})
	for _, each := range tool.All() {
		server.AddTool(&mcp.Tool{
			Name: each.Name, Description: each.Description, InputSchema: each.Schema(),
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint: each.ReadOnly, DestructiveHint: &each.Destructive, IdempotentHint: each.Idempotent, OpenWorldHint: &each.OpenWorld,
			},
		}, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			session, err := clients.sessionOf(ctx, request)
			if err != nil {
				return resultOf(failure(err)), nil
			}
			return session.serve(ctx, request), nil
		})
	}
	server.AddReceivingMiddleware(greeting(clients))
	return server
}

// greeting gives each client the instructions for its own place.
func greeting(clients clients) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method != "initialize" && method != methodDiscover {
				return next(ctx, method, request)
			}
			place, err := clients.greet(ctx, request)
			if err != nil {
				return nil, err
			}
			result, err := next(ctx, method, request)
			if err != nil {
				return nil, err
			}
			switch result := result.(type) {
			case *mcp.InitializeResult:
				result.Instructions = place.instructions(ctx)
			case *mcp.DiscoverResult:
				result.Instructions = place.instructions(ctx)
			}
			return result, nil
		}
	}
}
