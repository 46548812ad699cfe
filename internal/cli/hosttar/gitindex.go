package hosttar

import (
	"context"
	"errors"
	"fmt"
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
	gitDir, name := findGitDir(path)
	return gitDir != "" && g.load(gitDir)[name]
}

// untrack takes a file out of that index, and leaves the file. Writing an index can run the
// filters that a config names, so git does it from an empty repository. If that fails, the whole index is set aside.
func untrack(path string) error {
	gitDir, name := findGitDir(path)
	index := filepath.Join(gitDir, "index")
	empty, err := os.MkdirTemp("", "spaces-git-")
	if err == nil {
		defer os.RemoveAll(empty)
		_, err = git(empty, nil, "init", "--quiet", "--template=")
	}
	if err == nil {
		_, err = git(empty, []string{"GIT_INDEX_FILE=" + index}, "update-index", "--force-remove", "--", name)
	}
	if err != nil {
		return errors.Join(
			fmt.Errorf("the space added %s to git's index, which is now %s; make another with git reset",
				path, index+spaceVersionSuffix),
			os.Rename(index, index+spaceVersionSuffix))
	}
	return nil
}

// findGitDir returns the nearest git directory above a path, or "", and the path's name in its work tree.
func findGitDir(path string) (gitDir, name string) {
	for top := filepath.Dir(path); ; top = filepath.Dir(top) {
		if gitDir := gitDirOf(top); gitDir != "" || top == filepath.Dir(top) {
			return gitDir, strings.TrimPrefix(strings.TrimPrefix(path, top), "/")
		}
	}
}

// gitDirOf returns "" unless dir is the top of a work tree. In a submodule or a linked one, .git is a file.
func gitDirOf(dir string) string {
	gitDir := filepath.Join(dir, ".git")
	if info, err := os.Stat(gitDir); err == nil && info.Mode().IsRegular() {
		text, _ := os.ReadFile(gitDir) // git could not read it either
		gitDir = strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:"))
		if !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(dir, gitDir)
		}
	}
	gitDir, _ = filepath.EvalSymlinks(gitDir)
	return gitDir
}

// load asks git, once. If git is missing or fails, nothing counts as tracked.
func (g gitIndexes) load(gitDir string) map[string]bool {
	if g[gitDir] == nil {
		g[gitDir] = map[string]bool{}
		if names, err := git(gitDir, nil, "ls-files", "-z"); err == nil {
			for name := range strings.SplitSeq(string(names), "\x00") {
				g[gitDir][name] = true
			}
		}
	}
	return g[gitDir]
}

// git runs a command on an index. The repository may be a stranger's, or have come out
// of a space, so nothing that its config names may run. Listing the index can start the file
// system monitor, a hook, and in a partial clone a fetch. --git-dir also spares the
// check of its owner, which exists to stop those same programs.
func git(gitDir string, env []string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	safeFlags := []string{
		"--no-pager", "--git-dir=.", "--work-tree=.", "-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull,
	}
	command := exec.CommandContext(ctx, "git", append(safeFlags, args...)...)
	command.Dir = gitDir
	// In a hook, variables such as GIT_INDEX_FILE speak of another repository.
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_")
	})
	command.Env = append(slices.Concat(command.Env, env), "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=")
	return command.Output()
}
