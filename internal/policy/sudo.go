package policy

import "github.com/agent-spaces/spaces/internal/policy/shellrule"

// rootCommands are what the presets block, only to give a clear error: without sudo, no program in a space can
// gain privileges anyway.
var rootCommands = []string{"sudo", "su"}

// WithSudo returns the policy for a space with sudo. A preset blocks nothing there, and a block on sudo that
// somebody has written is a rule like any other.
func (p *Policy) WithSudo() *Policy {
	changed := *p
	changed.layers = nil
	for _, l := range p.layers {
		own := *l
		own.hasSudo = true
		if own.presetBlocks {
			own.blockedPatterns = list[shellrule.Pattern]{}
		}
		changed.layers = append(changed.layers, &own)
	}
	return &changed
}
