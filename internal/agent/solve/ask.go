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
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed prompts
var files embed.FS

var prompt = agent.Prompts(files)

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
		v.Failures = append(v.Failures, failure{Attempt: failures[i], Number: i + 1, Latest: i == len(failures)-1})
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

// request asks for a program, a revision or a reflection. Each kind has its instructions and its schema in prompts/.
// They come last, so that the provider's prompt cache covers all that goes before.
func (m *machine) request(ctx context.Context, role swarm.Role, kind string, answer any) error {
	v, err := m.view(role)
	if err != nil {
		return err
	}
	schema := &llm.Schema{Name: kind, Last: true}
	if kind != "reflection" {
		schema.Fenced, schema.Languages = "code", languageOf(m.state.Options.Language).fences
	}
	system, err := prompt("system", v)
	if err != nil {
		return err
	}
	text, err := prompt("request", v)
	if err != nil {
		return err
	}
	instruction, err := prompt(kind, v)
	if err != nil {
		return err
	}
	text += "\n\n" + instruction
	if schema.JSON, err = files.ReadFile("prompts/" + kind + ".json"); err != nil {
		return err
	}
	return m.ask(ctx, role, llm.Request{
		System: system, Messages: []llm.Message{{Role: llm.User, Text: text}}, Schema: schema,
	}, answer)
}

func (m *machine) ask(ctx context.Context, role swarm.Role, request llm.Request, answer any) error {
	m.mu.Lock()
	saved := m.state.Replies[role]
	m.mu.Unlock()
	_, err := llm.Structured(ctx, &replayModel{
		Model: m.model(role), machine: m, role: role, saved: saved,
	}, request, answer)
	return err
}

// isBadReply reports whether the model's reply was unusable, as opposed to the provider having failed.
func isBadReply(err error) bool { return errors.Is(err, llm.ErrBadReply) }

// A replayModel checkpoints each raw reply before it is parsed, and replays the saved ones to a resumed step.
// A step may ask twice, and two reviewers ask at once; this one rule covers a kill anywhere in between.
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
