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
	heartbeat = 10 * time.Second
)

// A call is a use of a tool. It runs apart from its request, because a client
// without sessions answers a question with another request.
type call struct {
	cancel    context.CancelFunc
	questions chan question
	// asked is the question that a parked call has put.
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
	return s.attend(ctx, request, c)
}

func (s *session) start(params *mcp.CallToolParamsRaw) (*call, error) {
	asked, err := tool.Parse(tool.All(), params.Name, params.Arguments)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(s.life)
	c := &call{cancel: cancel, questions: make(chan question), done: make(chan struct{})}
	approve := func(ctx context.Context, pending protocol.PendingApproval) protocol.Approval {
		return c.approve(ctx, pending, s.stopping)
	}
	if err = s.begin(func() {
		defer cancel()
		defer close(c.done)
		c.result = s.run(ctx, asked, space.Observer{Output: c.collect, Approve: approve})
	}); err != nil {
		cancel()
	}
	return c, err
}

// attend follows a call for one request, until it ends or is parked.
func (s *session) attend(ctx context.Context, request *mcp.CallToolRequest, c *call) *mcp.CallToolResult {
	var ticks <-chan time.Time
	progress := mcp.ProgressNotificationParams{ProgressToken: request.Params.GetProgressToken()}
	if progress.ProgressToken != nil {
		ticks = time.Tick(progressInterval)
	}
	for reported := time.Now(); ; {
		select {
		case <-ctx.Done():
			c.cancel()
			return resultOf(failure(ctx.Err()))
		case <-c.done:
			result := resultOf(c.result)
			if notice := s.takeNotice(); notice != "" {
				result.Content = append(result.Content, &mcp.TextContent{Text: notice})
			}
			if s.handle != "" {
				result.Content = append(result.Content, &mcp.TextContent{Text: fmt.Sprintf(handleNotice, s.handle)})
			}
			return result
		case asked := <-c.questions:
			if waiting := s.put(ctx, request, c, asked); waiting != nil {
				return waiting
			}
		case now := <-ticks:
			if progress.Message = c.takeOutput(); progress.Message != "" || now.Sub(reported) >= heartbeat {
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
	return termtext.Block(text) // a host may show it on a terminal
}

func failure(err error) tool.Result { return tool.Result{Text: "Error: " + err.Error(), Failed: true} }

func resultOf(result tool.Result) *mcp.CallToolResult {
	content := []mcp.Content{&mcp.TextContent{Text: result.Text}}
	for _, image := range result.Images {
		content = append(content, &mcp.ImageContent{MIMEType: image.MIMEType, Data: image.Data})
	}
	return &mcp.CallToolResult{Content: content, IsError: result.Failed}
}
