package mcpserver

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// Output is sent as progress at most this often, and only the end of a burst.
	progressInterval = 100 * time.Millisecond
	maxProgressBytes = 2 << 10
	// heartbeat is how often a silent call reports, since many hosts time out a call that does not.
	heartbeatInterval = 10 * time.Second
)

// A call is one use of a tool. It runs in a goroutine of its own, apart from its request: from protocol
// 2026-07-28 an approval ends one request, and its answer comes in the next. The command waits in between, so
// nothing runs twice.
type call struct {
	cancel    context.CancelFunc
	questions chan question
	// asked is the question that a parked call waits on.
	asked question
	// done is closed once result is set.
	done   chan struct{}
	result tool.Result

	mu     sync.Mutex
	unsent string
}

func (s *session) serve(ctx context.Context, request *mcp.CallToolRequest) *mcp.CallToolResult {
	begin := s.start
	if request.Params.RequestState != "" {
		begin = s.resume
	}
	c, err := begin(request.Params)
	if err != nil {
		return resultOf(failure(err))
	}
	return s.await(ctx, request, c)
}

func (s *session) start(params *mcp.CallToolParamsRaw) (*call, error) {
	parsed, err := tool.Parse(tool.All(), params.Name, params.Arguments)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	c := &call{cancel: cancel, questions: make(chan question), done: make(chan struct{})}
	approve := func(ctx context.Context, pending protocol.PendingApproval) protocol.Approval {
		return c.approve(ctx, pending, s.stopping)
	}
	err = s.begin(func() {
		defer cancel()
		defer close(c.done)
		c.result = s.run(ctx, parsed, space.Observer{Output: c.collect, Approve: approve})
	})
	if err != nil {
		cancel()
	}
	return c, err
}

// await reports a call's progress and questions to one request, until the call ends or is parked.
func (s *session) await(ctx context.Context, request *mcp.CallToolRequest, c *call) *mcp.CallToolResult {
	var ticks <-chan time.Time
	progress := mcp.ProgressNotificationParams{ProgressToken: request.Params.GetProgressToken()}
	if progress.ProgressToken != nil {
		ticks = time.Tick(progressInterval)
	}
	reported := time.Now()
	for {
		select {
		case <-ctx.Done():
			c.cancel()
			return resultOf(failure(ctx.Err()))
		case <-c.done:
			result := resultOf(c.result)
			if file := c.result.File; file != nil {
				result = s.attach(result, *file, request)
			}
			if notice := s.takeNotice(); notice != "" {
				result.Content = append(result.Content, &mcp.TextContent{Text: notice})
			}
			if s.handle != "" {
				result.Content = append(result.Content, &mcp.TextContent{Text: fmt.Sprintf(handleNotice, s.handle)})
			}
			return result
		case asked := <-c.questions:
			if waiting := s.elicit(ctx, request, c, asked); waiting != nil {
				return waiting
			}
		case now := <-ticks:
			progress.Message = c.takeOutput()
			if progress.Message != "" || now.Sub(reported) >= heartbeatInterval {
				progress.Progress, reported = progress.Progress+1, now
				_ = request.Session.NotifyProgress(ctx, &progress) // the result does not depend on it
			}
		}
	}
}

// collect never waits for the client, so a slow one cannot slow the command.
func (c *call) collect(piece protocol.Output) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsent += piece.Data
	c.unsent = c.unsent[max(0, len(c.unsent)-maxProgressBytes):]
}

func (c *call) takeOutput() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := strings.ToValidUTF8(c.unsent, "")
	c.unsent = ""
	return termtext.Block(termtext.Render(text)) // a host may show it on a terminal
}

func failure(err error) tool.Result { return tool.Result{Text: "Error: " + err.Error(), Failed: true} }

func resultOf(result tool.Result) *mcp.CallToolResult {
	content := []mcp.Content{&mcp.TextContent{Text: result.Text}}
	for _, image := range result.Images {
		content = append(content, &mcp.ImageContent{MIMEType: image.MIMEType, Data: image.Data})
	}
	return &mcp.CallToolResult{Content: content, IsError: result.Failed}
}
