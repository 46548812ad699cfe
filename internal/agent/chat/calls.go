package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/agent/chat/terminal"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
)

const (
	// A result's box shows this much. The box of a call shows all that runs.
	shownLines, shownBytes = 40, 6 << 10
	maxResultBytes         = 32 << 10
	maxPublished           = 16
	// firstEphemeral is where the ports that the kernel picks begin. Jupyter and the space's proxy listen there.
	firstEphemeral = 32768
)

// A CallRecord is a tool call with its result.
type CallRecord struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
	Result    string          `json:"result"`
	Failed    bool            `json:"failed"`
}

// isLooping reports whether the last calls are one call, failing again and again.
// Their results are not compared, since a traceback holds its cell's number.
func isLooping(calls []CallRecord) bool {
	if len(calls) < maxRepeats {
		return false
	}
	decodeArguments := func(call CallRecord) (arguments any) {
		_ = json.Unmarshal(call.Arguments, &arguments) // they are always an object
		return arguments
	}
	last := calls[len(calls)-1]
	return !slices.ContainsFunc(calls[len(calls)-maxRepeats:], func(call CallRecord) bool {
		return !call.Failed || call.Name != last.Name ||
			!reflect.DeepEqual(decodeArguments(call), decodeArguments(last))
	})
}

// answerCalls carries out a reply's calls until ctx ends, and reports whether any was valid.
func (c *Chat) answerCalls(ctx context.Context, reply llm.Reply, outcome *Outcome) (ran bool, err error) {
	// Saved before it runs, so that no kill can hide a call.
	if err := c.save(ctx); err != nil {
		return false, err
	}
	c.Conversation.Messages = append(c.Conversation.Messages, llm.Message{Role: llm.User})
	answer := &c.Conversation.Messages[len(c.Conversation.Messages)-1]
	for _, asked := range reply.Calls {
		result := llm.ToolResult{CallID: asked.ID, Failed: true}
		call, err := c.parseCall(asked, reply.Stop)
		switch {
		case ctx.Err() != nil:
			result.Text = "Not run: the user cancelled the turn."
		case err != nil:
			result.Text = "Not run: " + err.Error()
			c.Screen.Box(terminal.Failed, asked.Name, result.Text)
		default:
			result = c.run(ctx, asked.ID, call)
			ran = true
		}
		answer.Results = append(answer.Results, result)
		outcome.Calls = append(outcome.Calls, CallRecord{asked.Name, asked.Arguments, result.Text, result.Failed})
		if err := c.save(ctx); err != nil {
			return ran, err
		}
	}
	return ran, nil
}

func (c *Chat) parseCall(asked llm.ToolCall, stop llm.Stop) (tool.Call, error) {
	switch {
	case asked.Broken != "":
		return tool.Call{}, errors.New(asked.Broken)
	case stop == llm.CutOff: // a server may close the JSON of what it cut
		return tool.Call{}, errors.New("the reply was cut off, so this call may not be whole; send a shorter one")
	}
	return tool.Parse(c.toolset, asked.Name, asked.Arguments)
}

// run shows a call, carries it out and shows its result.
func (c *Chat) run(ctx context.Context, id string, call tool.Call) llm.ToolResult {
	title := strings.TrimSpace(call.Tool.Name + " " + call.Path + call.Ref)
	if call.Key != "" {
		title += " (then " + call.Key + ")"
	}
	if where := strings.TrimSpace(call.Language + " " + call.Context); where != "" {
		title += " (" + where + ")"
	}
	if call.Background {
		title += " (in the background)"
	}
	if call.Stop {
		title += " (to stop it)"
	}
	body := call.Code + call.Command + call.Content + call.URL + call.Find + call.Answer + call.Text + call.ID +
		strings.TrimSpace(call.Pattern+" "+call.Glob)
	if call.OldText != "" {
		body = call.OldText + "\n[becomes]\n" + call.NewText
	}
	c.Screen.Box(terminal.Code, title, body)

	box := c.Tools
	box.MaxText = min(c.Model.ContextTokens()*3/4, maxResultBytes)
	box.RawImages = true // they are saved for the user
	result := box.Run(ctx, call, space.Observer{Approve: c.Asker.approve})
	granted := c.Asker.awaitAnswers(ctx)

	style, title := terminal.Done, "result"
	if result.Failed {
		style, title = terminal.Failed, "failed"
	}
	c.Screen.Box(style, title, excerpt(result.Text))
	c.reportDenials()
	if !c.Asker.asksHosts && len(result.BlockedHosts) > 0 {
		c.Screen.Note("the space's policy kept it from %s; a new chat can allow a host with --allow-net HOST",
			strings.Join(result.BlockedHosts, ", "))
	}

	saved := c.savePlots(result.Images)
	answer := llm.ToolResult{CallID: id, Failed: result.Failed}
	if c.Model.SeesImages() {
		result = box.FitImages(ctx, result)
		for _, image := range result.Images {
			answer.Images = append(answer.Images, llm.Image(image))
		}
	}
	lines := slices.Concat([]string{result.Text}, saved)
	if len(granted) > 0 && result.Failed {
		lines = append(lines,
			"[the user has now allowed "+strings.Join(granted, ", ")+"; if the program gave up waiting, run it again]")
	}
	if call.Code != "" || call.Command != "" {
		lines = append(lines, c.publishNew(ctx, result.Ports)...)
	}
	answer.Text = strings.Join(lines, "\n")
	return answer
}

func (c *Chat) reportDenials() {
	for _, note := range c.Asker.takeNotes() {
		c.Screen.Note("%s", note)
	}
}

func excerpt(text string) string {
	lines := strings.Split(tool.Clip(text, shownBytes), "\n")
	if extra := len(lines) - shownLines; extra > 1 {
		lines = slices.Replace(lines, shownLines/2, shownLines/2+extra, "[... more lines ...]")
	}
	return strings.Join(lines, "\n")
}

// savePlots tells the user where images went, and returns the same for the model.
func (c *Chat) savePlots(images []tool.Image) (notes []string) {
	for _, image := range images {
		path, err := c.Conversation.savePlot(image)
		if err != nil {
			c.Screen.Note("cannot save an image: %v", err)
			continue
		}
		c.Screen.Line("Image saved: %s", path)
		notes = append(notes, "[the image is saved on the user's machine as "+path+"]")
	}
	return notes
}

// publishNew gives the user a URL for each port that a command has just started
// to serve, or that has none yet, and returns the same for the model.
func (c *Chat) publishNew(ctx context.Context, started []int) (notes []string) {
	ports := slices.Clone(started)
	listening, _ := c.Tools.Space.Ports(ctx) // the next turn looks again
	for _, port := range listening {
		if port < firstEphemeral && !c.published[port] && !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	if c.published == nil {
		c.published = map[int]bool{}
	}
	for _, port := range ports {
		if !c.published[port] && len(c.published) == maxPublished {
			continue
		}
		c.published[port] = true
		url, err := c.Tools.Space.PreviewURL(ctx, port)
		if err != nil {
			c.Screen.Note("cannot make a URL for port %d: %v", port, err)
			continue
		}
		c.Screen.Line("Port %d is at %s", port, url)
		notes = append(notes,
			fmt.Sprintf("[the user can open port %d at %s; inside the sandbox, use localhost:%[1]d]", port, url))
	}
	return notes
}
