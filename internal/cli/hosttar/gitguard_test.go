package hosttar_test

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/cli/hosttar"
)

// untar unpacks an archive with no checks, as a space does.
func untar(t *testing.T, archive io.Reader, dir string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "tar", "-x", "-f", "-", "-C", dir)
	command.Stdin = archive
	must(t, command.Run())
}

// A roundTrip has a repository in host, and a copy of it in space. $PROGRAM creates the file $RAN.
type roundTrip struct {
	*testing.T
	dir string
}

func newRoundTrip(t *testing.T, setup string) roundTrip {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git on PATH")
	}
	r := roundTrip{t, t.TempDir()}
	r.sh(".", `printf '#!/bin/sh\ntouch %s\n' "$RAN" >"$PROGRAM"; chmod +x "$PROGRAM"
		git init -q -b main lib; git -C lib commit -q --allow-empty -m lib
		git init -q -b main host; cd host; echo a >a; git add a; git commit -qm first
		`+setup+`
		cp -a ../host ../space`)
	return r
}

func (r roundTrip) try(dir, script string) (string, error) {
	command := exec.CommandContext(r.Context(), "sh", "-ec", script)
	command.Dir = filepath.Join(r.dir, dir)
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + r.dir,
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@a", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@a",
		"GIT_ALLOW_PROTOCOL=file:ext", "TOP=" + r.dir, "PROGRAM=" + r.dir + "/program", "RAN=" + r.dir + "/ran",
	}
	output, err := command.CombinedOutput()
	return string(output), err
}

func (r roundTrip) sh(dir, script string) string {
	r.Helper()
	output, err := r.try(dir, script)
	if err != nil {
		r.Fatalf("%s\n%v: %s", script, err, output)
	}
	return output
}

// copyOut unpacks the space into host, and returns the names that were skipped.
func (r roundTrip) copyOut() (skipped []string) {
	r.Helper()
	var packed bytes.Buffer
	must(r, hosttar.PackDir(&packed, r.dir+"/space", nil, nil))
	must(r, hosttar.Unpack(&packed, r.dir+"/host", 1<<30, func(name, _ string) {
		skipped = append(skipped, strings.TrimPrefix(name, r.dir+"/host/"))
	}, nil))
	return skipped
}

// runsProgram reports whether a script in dir has the program run.
func (r roundTrip) runsProgram(dir, script string) bool {
	_, _ = r.try(dir, script) // git may well fail
	return os.Remove(r.dir+"/ran") == nil
}

func TestASpaceCannotMakeGitRunAProgram(t *testing.T) {
	const (
		commit    = "git commit --allow-empty -m x"
		monitor   = ` config core.fsmonitor "$PROGRAM"`
		submodule = `git submodule -q add "$TOP/lib"; git commit -qm lib`
	)
	for name, c := range map[string]struct{ setup, inSpace, onHost, skipped string }{
		"a hook": {"", `cp "$PROGRAM" .git/hooks/pre-commit`, commit, ".git/hooks/pre-commit"},
		"a hook that was disabled": {
			`cat "$PROGRAM" >.git/hooks/pre-commit`, "chmod +x .git/hooks/pre-commit", commit, ".git/hooks/pre-commit",
		},
		"a hook that is a link": {
			"", `cp "$PROGRAM" p; ln -s ../../p .git/hooks/pre-commit`, commit, ".git/hooks/pre-commit",
		},
		"a sample that is in use": {
			"install /dev/null .git/hooks/x.sample; ln -s x.sample .git/hooks/pre-commit",
			`cp "$PROGRAM" .git/hooks/x.sample`, commit, ".git/hooks/x.sample",
		},
		"hooks that are a link": {
			"rm -r .git/hooks", `mkdir h; cp "$PROGRAM" h/pre-commit; ln -s ../h .git/hooks`, commit, ".git/hooks",
		},
		"hooks that wait for git init": {
			"", `mkdir -p new/.git/hooks; cp "$PROGRAM" new/.git/hooks/pre-commit`,
			"cd new; git init; " + commit, "new/.git/hooks/pre-commit",
		},
		"core.fsmonitor": {"", "git" + monitor, "git status", ".git/config"},
		"core.hooksPath": {
			"", `mkdir h; cp "$PROGRAM" h/pre-commit; git config core.hooksPath h`, commit, ".git/config",
		},
		"a filter": {
			"", `git config filter.f.clean "$PROGRAM"; echo '* filter=f' >.gitattributes`, "git add .", ".git/config",
		},
		"an alias":        {"", `git config alias.st "!$PROGRAM"`, "git st", ".git/config"},
		"a changed alias": {"git config alias.st status", `git config alias.st "!$PROGRAM"`, "git st", ".git/config"},
		"an include": {
			"", `git config -f more core.fsmonitor "$PROGRAM"; git config include.path ../more`,
			"git status", ".git/config",
		},
		"a setting on its section's line": {
			"", `echo "[user] name = a\n[CORE] FSMonitor = $PROGRAM" >>.git/config`, "git status", ".git/config",
		},
		"a remote helper": {"", `git remote add origin "ext::$PROGRAM"`, "git fetch", ".git/config"},
		"config.worktree": {
			"", `git config extensions.worktreeConfig true; git config --worktree core.fsmonitor "$PROGRAM"`,
			"git status", ".git/config.worktree",
		},
		"commondir": {
			"", "cp -a .git other; git -C other" + monitor + "; rm other/HEAD; echo ../other >.git/commondir",
			"git status", ".git/commondir",
		},
		"a rebase under way": {
			"", `git commit -q --allow-empty -m x; git rebase -q -k -x false -x "$PROGRAM" HEAD^ || true`,
			"git rebase --continue", ".git/rebase-merge/git-rebase-todo",
		},
		"a nested repository": {"", "git init -q new; git -C new" + monitor, "git -C new status", "new/.git/config"},
		"a submodule":         {submodule, "git -C lib" + monitor, "git status", ".git/modules/lib/config"},
		"a submodule's .git file": {
			submodule, "cp -a .git/modules/lib other; git config -f other/config --unset core.worktree; " +
				"echo 'gitdir: ../other' >lib/.git; git -C lib" + monitor,
			"git status", "lib/.git",
		},
		"a .git that is a link": {
			"", "cp -a .git other; mkdir new; ln -s ../other new/.git; git -C new" + monitor,
			"git -C new status", "new/.git",
		},
		"a repository by another name": {
			"", "cp -a .git docs; git -C docs config core.worktree ..; git -C docs" + monitor,
			"cd docs; git status", "docs/config",
		},
		"a work tree in .git": {
			submodule, `cd lib; mkdir hooks; cp "$PROGRAM" hooks/pre-commit; git add .; git commit -qm x
				git config core.worktree ../..`,
			"git -C lib reset --hard; " + commit, ".git/modules/lib/config",
		},
		"an index with a path in .git": {
			"", `mkdir -p _git/hooks; cp "$PROGRAM" _git/hooks/pre-commit; git add _git; rm -r _git
				LC_ALL=C sed -i s,_git/,.git/, .git/index`,
			"git checkout .; " + commit, ".git/index",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoundTrip(t, c.setup)
			r.sh("space", c.inSpace)
			_ = os.Remove(r.dir + "/ran") // the set-up may have run it
			skipped := r.copyOut()
			if !slices.Contains(skipped, c.skipped) {
				t.Errorf("skipped %q, want %s among them", skipped, c.skipped)
			}
			for _, name := range skipped {
				_, err := os.Lstat(filepath.Join(r.dir, "host", name+".from-space"))
				must(t, err)
			}
			if r.runsProgram("host", c.onHost) {
				t.Error("the program ran on the host")
			}
			if !r.runsProgram("space", c.onHost) {
				t.Error("git does not run the program in the space's own copy, so the test proves nothing")
			}
		})
	}
}

