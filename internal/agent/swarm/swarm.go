// Package swarm holds the roles that work on a program together: what each is
// asked, and how its reply becomes a remark on the transcript that all share.
package swarm

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// A Role is a participant in the transcript.
type Role string

// The roles.
const (
	Architect Role = "architect"
	Coder     Role = "coder"
	Critic    Role = "critic"
	Security  Role = "security"
	// Space is not played by a model. It tells the others what happened when code ran.
	Space Role = "space"
)

// Roles lists those that a model plays.
func Roles() []Role { return []Role{Architect, Coder, Critic, Security} }

//go:embed prompts
var files embed.FS

var prompt = agent.Prompts(files)

// Ask sends a role's model a request, and reads the checked reply into answer.
type Ask func(ctx context.Context, role Role, request llm.Request, answer any) error

// A Round is what a member sees when its turn comes.
type Round struct {
	// Brief gives the task, its test and the place where programs run.
	Brief string
	// Talk is the transcript, as Retell gives it.
	Talk string
	// Code is the program under review. It is never shortened.
	Code string
}

// Speak has the Architect, the Critic or Security take its turn.
func (r Round) Speak(ctx context.Context, ask Ask, role Role) (protocol.Remark, error) {
	remark := protocol.Remark{Role: string(role)}
	system, err := prompt(string(role), r)
	if err != nil {
		return remark, err
	}
	text, err := prompt("round", r)
	if err != nil {
		return remark, err
	}
	schema, err := files.ReadFile("prompts/" + string(role) + ".json")
	if err != nil {
		return remark, err
	}
	var answer struct {
		Plan, Comment, Test string
		Approved            bool
	}
	err = ask(ctx, role, llm.Request{
		System: system, Messages: []llm.Message{{Role: llm.User, Text: text}},
		Schema: &llm.Schema{Name: string(role), JSON: json.RawMessage(schema)},
	}, &answer)
	remark.Text = answer.Comment
	switch {
	case role == Architect:
		remark.Text = answer.Plan
	case role == Security:
		remark.Blocks = !answer.Approved
	case !answer.Approved && strings.TrimSpace(answer.Test) != "": // with no case to run, it is only an opinion
		remark.Blocks, remark.Test = true, answer.Test
	}
	return remark, err
}

// FormatTranscript gives a transcript as prompt text: the plan, and as many of the latest
// remarks as fit in about room bytes.
func FormatTranscript(transcript []protocol.Remark, room int) string {
	var lines []string
	left := room
	for _, remark := range slices.Backward(transcript) {
		stance := ""
		if remark.Blocks {
			stance = ", objects"
		}
		text := fmt.Sprintf("%s (round %d%s): %s", remark.Role, remark.Attempt, stance, tool.Clip(remark.Text, room/4))
		if remark.Test != "" {
			text += "\n" + agent.Fence(tool.Clip(remark.Test, room/4))
		}
		left -= len(text)
		if left >= 0 || Role(remark.Role) == Architect {
			lines = append(lines, text)
		}
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}
