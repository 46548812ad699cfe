package client

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

// ModelTools are the tools that a model can use in a space.
type ModelTools []protocol.Tool

// ListTools returns the tools that CallTool carries out.
func (c *Client) ListTools(ctx context.Context) (ModelTools, error) {
	return call[ModelTools](ctx, c, request{method: http.MethodGet, path: "/tools"})
}

// CallTool carries out a model's call. A call that is malformed, denied or
// fails is a result for the model, and no error.
func (c *Client) CallTool(
	ctx context.Context, spaceID, name string, arguments json.RawMessage,
) (protocol.ToolResult, error) {
	use := protocol.ToolUse{Name: name, Arguments: string(arguments)}
	return call[protocol.ToolResult](ctx, c, request{
		method: http.MethodPost, path: spacePath(spaceID) + "/tools", payload: use,
	})
}

// Anthropic returns the value of "tools" for the Messages API.
func (tools ModelTools) Anthropic() (all []map[string]any) {
	for _, tool := range tools {
		all = append(all, map[string]any{
			"name": tool.Name, "description": tool.Description, "input_schema": tool.InputSchema,
		})
	}
	return all
}

// OpenAI returns the value of "tools" for chat completions.
func (tools ModelTools) OpenAI() (all []map[string]any) {
	for _, tool := range tools {
		function := map[string]any{"name": tool.Name, "description": tool.Description, "parameters": tool.InputSchema}
		all = append(all, map[string]any{"type": "function", "function": function})
	}
	return all
}
