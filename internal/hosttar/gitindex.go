package hosttar

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const gitTimeout = 30 * time.Second

// gitIndexes remembers the paths that each git directory tracks.
type gitIndexes map[string]map[string]bool

// tracks reports whether the nearest repository above an absolute path has it in its index.
func (g gitIndexes) tracks(path string) bool {
	for top := filepath.Dir(path); ; top = filepath.Dir(top) {
		if gitDir := gitDirOf(top); gitDir != "" {
			name, err := filepath.Rel(top, path)
			return err == nil && g.load(gitDir)[name]
		}
		if top == filepath.Dir(top) {
			return false
		}
	}
}

// gitDirOf returns "" unless dir is the top of a work tree. In a submodule or a linked one, .git is a file.
func gitDirOf(dir string) string {
	gitDir := filepath.Join(dir, ".git")
	if info, err := os.Stat(gitDir); err == nil && info.Mode().IsRegular() {
		text, _ := os.ReadFile(gitDir) // git could not read it either
		if gitDir = strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:")); !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(dir, gitDir)
		}
	}
	gitDir, _ = filepath.EvalSymlinks(gitDir)
	return gitDir
}

// load asks git, once. If git is missing or fails, nothing counts as tracked.
//
// The repository may be a stranger's, or have come out of a space, so nothing
// that its config names may run. Listing the index can start the file system
// monitor, a hook, and in a partial clone a fetch. --git-dir also spares the
// check of its owner, which exists to stop those same programs.
func (g gitIndexes) load(gitDir string) map[string]bool {
	if tracked, ok := g[gitDir]; ok {
		return tracked
	}
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	list := exec.CommandContext(ctx, "git", "--no-pager", "--git-dir=.", "--work-tree=.", "-c", "core.fsmonitor=", "-c", "core.hooksPath="+os.DevNull, "ls-files", "-z")
	list.Dir = gitDir
	// In a hook, variables such as GIT_INDEX_FILE speak of another repository.
	list.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	list.Env = append(list.Env, "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=")
	g[gitDir] = map[string]bool{}
	if names, err := list.Output(); err == nil {
		for name := range strings.SplitSeq(string(names), "\x00") {
			g[gitDir][name] = true
		}
	}
	return g[gitDir]
}
