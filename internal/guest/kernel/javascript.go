//go:build linux

package kernel

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire"
)

//go:embed javascript/*.cjs
var javascript embed.FS

// findRuntime returns the spec of the built-in runner, on the first of the cell's runtimes that is installed.
func findRuntime(cell wire.Cell, searchPath string) (spec, error) {
	for _, runtime := range cell.Runtimes {
		for dir := range strings.SplitSeq(searchPath, ":") {
			if !path.IsAbs(dir) {
				dir = path.Join(cell.Dir, dir)
			}
			if info, err := os.Stat(path.Join(dir, runtime)); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
				return spec{Language: cell.Language, runtime: runtime}, nil
			}
		}
	}
	needs := "Node or Bun"
	if cell.Language == wire.TypeScript {
		needs = "Bun, or Node 22.13 or later"
	}
	if len(cell.Runtimes) == 1 {
		needs += ", and the policy allows only " + cell.Runtimes[0]
	}
	return spec{}, fmt.Errorf("%s cells need %s; use an image that has it, or put it on the space's PATH",
		cell.Language, needs)
}

// prepareJavaScript writes the runner's files, and returns its command.
func (k *kernel) prepareJavaScript(env map[string]string) (wire.Command, error) {
	k.name = k.spec.runtime
	argv := []string{k.spec.runtime}
	if k.spec.runtime == "node" {
		argv = append(argv, "--expose-internals") // for its parser
	}
	sources, _ := fs.Sub(javascript, "javascript")
	return wire.Command{Argv: append(argv, k.dir+"/runner.cjs", k.spec.Language), Env: env}, os.CopyFS(k.dir, sources)
}

// wakeWatchdog has the thread of javascript/watchdog.cjs end a loop that SIGINT does not. Only Node has it.
func (k *kernel) wakeWatchdog() {
	if s, err := dial(k.dir + "/watchdog"); err == nil {
		_ = s.Close()
	}
}
