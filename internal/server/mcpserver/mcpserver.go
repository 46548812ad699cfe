// Package mcpserver offers the table of tools to MCP hosts, over stdio (ServeStream) and over streamable HTTP
// (Handler). It translates, and decides nothing about what may run.
//
// Each client has a session, which gets a space from its SpaceProvider at the first tool call. A call runs in
// its own goroutine (call.go), and an approval reaches the user as an elicitation (approval.go).
package mcpserver

import (
	"context"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// A SpaceProvider supplies and describes the space in which a client's calls run.
type SpaceProvider struct {
	// Open is called at the first call, and again after it has failed or its lease has ended.
	Open func(context.Context) (Lease, error)
	// Capabilities, if set, describes those of the space,
	// as far as it can before the context ends, and without making the space.
	Capabilities func(context.Context) []protocol.Capability
	// Secrets, if set, does the same for its secrets.
	Secrets func(context.Context) []tool.Secret
	// HasBrowser, if set, reports whether the space has Chromium, or would have, without making the space.
	HasBrowser func(context.Context) (bool, error)

	// byHandle adds the argument for a handle to every tool.
	byHandle bool
}

// A Lease is the use of one space.
type Lease struct {
	Runner tool.Runner
	// Release, if set, is called when the use ends.
	Release func() error
	// Existing says that the user named a space that was already there. It is never replaced by a new one.
	Existing bool
}

// A sessionResolver maps the requests of one transport to their clients.
type sessionResolver interface {
	// connect is called at the request that opens a connection.
	connect(ctx context.Context, request mcp.Request) (SpaceProvider, error)
	providerFor(ctx context.Context, request mcp.Request) SpaceProvider
	sessionOf(ctx context.Context, request *mcp.CallToolRequest) (*session, error)
}

func newServer(version string, resolver sessionResolver, newSessionID func() string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{
		Name: "agent-spaces", Title: "Agent Spaces", Version: version,
	}, &mcp.ServerOptions{
		// A client's list never changes, so no client need keep a stream open to hear of that.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Resources: &mcp.ResourceCapabilities{}},
		GetSessionID: newSessionID,
		SetCacheable: func(_ context.Context, _ mcp.Request, result *mcp.Cacheable) { result.CacheScope = "private" },
	})
	for _, each := range tool.All() {
		server.AddTool(&mcp.Tool{
			Name: each.Name, Description: each.Description, InputSchema: each.Schema(),
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint: each.ReadOnly, DestructiveHint: &each.Destructive,
				IdempotentHint: each.Idempotent, OpenWorldHint: &each.OpenWorld,
			},
		}, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			session, err := resolver.sessionOf(ctx, request)
			if err != nil {
				return resultOf(failure(err)), nil
			}
			return session.serve(ctx, request), nil
		})
	}
	server.AddResourceTemplate(fileTemplate, readResource(resolver))
	server.AddReceivingMiddleware(addInstructions(resolver), filterTools(resolver))
	return server
}

// addInstructions gives each client the instructions for its own space.
func addInstructions(resolver sessionResolver) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method != "initialize" && method != methodDiscover {
				return next(ctx, method, request)
			}
			provider, err := resolver.connect(ctx, request)
			if err != nil {
				return nil, err
			}
			result, err := next(ctx, method, request)
			if err != nil {
				return nil, err
			}
			switch result := result.(type) {
			case *mcp.InitializeResult:
				result.Instructions = provider.instructions(ctx)
			case *mcp.DiscoverResult:
				result.Instructions = provider.instructions(ctx)
			}
			return result, nil
		}
	}
}

// filterTools leaves out the browser's tools where the space has no browser, or the provider cannot say so in
// time, and likewise the tool for capabilities. A call of one is still tried, and reports what is missing.
func filterTools(resolver sessionResolver) mcp.Middleware {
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
			provider := resolver.providerFor(ctx, request)
			list.Tools = slices.Clone(list.Tools)
			ctx, cancel := context.WithTimeout(ctx, describeTimeout)
			defer cancel()
			capabilities := lookUp(ctx, provider.Capabilities)
			if !provider.hasBrowser(ctx) {
				list.Tools = slices.DeleteFunc(list.Tools, needsBrowser)
			}
			if len(capabilities()) == 0 {
				list.Tools = slices.DeleteFunc(list.Tools,
					func(listed *mcp.Tool) bool { return listed.Name == tool.DescribeCapabilities })
			}
			if provider.byHandle {
				for i, listed := range list.Tools {
					list.Tools[i] = withHandleArgument(listed)
				}
			}
			return list, nil
		}
	}
}

func (p SpaceProvider) hasBrowser(ctx context.Context) bool {
	if p.HasBrowser == nil {
		return false
	}
	has, _ := p.HasBrowser(ctx) // the first call will say what fails
	return has
}