func TestGitWorkComesBackWithNoMessage(t *testing.T) {
	const ownPrograms = `git config alias.st '!git status'; cp "$PROGRAM" .git/hooks/post-merge
		ln -s ./post-merge .git/hooks/pre-push; git submodule -q add "$TOP/lib"; git commit -qm lib
		git worktree add -q tree; echo tree >.git/info/exclude`
	for name, c := range map[string]struct{ inSpace, onHost, want string }{
		"nothing": {"true", "git status --short; find . -name '*.from-space'", ""},
		"commits and branches": {
			`git config user.name agent; git switch -qc hooks/config; echo b >a; git commit -qam second
			git branch config; git remote add origin git@example.com:a/b.git; git update-index --split-index`,
			"git st --short; git log -1 --format=%s config; git branch --show-current; git config user.name",
			"second\nhooks/config\nagent\n",
		},
		"git init": {
			"git init -q new; cd new; touch b; git add b; git commit -qm new",
			"cd new; git status --short; git log --format=%s", "new\n",
		},
		"git clone": {
			`git clone -q --recurse-submodules "$TOP/host" new; git clone -q --bare "$TOP/lib" bare`,
			"git -C bare log --format=%s; cd new; git pull -q; git status --short; git -C lib log --format=%s",
			"lib\nlib\n",
		},
		"ordinary files with git's names": {
			"mkdir -p src/hooks; echo x | tee src/hooks/pre-commit src/config src/index",
			"cat src/hooks/pre-commit src/config src/index", "x\nx\nx\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoundTrip(t, ownPrograms)
			r.sh("space", c.inSpace)
			if skipped := r.copyOut(); skipped != nil {
				t.Errorf("skipped %q", skipped)
			}
			if got := r.sh("host", c.onHost); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestGitsFilesAreKnownUnderAnySpellingAndInAnyOrder(t *testing.T) {
	for _, names := range [][]string{
		{".GIT/Hooks/pre-commit"},
		{".git/hook\u017f/pre-commit"},
		{".git/con\ufb01g"},
		{".g\u200cit/commondir"},
		{"GIT~1/commondir"},
		{".git./commondir"},
		{"a/.Git"},
		{"a/config", "a/HEAD"},
		{"a/hooks/pre-commit", "a/head"},
	} {
		dir, last := t.TempDir(), names[len(names)-1]
		var skipped []string
		for _, name := range names { // each in a transfer of its own
			header := file(name)
			header.Format = tar.FormatPAX
			must(t, hosttar.Unpack(archive(t, header), dir, 1<<20, func(name, _ string) {
				skipped = append(skipped, name)
			}, nil))
		}
		if _, err := os.Lstat(dir + "/" + last); err == nil || !slices.Equal(skipped, []string{dir + "/" + last}) {
			t.Errorf("%q: the last was written, or %q were skipped", names, skipped)
		}
	}
}

func TestATargetInsideAGitDirectoryIsGuardedToo(t *testing.T) {
	r := newRoundTrip(t, "ln -s .git/hooks link")
	must(t, hosttar.Unpack(archive(t, file("pre-commit")), r.dir+"/host/link", 1<<20, func(string, string) {}, nil))
	r.sh("host/.git/hooks", "test ! -e pre-commit; test -e pre-commit.from-space")
}
