// Package chat is the agent that talks with a user and works in one lasting space.
//
// A local chat's space has no row in any database: the backend keeps its files,
// and the conversation holds its record. A service with a store takes charge of
// every space in it, so this is how chats and a server can share a data
// directory, with its images and snapshots.
package chat

import (
	"cmp"
	"context"
	_ "embed" // for the system prompt
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/chat/terminal"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed system.md
var systemPrompt string

const (
	// maxSteps bounds the replies in one turn, and maxUnusable those in a row that do nothing.
	maxSteps, maxUnusable = 30, 3
	// maxRepeats bounds how often in a row one call may fail.
	maxRepeats = 3
	// maxShrinks bounds how often a request that a provider finds too long is made shorter.
	maxShrinks = 4
	// minRoomyContext is the least context, in tokens, that holds all the tools and a part of a page.
	minRoomyContext = 8 << 10
)

// ErrCancelled ends a turn that Interrupt or its context cut short.
var ErrCancelled = errors.New("cancelled")

// A Chat carries out requests, one at a time.
type Chat struct {
	Model        llm.Model
	Tools        tool.Runner
	Conversation *Conversation
	Screen       *terminal.Screen
	Asker        *Asker
	// Capabilities are those of the space that the model is told of.
	Capabilities []protocol.Capability
	// Keep is called after each save of the conversation, to make the space's files last too. In that order, a
	// chat with no request leaves nothing, and no crash leaves files that nothing refers to.
	Keep func(context.Context) error
	// Notice is what the model is told before the next request.
	Notice string

	cancel atomic.Pointer[context.CancelFunc]
	window window
	// toolset holds the model's tools, which are final once the space has been checked for a browser.
	toolset     []tool.Tool
	toolsChosen bool
	// budget, unless zero, is the size of history that passed after the provider had refused more.
	budget int
	// published holds the ports whose URL has been given.
	published map[int]bool
}

// An Outcome is the result of one request. Its JSON form is what --json prints.
type Outcome struct {
	Conversation string       `json:"conversation"`
	Request      string       `json:"request"`
	Reply        string       `json:"reply"`
	Calls        []CallRecord `json:"calls"`
	Usage        llm.Usage    `json:"usage"`
	Error        string       `json:"error,omitempty"`
}

// Interrupt cancels the turn in progress, and reports whether there was one. It may run at any time.
func (c *Chat) Interrupt() bool {
	cancel := c.cancel.Load()
	if cancel != nil {
		(*cancel)()
	}
	return cancel != nil
}

// Turn carries out a request. However it ends, the history is valid for the next.
func (c *Chat) Turn(ctx context.Context, request string) (Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.cancel.Store(&cancel)
	defer c.cancel.Store(nil)
	defer c.Asker.beginTurn(ctx, cancel)()

	history := &c.Conversation.Messages
	before := len(*history)
	*history = append(*history, llm.Message{Role: llm.User, Text: withNotice(c.Notice, request)})
	outcome := Outcome{Conversation: c.Conversation.ID, Request: request, Calls: []CallRecord{}}
	err := c.steps(ctx, &outcome)
	if err != nil && ctx.Err() != nil {
		err = ErrCancelled
	}
	if len(*history) == before+1 && !errors.Is(err, ErrCancelled) {
		// The request itself may be what the provider cannot take, and would then spoil all later ones.
		*history, c.window = (*history)[:before], window{}
	} else {
		*history, c.Notice = repairHistory(*history), ""
		if saveErr := c.save(ctx); saveErr != nil {
			err = saveErr
		}
	}
	if err != nil {
		outcome.Error = err.Error()
	}
	return outcome, err
}

// Close cancels open questions, and stores the answers given since the last step.
func (c *Chat) Close() error {
	c.Asker.suppress()
	if !c.Conversation.Stored() || slices.Equal(c.Conversation.Hosts, c.Asker.allowed()) {
		return nil
	}
	return c.save(context.Background())
}

func (c *Chat) save(ctx context.Context) error {
	c.Conversation.Hosts = c.Asker.allowed()
	if err := c.Conversation.Save(); err != nil {
		return err
	}
	return c.Keep(context.WithoutCancel(ctx))
}

// chooseTools gives a small context only the basic tools. A larger one gets the browser's too, if the space has a
// browser. If that check fails, the next turn repeats it.
func (c *Chat) chooseTools(ctx context.Context) {
	if c.toolsChosen {
		return
	}
	c.toolset = tool.Basic()
	if c.Model.ContextTokens() < minRoomyContext {
		return
	}
	c.toolset = tool.Standard()
	has, err := c.Tools.HasBrowser(ctx)
	c.toolsChosen = cmp.Or(err, ctx.Err()) == nil
	if has {
		c.toolset = append(c.toolset, tool.Browser()...)
	}
}

func (c *Chat) steps(ctx context.Context, outcome *Outcome) error {
	c.chooseTools(ctx)
	unusable := 0
	for range maxSteps {
		reply, err := c.generate(ctx)
		outcome.Usage.Add(reply.Usage)
		switch {
		case err != nil:
			return err
		case reply.Stop == llm.Refused:
			return errors.New("the model refused; reword the request")
		case len(reply.Calls) == 0 && strings.TrimSpace(reply.Text) == "":
			unusable++
			if unusable == maxUnusable {
				return fmt.Errorf(
					"the model gave no usable reply %d times in a row; try again, or choose another with LLM_MODEL",
					maxUnusable)
			}
			continue
		}
		reply.Role = llm.Assistant
		c.Conversation.Messages = append(c.Conversation.Messages, reply.Message)
		if len(reply.Calls) == 0 {
			outcome.Reply = reply.Text
			if reply.Stop == llm.CutOff {
				c.Screen.Note("the reply was cut off at the model's limit")
			}
			c.reportDenials()
			c.publishNew(ctx, nil) // for a server that was slow to start
			return nil
		}
		ran, err := c.answerCalls(ctx, reply, outcome)
		unusable++
		if ran {
			unusable = 0
		}
		if err = cmp.Or(err, ctx.Err(), c.Screen.Err()); err != nil {
			return err
		}
		if unusable == maxUnusable {
			return fmt.Errorf(
				"the model made no usable tool call %d times in a row; "+
					"reword the request, or choose another model with LLM_MODEL", maxUnusable)
		}
		if isLooping(outcome.Calls) {
			return fmt.Errorf("the model made the same failing call %d times in a row; "+
				"tell it what to do instead, or choose another model with LLM_MODEL", maxRepeats)
		}
	}
	return fmt.Errorf("stopped after %d steps; say \"continue\" to go on", maxSteps)
}

// generate shows one reply as it comes.
func (c *Chat) generate(ctx context.Context) (llm.Reply, error) {
	defer c.Screen.EndLine()
	info := c.Tools.Space.Info()
	toolkit, err := agent.Toolkit{
		Capabilities: c.Capabilities, Secrets: tool.SecretsOf(info), Attended: c.Asker.ask != nil,
	}.Prompt(c.Model.ContextTokens() / 2)
	if err != nil {
		return llm.Reply{}, err
	}
	request := llm.Request{
		System: strings.Replace(systemPrompt, "{workdir}", info.Workdir, 1), Stream: c.show,
	}
	if toolkit != "" {
		request.System += "\n" + toolkit
	}
	fixed := tokens(request.System)
	for _, each := range c.toolset {
		request.Tools = append(request.Tools, llm.Tool{
			Name: each.Name, Description: each.Description, Input: each.Schema(),
		})
		fixed += tokens(each.Description) + tokens(string(each.Schema()))
	}
	// A large context leaves the reply's limit to the provider's table.
	const smallContext = 64 << 10
	total := c.Model.ContextTokens()
	if total <= smallContext {
		request.MaxTokens = total / 4
	}
	room := total - total/4 - fixed
	budget := min(room, cmp.Or(c.budget, room))
	for shrinks := 0; ; shrinks++ {
		var fits bool
		request.Messages, fits = c.window.fit(c.Conversation.Messages, budget)
		if !fits {
			return llm.Reply{}, fmt.Errorf(
				"the request is too long for the context of %s; shorten it, or give the text as a file with --copy",
				c.Model.Name())
		}
		reply, err := c.Model.Generate(ctx, request)
		if err == nil && shrinks > 0 {
			c.budget = budget
		}
		if !errors.Is(err, llm.ErrContextFull) || shrinks == maxShrinks {
			return reply, err
		}
		budget = sizeOf(request.Messages) * 2 / 3
	}
}

func (c *Chat) show(delta llm.Delta) {
	switch {
	case delta.Retry != "":
		c.Screen.Note("asking the model again: %s", delta.Retry)
	case delta.Reasoning != "":
		c.Screen.Stream(terminal.Faint, delta.Reasoning)
	default:
		c.Screen.Stream(terminal.Plain, delta.Text)
	}
}
