package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
)

func (a *app) addModelFlags(set *pflag.FlagSet, choice *llm.Choice) {
	set.StringVar(&choice.Provider, "provider", "",
		"`name` of the model's provider (default LLM_PROVIDER, or the first with a key)")
	set.StringVar(&choice.Model, "model", "",
		"the model, as `[PROVIDER/]NAME` (default LLM_MODEL, or the provider's own)")
	choice.Warn = func(warning string) { a.note("warning: %s", warning) }
}

func addRoleModelFlag(set *pflag.FlagSet) map[swarm.Role]string {
	models := map[swarm.Role]string{}
	set.Func("role-model",
		"a model for architect, coder, critic or security, as `ROLE=[PROVIDER/]NAME`; may be repeated",
		func(text string) error {
			name, model, _ := strings.Cut(text, "=")
			role := swarm.Role(strings.ToLower(name))
			if model == "" || !slices.Contains(swarm.Roles(), role) {
				return errors.New("want architect, coder, critic or security, then =MODEL")
			}
			models[role] = model
			return nil
		})
	return models
}

// warnOfMountedCredentials is for commands that run a model's programs, whose output is stored and
// sent to the provider. Unlike a copy, a mount cannot leave a file out.
func (a *app) warnOfMountedCredentials(flags *spaceFlags) {
	for _, mount := range flags.mounts {
		entries, _ := os.ReadDir(mount.Source) // it may be a file, which was then named singly
		for _, entry := range entries {
			path := filepath.Join(mount.Source, entry.Name())
			if strings.HasPrefix(entry.Name(), ".") && a.filterFor(flags).Withholds(path) {
				a.note("warning: --mount lets the model read %s, which may hold keys; --copy would leave it out", path)
			}
		}
	}
}
