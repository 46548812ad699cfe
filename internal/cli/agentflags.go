package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/llm"
)

func (a *app) addModelFlags(set *pflag.FlagSet, choice *llm.Choice) {
	set.StringVar(&choice.Provider, "provider", "", "`name` of the model's provider (default LLM_PROVIDER, or the first with a key)")
	set.StringVar(&choice.Model, "model", "", "the model, as `[PROVIDER/]NAME` (default LLM_MODEL, or the provider's own)")
	choice.Warn = func(warning string) { a.note("warning: %s", warning) }
}

func addRoleModelFlag(set *pflag.FlagSet) map[swarm.Role]string {
	models := map[swarm.Role]string{}
	set.Func("role-model", "a model for architect, coder, critic or security, as `ROLE=[PROVIDER/]NAME`; may be repeated", func(text string) error {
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

// withholdKeys keeps the .env files of copied directories from a model's
// programs, whose output is saved and sent on. A mount cannot leave a file out.
func (a *app) withholdKeys(flags *spaceFlags) {
	names := config.DotenvNames()
	// These may be links to files with other names.
	var inUse []fs.FileInfo
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			inUse = append(inUse, info)
		}
	}
	var noted sync.Map
	for i := range flags.copies {
		flags.copies[i].withhold = func(path string, info fs.FileInfo) bool {
			if !slices.Contains(names, info.Name()) && !slices.ContainsFunc(inUse, func(used fs.FileInfo) bool { return os.SameFile(used, info) }) {
				return false
			}
			if _, again := noted.LoadOrStore(path, true); !again {
				a.note("left out %s, which may hold keys; if the model may read it, name it in a --copy of its own", path)
			}
			return true
		}
	}
	for _, mount := range flags.mounts {
		for _, name := range names {
			path := filepath.Join(mount.Source, name)
			if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
				a.note("warning: --mount lets the model read %s, which may hold keys; --copy would leave it out", path)
			}
		}
	}
}
