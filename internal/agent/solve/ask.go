package solve

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed prompts/*.txt
var files embed.FS

var prompt = agent.Prompts(files)

//go:embed prompts/reflection.json
var reflectionSchema []byte

// failuresShown is how many of the latest failures a rewrite sees.
const failuresShown = 2

// A view is what the prompts are filled from.
type view struct {
	Task, Test, Language, Files, Talk, Toolkit string
	Timeout                                    time.Duration
	Offline, OnlySecretHosts                   bool
	Failures                                   []failure
	// Room is how many bytes each kind of text may take.
	Room struct{ Code, Test, Output, Note, Talk int }
}

// toolkitUnits is the room that signatures and secrets add to a request.
const toolkitUnits = 6

type failure struct {
	protocol.Attempt
	Number int
	Latest bool
}

func (m *machine) model(role swarm.Role) llm.Model { return cmp.Or(m.Roles[role], m.Model) }

func (m *machine) view(role swarm.Role) (_ view, err error) {
	options := m.state.Options
	v := view{
		Task: options.Task, Test: options.Test,
		Language: languageOf(options.Language).name, Files: strings.Join(m.Files, ", "),
		Timeout: m.Runner.withDefaults().Timeout, Offline: m.Runner.offline(),
		OnlySecretHosts: len(m.Secrets) > 0 && m.Runner.allowsNoHost(),
	}
	// A request has up to 22 units. At three bytes to a token, that leaves a third of the context for the reply.
	units := 22
	if len(m.Capabilities)+len(m.Secrets) > 0 {
		units += toolkitUnits
	}
	unit := min(max(2*m.model(role).ContextTokens()/units, 200), 4000)
	v.Toolkit, err = agent.Toolkit{
		Capabilities: m.Capabilities, Secrets: m.Secrets, Language: options.Language,
	}.Prompt(toolkitUnits * unit)
	v.Room.Code, v.Room.Test, v.Room.Output, v.Room.Note, v.Room.Talk = 7*unit, 4*unit, 2*unit, unit, 4*unit
	v.Talk = swarm.FormatTranscript(m.state.Transcript, v.Room.Talk)
	failures := m.state.failures()
	for i := max(0, len(failures)-failuresShown); i < len(failures); i++ {
		shown := failure{Attempt: failures[i], Number: i + 1, Latest: i == len(failures)-1}
		shown.Stdout, shown.Stderr = termtext.Render(shown.Stdout), termtext.Render(shown.Stderr)
		v.Failures = append(v.Failures, shown)
	}
	return v, err
}

func (m *machine) round(role swarm.Role) (swarm.Round, error) {
	v, err := m.view(role)
	if err != nil {
		return swarm.Round{}, err
	}
	brief, err := prompt("brief", v)
	return swarm.Round{Brief: brief, Talk: v.Talk}, err
}

// request fills in prompts/KIND.txt. Each has its instruction last, so that the provider's
// prompt cache covers all that goes before.
func (m *machine) request(role swarm.Role, kind string) (llm.Request, error) {
	v, err := m.view(role)
	if err != nil {
		return llm.Request{}, err
	}
	system, err := prompt("system", v)
	if err != nil {
		return llm.Request{}, err
	}
	text, err := prompt(kind, v)
	return llm.Request{System: system, Messages: []llm.Message{{Role: llm.User, Text: text}}}, err
}

func (m *machine) askProgram(ctx context.Context, model llm.Model, kind string) (llm.Program, error) {
	request, err := m.request(swarm.Coder, kind)
	if err != nil {
		return llm.Program{}, err
	}
	return llm.AskProgram(ctx, model, request, llm.ProgramFormat{
		Languages: languageOf(m.state.Options.Language).fences, Tested: m.state.Options.Test != "",
	})
}

func (m *machine) askReflection(ctx context.Context) (string, error) {
	request, err := m.request(swarm.Critic, "reflection")
	if err != nil {
		return "", err
	}
	request.Schema = &llm.Schema{Name: "reflection", JSON: reflectionSchema, Last: true}
	var answer struct{ Reflection string }
	err = m.ask(ctx, swarm.Critic, request, &answer)
	return answer.Reflection, err
}

func (m *machine) ask(ctx context.Context, role swarm.Role, request llm.Request, answer any) error {
	_, err := llm.Structured(ctx, m.replay(role), request, answer)
	return err
}

// replay returns a role's model for one step.
func (m *machine) replay(role swarm.Role) llm.Model {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &replayModel{Model: m.model(role), machine: m, role: role, saved: m.state.Replies[role]}
}

// isBadReply reports whether the model's reply was unusable, as opposed to the provider having failed.
func isBadReply(err error) bool { return errors.Is(err, llm.ErrBadReply) }

// A replayModel checkpoints each raw reply before it is parsed, and replays the saved ones to a resumed step.
// A step may ask several times, and two reviewers ask at once; this one rule covers a kill anywhere in between.
type replayModel struct {
	llm.Model
	machine *machine
	role    swarm.Role
	saved   []savedReply
}

func (j *replayModel) Generate(ctx context.Context, request llm.Request) (llm.Reply, error) {
	if len(j.saved) > 0 {
		next := j.saved[0]
		j.saved = j.saved[1:]
		return llm.Reply{Message: llm.Message{Role: llm.Assistant, Text: next.Text}, Stop: next.Stop}, nil
	}
	reply, err := j.Model.Generate(ctx, request)
	if err != nil {
		return reply, err
	}
	return reply, j.machine.commit(func(s *State) {
		if s.Replies == nil {
			s.Replies = map[swarm.Role][]savedReply{}
		}
		s.Replies[j.role] = append(s.Replies[j.role], savedReply{Text: reply.Text, Stop: reply.Stop})
		s.Usage.Add(reply.Usage)
	})
}
