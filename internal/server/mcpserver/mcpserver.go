// Package mcpserver offers the table of tools to MCP hosts, over stdio and over
// streamable HTTP. It translates, and decides nothing about what may run.
package mcpserver

import (
	"context"
	"slices"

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
	// HasBrowser, if set, reports whether the space has Chromium, or would have, without making the space.
	HasBrowser func(context.Context) (bool, error)

	// byHandle adds the argument for a handle to every tool.
	byHandle bool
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
	placeFor(ctx context.Context, request mcp.Request) Place
	sessionOf(ctx context.Context, request *mcp.CallToolRequest) (*session, error)
}

func newServer(version string, clients clients, newSessionID func() string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "agent-spaces", Title: "Agent Spaces", Version: version}, &mcp.ServerOptions{
		// A client's list never changes, so no client need keep a stream open to hear of that.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		GetSessionID: newSessionID,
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
	server.AddReceivingMiddleware(greeting(clients), listing(clients))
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

// listing leaves out the browser's tools where the place has no browser, or
// cannot say so in time. A call of one is still tried, and tells what is missing.
func listing(clients clients) mcp.Middleware {
	needsBrowser := func(listed *mcp.Tool) bool {
		return slices.ContainsFunc(tool.Browser(), func(each tool.Tool) bool { return each.Name == listed.Name })
	}
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			list, ok := result.(*mcp.ListToolsResult)
			if !ok || err != nil {
				return result, err
			}
			place := clients.placeFor(ctx, request)
			if list.Tools = slices.Clone(list.Tools); !place.hasBrowser(ctx) {
				list.Tools = slices.DeleteFunc(list.Tools, needsBrowser)
			}
			if place.byHandle {
				for i, listed := range list.Tools {
					list.Tools[i] = withHandleArgument(listed)
				}
			}
			return list, nil
		}
	}
}

func (p Place) hasBrowser(ctx context.Context) bool {
	if p.HasBrowser == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	has, _ := p.HasBrowser(ctx) // the first call will say what fails
	return has
}
