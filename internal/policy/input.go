package policy

import "github.com/agent-spaces/spaces/internal/policy/shellrule"

// RunsInput reports whether a shell in the script may take its standard input
// for commands. It does not depend on the rules, which may change later.
func RunsInput(script string, env map[string]string) bool {
	parsed, err := shellrule.Parse(script, env)
	return err != nil || parsed.RunsInput()
}

// RunsOtherInput reports whether a shell in the script reads commands from a pipe or a file, as in `curl URL | sh`.
func RunsOtherInput(script string, env map[string]string) bool {
	parsed, err := shellrule.ParseWithInput(script, "true\n", env)
	return err != nil || parsed.RunsInput()
}

// Input judges writing to a process that is running. typed says that it is on
// a terminal, or that RunsInput holds for it.
func (p *Policy) Input(typed bool) Decision {
	if typed {
		return p.Terminal()
	}
	return p.decide((*layer).shellEnabled)
}
