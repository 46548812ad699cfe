package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/config"
)

const commandVersion = 1

// A savedCommand is how a task was started. Flags keep their meaning in every
// release, so they are stored as they could be typed, from any directory.
type savedCommand struct {
	Version int         `json:"version"`
	Flags   []savedFlag `json:"flags"`
}

type savedFlag struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Withheld marks an --env K=V. Its value may be a secret, so only K is kept.
	Withheld bool `json:"withheld,omitempty"`
}

// key names what a flag sets, so that one given with --resume replaces just that.
func (f savedFlag) key() string {
	switch f.Name {
	case "secret": // it sets a variable, as --env does
		return "env " + secretFlag(f.Value).variable()
	case "env", "role-model":
		name, _, _ := strings.Cut(f.Value, "=")
		return f.Name + " " + name
	}
	return f.Name
}

type recordedValue struct {
	pflag.Value
	record func(text string) error
}

func (v recordedValue) Set(text string) error {
	if err := v.Value.Set(text); err != nil {
		return err
	}
	return v.record(text)
}

// recordFlags wraps each flag so that its uses are saved, except for those whose value the task stores itself.
func (s *solveRun) recordFlags() {
	s.flags.set.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"test", "language", "swarm", "max-attempts", "resume", "database"}, flag.Name) {
			flag.Value = recordedValue{flag.Value, func(text string) error { return s.record(flag.Name, text) }}
		}
	})
}

func (s *solveRun) record(name, text string) (err error) {
	flag := savedFlag{Name: name, Value: text}
	switch {
	case name == "env":
		flag.Value, _, flag.Withheld = strings.Cut(text, "=")
	case name == "copy":
		spec := s.flags.copies[len(s.flags.copies)-1]
		flag.Value, err = filepath.Abs(spec.source)
		flag.Value += ":" + spec.target
	case name == "mount":
		_, rest, _ := strings.Cut(text, ":")
		flag.Value = s.flags.mounts[len(s.flags.mounts)-1].Source + ":" + rest
	case text != "" && (name == "out" || name == "policy" && namesFile(text) || name == "guest-path" && text[0] != '~'):
		flag.Value, err = filepath.Abs(text)
	}
	s.givenFlags = append(s.givenFlags, flag)
	return err
}

func (s *solveRun) encodeFlags() (string, error) {
	text, err := json.Marshal(savedCommand{Version: commandVersion, Flags: s.givenFlags})
	return string(text), err
}

// restoreTask finds the task to resume and, unless it has succeeded, sets its flags again.
func (s *solveRun) restoreTask(ctx context.Context, ledger tasks.Ledger) (*solve.State, error) {
	state, command, err := ledger.Find(ctx, localUser, s.resume)
	if err != nil {
		return nil, badInput{err}
	}
	if state.Task().Succeeded() {
		return state, nil
	}
	if err := tasks.CheckResumable(state); err != nil {
		return nil, err
	}
	if command == "" {
		return nil, badInputf("task %s is a server's; continue it with POST /v1/tasks/%[1]s/resume", state.ID)
	}
	var saved savedCommand
	if json.Unmarshal([]byte(command), &saved) != nil || saved.Version > commandVersion {
		return nil, fmt.Errorf("task %s was saved by a newer release; upgrade to resume it", state.ID)
	}
	given := slices.Clone(s.givenFlags)
	for _, flag := range saved.Flags {
		replaces := func(newer savedFlag) bool {
			// A model's name means nothing to another provider.
			return newer.key() == flag.key() || newer.Name == "provider" && flag.Name == "model"
		}
		if slices.ContainsFunc(given, replaces) {
			continue
		}
		if flag.Withheld {
			return nil, badInputf(
				"task %s had --env %s, whose value is never saved; give it again, as --env %[2]s=VALUE",
				state.ID, flag.Value)
		}
		if err := s.flags.set.Set(flag.Name, flag.Value); err != nil {
			return nil, badInputf("task %s cannot go on as it was started: %w; mend that, or give another --%s",
				state.ID, err, flag.Name)
		}
	}
	key := s.config.SecretsKey // the first Load took it out of the environment
	s.config, err = config.Load(s.flags.set)
	s.config.SecretsKey = key
	if err == nil {
		err = checkRuntimeFlag(s.flags.set)
	}
	if err != nil {
		return nil, badInput{err}
	}
	return state, nil
}
