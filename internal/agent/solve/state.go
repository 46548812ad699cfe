package solve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	stateVersion    = 1
	defaultAttempts = 3
)

// A step is what a task does next. The brackets are a swarm's:
//
//	[plan] → write → [review → challenge] → run → done
//	           ↑         ↓         ↓         ↓
//	           └─────────┴─────────┴───── reflect
type step string

const (
	stepPlan      step = "plan"
	stepWrite     step = "write"
	stepReview    step = "review"
	stepChallenge step = "challenge"
	stepRun       step = "run"
	stepReflect   step = "reflect"
	stepDone      step = "done"
)

// A State is all that a task needs to go on. It holds no key and no setting of
// a provider. Its JSON form is stored, so fields are only ever added.
type State struct {
	Version   int                  `json:"version"`
	ID        string               `json:"id"`
	CreatedAt time.Time            `json:"createdAt"`
	Options   protocol.TaskOptions `json:"options"`
	Status    protocol.TaskStatus  `json:"status"`
	Error     string               `json:"error,omitempty"`
	Step      step                 `json:"step"`
	// Limit starts as Options.MaxAttempts, and Resume moves it.
	Limit      int                `json:"limit"`
	Attempts   []protocol.Attempt `json:"attempts"`
	Transcript []protocol.Remark  `json:"transcript,omitempty"`
	// Vetoed holds the programs that must never run.
	Vetoed []string  `json:"vetoed,omitempty"`
	Usage  llm.Usage `json:"usage"`
	// Replies holds the model's replies in a step that has not finished, so that a resumption need not ask again.
	Replies map[swarm.Role][]savedReply `json:"replies,omitempty"`
}

type savedReply struct {
	Text string   `json:"text"`
	Stop llm.Stop `json:"stop"`
}

// NewState returns a task that has not begun.
func NewState(options protocol.TaskOptions) (*State, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	options.Language, options.MaxAttempts = cmp.Or(options.Language, protocol.Python), cmp.Or(options.MaxAttempts,
		defaultAttempts)
	s := &State{
		Version: stateVersion, ID: store.NewID("tsk_"), CreatedAt: store.Now(), Options: options,
		Status: protocol.TaskRunning, Step: stepWrite, Limit: options.MaxAttempts,
	}
	if options.Swarm {
		s.Step = stepPlan
	}
	return s, nil
}

// LoadState reads the JSON form of a State.
func LoadState(checkpoint []byte) (*State, error) {
	s := new(State)
	err := json.Unmarshal(checkpoint, s)
	if s.Version > stateVersion {
		return nil, protocol.Errorf(protocol.CodeConflict,
			"task %s was saved by a newer release; upgrade to use it", s.ID)
	}
	if err != nil {
		return nil, fmt.Errorf("read a task's checkpoint: %w", err)
	}
	return s, nil
}

// Resume makes a failed or interrupted task ready to go on, with at most more
// attempts. Zero means those that are left or, if none is, as many again.
func (s *State) Resume(more int) {
	ended := s.failures()
	if more == 0 && len(ended) >= s.Limit {
		more = s.Options.MaxAttempts
	}
	if more > 0 {
		s.Limit = len(ended) + more
	}
	s.Status, s.Error = protocol.TaskRunning, ""
}

// failures returns the attempts that have ended badly, which is all but one at most.
func (s *State) failures() []protocol.Attempt {
	if len(s.Attempts) > 0 && s.latest().Problem == "" {
		return s.Attempts[:len(s.Attempts)-1]
	}
	return s.Attempts
}

func (s *State) latest() *protocol.Attempt { return &s.Attempts[len(s.Attempts)-1] }

func (s *State) best() int { return protocol.Task{Attempts: s.Attempts}.Best() }

// hasFailed reports whether a program is one that has failed before, but for blank lines and comments.
func (s *State) hasFailed(code string) bool {
	lines := func(code string) []string {
		return slices.DeleteFunc(strings.Split(code, "\n"), func(line string) bool {
			line = strings.TrimSpace(line)
			return line == "" || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "// ")
		})
	}
	return slices.ContainsFunc(s.failures(), func(earlier protocol.Attempt) bool {
		return slices.Equal(lines(earlier.Code), lines(code))
	})
}

// Task returns the state as users see it. Its Code is that of an attempt
// that ran, so never a vetoed one.
func (s *State) Task() protocol.Task {
	task := protocol.Task{
		ID: s.ID, Task: s.Options.Task, Status: s.Status, Error: s.Error,
		Language: s.Options.Language, Swarm: s.Options.Swarm,
		MaxAttempts: s.Limit, Attempts: append([]protocol.Attempt{}, s.Attempts...),
		Transcript: slices.Clone(s.Transcript),
		Usage:      protocol.Usage(s.Usage), CreatedAt: s.CreatedAt, Capabilities: s.Options.Capabilities,
		Secrets: s.Options.Secrets,
	}
	if best := task.Best(); best >= 0 {
		task.Code, task.Stdout = s.Attempts[best].Code, s.Attempts[best].Stdout
	}
	return task
}
