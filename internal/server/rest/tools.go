package rest

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *server) toolRoutes() []route {
	return []route{{
		method: http.MethodGet, pattern: "/v1/tools", handle: s.listTools,
		name: "listTools", summary: "List the tools that a model can use in a space",
		responseTypes: []any{[]protocol.Tool{}},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/tools", handle: s.useTool,
		name: "useTool", summary: "Carry out a model's call of a tool",
		description: "A call that is malformed, denied or fails is a result for the model, not an error. " +
			"What needs approval is denied.",
		requestType: protocol.ToolUse{}, responseTypes: []any{protocol.ToolResult{}},
	}}
}

func (s *server) listTools(*call) (any, error) {
	var tools []protocol.Tool
	for _, t := range tool.Standard() {
		tools = append(tools, protocol.Tool{Name: t.Name, Description: t.Description, InputSchema: t.Schema()})
	}
	return tools, nil
}

func (s *server) useTool(c *call) (any, error) {
	var use protocol.ToolUse
	if err := c.decode(&use); err != nil {
		return nil, err
	}
	target, err := s.Service.Get(c.ctx, c.caller, c.spaceID())
	if err != nil {
		return nil, err
	}
	if target.DestroyedAt != nil {
		return nil, protocol.Errorf(protocol.CodeSpaceNotFound,
			"space %s has been destroyed; create another", target.ID)
	}
	arguments, _ := json.Marshal(use.Arguments) // it came from JSON
	if text, ok := use.Arguments.(string); ok {
		arguments = []byte(text)
	}
	parsed, err := tool.Parse(append(tool.Standard(), tool.Browser()...), use.Name, arguments)
	if err != nil {
		return protocol.ToolResult{Text: err.Error(), Failed: true}, nil
	}
	found, err := local.New(s.Service, c.caller).Find(c.ctx, target.ID)
	if err != nil {
		return nil, err
	}
	runner := tool.Runner{
		Space:      found,
		MaxTimeout: time.Duration(target.MaxTimeout) * time.Millisecond,
	}
	outcome := runner.Run(c.ctx, parsed, space.Observer{})
	result := protocol.ToolResult{Text: outcome.Text, Failed: outcome.Failed}
	for _, image := range outcome.Images {
		result.Images = append(result.Images, protocol.ToolImage{
			MIMEType: image.MIMEType, Data: base64.StdEncoding.EncodeToString(image.Data),
		})
	}
	return result, nil
}
