package capability

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/store/plainjson"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// allTools, in requireApproval, stands for all.
	allTools = "*"
	// maxListBytes stops a server whose pagination never ends.
	maxListBytes = 8 << 20
	// hangTimeout is how long a server may stay unresponsive after a call was cancelled.
	hangTimeout = 30 * time.Second
	// codeRejected is the SDK's own, for a message that its transport could not deliver.
	codeRejected = -32005
)

// list reads every page of the server's tools.
func (m *mcpServer) list(ctx context.Context, session *mcp.ClientSession) (*Listing, error) {
	capability := protocol.Capability{Name: m.name, Source: protocol.SourceMCP}
	if info := session.InitializeResult().ServerInfo; info != nil {
		capability.Description = m.redact().inText(cmp.Or(info.Title, info.Name))
	}
	size, seen := 0, map[string]bool{"": true}
	for listed, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("list its tools: %w", err)
		}
		tool := protocol.Tool{
			Name: listed.Name, Description: m.redact().inData(listed.Description),
			InputSchema: m.schemaOf(listed.InputSchema), OutputSchema: m.schemaOf(listed.OutputSchema),
			RequireApproval: slices.Contains(m.config.RequireApproval, listed.Name) ||
				slices.Contains(m.config.RequireApproval, allTools),
		}
		size += 256 + len(tool.Name) + len(tool.Description) + len(tool.InputSchema) + len(tool.OutputSchema)
		if size > maxListBytes {
			return nil, fmt.Errorf("its list of tools is over the limit of %d MiB", maxListBytes>>20)
		}
		if !seen[tool.Name] {
			capability.Tools, seen[tool.Name] = append(capability.Tools, tool), true
		}
	}
	return newListing(capability), nil
}

func (m *mcpServer) schemaOf(schema any) json.RawMessage {
	if schema == nil {
		return nil
	}
	text, _ := plainjson.Marshal(m.redact().inValue(schema)) // it was decoded from JSON
	return text
}

func (m *mcpServer) call(
	ctx context.Context, _ Caller, tool string, arguments json.RawMessage,
) (json.RawMessage, error) {
	instance, err := m.awaitSession(ctx)
	if err != nil {
		return nil, err
	}
	// In the background, since a write to a server that does not read ignores ctx.
	var result *mcp.CallToolResult
	returned := make(chan error, 1)
	go func() {
		var err error
		result, err = instance.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
		returned <- err
	}()
	select {
	case err = <-returned:
		returned <- err
	case <-instance.ctx.Done():
		err = context.Cause(instance.ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	rejection, answered := errors.AsType[*jsonrpc.Error](err)
	switch {
	case err == nil:
		return m.resultOf(result)
	case ctx.Err() != nil:
		go instance.checkAlive(returned, errors.Is(ctx.Err(), context.DeadlineExceeded))
		return nil, context.Cause(ctx)
	case answered && rejection.Code != codeRejected && !errors.Is(err, mcp.ErrConnectionClosed):
		return nil, toolError(m.redact().inText(rejection.Message))
	}
	// If the server has died, wait until that is recorded, so that the caller's next call restarts it.
	select {
	case <-instance.ctx.Done():
		err = context.Cause(instance.ctx)
	case <-time.After(maxCallDelay):
	}
	return nil, protocol.Errorf(protocol.CodeUnavailable,
		"the MCP server of %s failed during the call, which may have run: %.1000s",
		m.name, m.redact().inText(err.Error()))
}

// checkAlive ends a server that hangs. A space can cancel at will, and a busy
// server may be slow to answer a ping, so only a timeout is a reason to send one.
func (instance *mcpInstance) checkAlive(returned <-chan error, timedOut bool) {
	stuck := time.AfterFunc(hangTimeout, func() { instance.cancel(errors.New("it stopped answering")) })
	defer stuck.Stop()
	<-returned
	if timedOut {
		_ = instance.session.Ping(instance.ctx, nil) // even an error reply shows that it is alive
	}
}

// resultOf gives structured content, or else text, or else the blocks as they came, such as images.
func (m *mcpServer) resultOf(result *mcp.CallToolResult) (json.RawMessage, error) {
	var texts []string
	for _, block := range result.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		} else if embedded, ok := block.(*mcp.EmbeddedResource); ok && embedded.Resource != nil &&
			embedded.Resource.Text != "" {
			texts = append(texts, embedded.Resource.Text)
		}
	}
	var value any = strings.Join(texts, "\n")
	switch {
	case result.IsError:
		return nil, toolError(
			cmp.Or(m.redact().inText(strings.Join(texts, "\n")), "the tool failed, and gave no reason"))
	case result.StructuredContent != nil:
		value = withExactNumbers(result.StructuredContent, texts)
	case len(texts) == 0 && len(result.Content) > 0:
		blocks, err := json.Marshal(result.Content)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(blocks, &value); err != nil {
			return nil, err
		}
	}
	return plainjson.Marshal(m.redact().inValue(value))
}

// withExactNumbers returns structured content with the digits of its numbers, which the SDK has
// rounded to float64. The protocol asks a server to send the same JSON as text too.
func withExactNumbers(structured any, texts []string) any {
	for _, text := range texts {
		var rounded, exact any
		if json.Unmarshal([]byte(text), &rounded) != nil || !reflect.DeepEqual(rounded, structured) {
			continue
		}
		if plainjson.Unmarshal([]byte(text), &exact) == nil {
			return exact
		}
	}
	return structured
}
