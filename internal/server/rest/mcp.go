package rest

import (
	"bytes"
	"io"
	"net/http"

	"github.com/agent-spaces/spaces/internal/server/mcpserver"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *server) mcpRoutes() []route {
	return []route{
		{
			method: anyMethod, pattern: "/mcp", handle: s.serveMCP, urgent: isUrgentMCP,
			locate: s.locateMCPClient, name: "mcp", undocumented: true,
		},
		{
			method: anyMethod, pattern: "/v1/spaces/{id}/mcp", handle: s.serveMCP,
			urgent: isUrgentMCP, name: "spaceMCP", undocumented: true,
		},
	}
}

func isUrgentMCP(c *call) bool {
	if c.request.Method == http.MethodDelete {
		return true
	}
	body, err := c.readBody()
	return err == nil && mcpserver.IsUrgent(body)
}

func (s *server) serveMCP(c *call) (any, error) {
	values := c.request.URL.Query()
	for name := range values {
		if name != "client" { // a policy that was ignored would seem to hold
			return nil, protocol.Invalid(name,
				"unknown query parameter; this route takes client. "+
					"To choose a policy or limits, create a space and use /v1/spaces/{id}/mcp")
		}
	}
	body, err := c.readBody()
	if err != nil {
		return nil, err
	}
	// The MCP library and the tools decode it several times more.
	if err := c.bodyMemory.Reserve(c.request.Context(), c.bodyMemory.Size()); err != nil {
		return nil, err
	}
	request := *c.request
	request.Body = io.NopCloser(bytes.NewReader(body))
	return nil, s.mcp.Serve(c.response, &request, mcpserver.Identity{
		Caller: c.caller, SpaceID: c.spaceID(), Client: values.Get("client"),
	})
}
