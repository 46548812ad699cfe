package solve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

// Settings are the defaults for what a task leaves out. Zero means the built-in default.
type Settings struct {
	MaxAttempts, MemoryMB int
	CPUs                  float64
	Timeout               time.Duration
}

// LoadSettings reads the variables, from the environment or a .env file.
func LoadSettings() (s Settings, err error) {
	if err := readVariable("MAX_REFLEXION_ATTEMPTS", &s.MaxAttempts, ParseAttempts); err != nil {
		return s, err
	}
	if err := readVariable("SANDBOX_MEMORY_LIMIT_MB", &s.MemoryMB, config.ParseMegabytes); err != nil {
		return s, err
	}
	if err := readVariable("SANDBOX_CPU_LIMIT", &s.CPUs, config.ParseCPUs); err != nil {
		return s, err
	}
	err = readVariable("SANDBOX_TIMEOUT_SECONDS", &s.Timeout, parseTimeout)
	return s, err
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := config.ParseDuration(text)
	if err == nil && timeout == 0 {
		err = errors.New("want a duration above zero")
	}
	return timeout, err
}

func readVariable[T any](name string, into *T, parse func(string) (T, error)) error {
	text, err := config.AgentVariable(name)
	if text == "" || err != nil {
		return err
	}
	if *into, err = parse(text); err != nil {
		return fmt.Errorf("%s is %q: %w", name, text, err)
	}
	return nil
}

// ParseAttempts reads a limit on attempts.
func ParseAttempts(text string) (int, error) {
	count, err := config.ParseCount(text)
	if err != nil {
		return 0, err
	}
	return count, protocol.TaskResumption{MaxAttempts: count}.Validate()
}

// Runner returns a Runner that uses the settings wherever options and timeout are zero.
func (s Settings) Runner(spaces host.Host, options protocol.SpaceOptions, timeout time.Duration) Runner {
	limits := &options.Limits
	limits.MemoryMB, limits.CPUs = cmp.Or(limits.MemoryMB, s.MemoryMB), cmp.Or(limits.CPUs, s.CPUs)
	return Runner{Spaces: spaces, Options: options, Timeout: cmp.Or(timeout, s.Timeout)}
}

// OpenModels sets Model and Roles. A role's own model is the one in names, or
// else in a variable such as LLM_CRITIC_MODEL, as "name" or "provider/name".
func (e *Engine) OpenModels(ctx context.Context, choice llm.Choice, names map[swarm.Role]string) (err error) {
	if e.Model, err = llm.Open(ctx, choice); err != nil {
		return err
	}
	provider, _, _ := strings.Cut(e.Model.Name(), "/")
	e.Roles = map[swarm.Role]llm.Model{}
	for _, role := range swarm.Roles() {
		name := names[role]
		if name == "" {
			name, err = config.AgentVariable("LLM_" + strings.ToUpper(string(role)) + "_MODEL")
		}
		if name != "" {
			if !namesProvider(name) {
				name = provider + "/" + name
			}
			e.Roles[role], err = llm.Open(ctx, llm.Choice{Model: name, Warn: choice.Warn})
		}
		if err != nil {
			return fmt.Errorf("the %s's model: %w", role, err)
		}
	}
	return nil
}

// namesProvider tells "groq/llama" from "meta/llama", which is a name at some provider.
func namesProvider(model string) bool {
	prefix, _, found := strings.Cut(model, "/")
	_, unknown := llm.Connect(llm.Endpoint{Provider: prefix})
	return found && unknown == nil
}
