package hosttar

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Git runs the programs that a repository's hooks and config name, so a space that could write those would run code on
// this machine at the user's next git command. Unpack lets a repository's data through (objects, refs, logs), and
// checks the few files that control git.
//
// A git directory need not be called .git: git takes any directory with a HEAD for one, if the user enters it or a
// .git file points to it. So the checks apply in every directory that is called .git or has a HEAD, and a directory
// that already has control files cannot get a HEAD. That holds in any order of entries, and over several transfers.
// An archive of a real repository lists HEAD first, since it is sorted.

// A fileKind says what git would do with a file.
type fileKind int

const (
	ordinaryFile fileKind = iota
	// A controlFile may name a program, and is never created or changed.
	controlFile
	sampleHook
	configFile
	indexFile
	// A gitFile is a file called .git, which points to a git directory.
	gitFile
	// A newHead would turn its directory into a git directory.
	newHead
)

// gitFiles are the paths in a git directory that are not plain data.
var gitFiles = map[string]fileKind{
	"hooks":           controlFile,
	"config":          configFile,
	"config.worktree": configFile,
	"commondir":       controlFile, // names another directory to take the config and hooks from
	"index":           indexFile,
	// These hold exec lines and the name of a merge program, for "git rebase --continue" and its like.
	"rebase-merge/git-rebase-todo": controlFile,
	"rebase-merge/strategy":        controlFile,
	"sequencer/opts":               controlFile,
	// As links, these would lead to files that are not checked.
	"rebase-merge": controlFile,
	"sequencer":    controlFile,
}

var ligatures = strings.NewReplacer("\ufb01", "fi", "\ufb05", "st", "\ufb06", "st")

// foldName maps together the names that some filesystem takes for the same. Many ignore case, which Unicode extends
// to ligatures. HFS+ ignores invisible characters, and FAT and NTFS have short names and ignore trailing dots.
func foldName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
	name = strings.TrimRight(ligatures.Replace(name), ". ")
	if name == "git~1" {
		return ".git"
	}
	return name
}

func isDotGit(name string) bool { return foldName(name) == ".git" }

func isGitDir(dir string) bool {
	head, err := os.Lstat(filepath.Join(dir, "HEAD"))
	return err == nil && !head.IsDir() || isDotGit(filepath.Base(dir))
}

// gitFileKind classifies the real path of a file or a link that is about to be written.
func gitFileKind(file string) fileKind {
	below := "" // the folded path of file in dir
	for dir := file; dir != filepath.Dir(dir); {
		name := foldName(filepath.Base(dir))
		dir, below = filepath.Dir(dir), path.Join(name, below)
		kind := gitFiles[below]
		switch {
		case path.Dir(below) == "hooks" && path.Ext(below) == ".sample":
			kind = sampleHook
		case name == "hooks":
			kind = controlFile
		case strings.HasPrefix(below, "sharedindex.") && below == name: // the larger part of a split index
			kind = indexFile
		}
		if kind != ordinaryFile && isGitDir(dir) {
			return kind
		}
	}
	name := foldName(filepath.Base(file))
	switch {
	case name == ".git":
		return gitFile
	case name == "head" && !isGitDir(filepath.Dir(file)):
		return newHead
	}
	return ordinaryFile
}

// isSafeForGit reports whether the file at incoming may become the entry name, from which it differs.
func (u *unpacker) isSafeForGit(kind fileKind, name, incoming string) bool {
	if info, err := os.Lstat(incoming); err != nil || !info.Mode().IsRegular() && kind != newHead {
		return false // what a link leads to could change later
	}
	dir := path.Dir(name)
	switch kind {
	case sampleHook: // git init makes them, and git runs none, unless a hook of the user's links to one
		return !exists(u.abs(name))
	case configFile:
		return u.isSafeConfig(name, incoming)
	case indexFile:
		u.changedIndexes = append(u.changedIndexes, dir) // git can read it only once the whole repository is here
		return true
	case gitFile: // that of a new submodule
		text, _ := os.ReadFile(incoming)
		target, isGitFile := strings.CutPrefix(strings.TrimSuffix(string(text), "\n"), "gitdir: ")
		gitDir, inside := resolveInside(dir, target)
		return isGitFile && inside && isSubmoduleDir(u.abs(gitDir)) && !exists(u.abs(name))
	case newHead:
		for control := range gitFiles {
			if exists(u.abs(path.Join(dir, control))) {
				return false
			}
		}
		return true
	default:
		return false
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isSubmoduleDir(gitDir string) bool { return strings.Contains(gitDir, "/.git/modules/") }

// resolveInside joins a relative path that a file in dir holds, and reports whether it stays below the root. The path
// must be clean, since "a/.." would climb from wherever a link called a leads.
func resolveInside(dir, relative string) (name string, inside bool) {
	name = path.Join(dir, relative)
	return name, relative == path.Clean(relative) && !path.IsAbs(relative) && filepath.IsLocal(name)
}

// harmlessSetting matches a key and its value, as "git config --null" prints them. Many settings name a program and
// git keeps adding more, so this lists those that do not: what init, clone and everyday work write. In a URL, "x::"
// or an unknown scheme would run git-remote-x.
var harmlessSetting = lazyRegexp(`^(?:(?:` +
	`core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|` +
	`eol|sparsecheckout|sparsecheckoutcone)|extensions\.(?:objectformat|refstorage|worktreeconfig)|index\.sparse|` +
	`user\.(?:name|email)|init\.defaultbranch|pull\.(?:rebase|ff)|push\.(?:default|autosetupremote)|` +
	`branch\..+\.(?:merge|rebase)|remote\..+\.(?:fetch|tagopt|promisor|partialclonefilter)|submodule\.(?:.+\.)?active` +
	`)\n.*|(?:(?:remote|submodule)\..+\.url|branch\..+\.remote)\n` +
	`(?:(?:https?|ssh|git|file)://.*|[^:\n]*(?::/?[^:/\n][^:\n]*)?))$`)

// isSafeConfig reports whether a config differs from the one at name, if there is any, only in harmless settings.
func (u *unpacker) isSafeConfig(name, incoming string) bool {
	theirs, err := u.riskySettings(path.Dir(name), incoming)
	if err != nil || !exists(u.abs(name)) {
		return err == nil && len(theirs) == 0
	}
	own, err := u.riskySettings(path.Dir(name), u.abs(name))
	return err == nil && slices.Equal(own, theirs)
}

// riskySettings lists the settings of a config in gitDir that are not known to be harmless. Git itself parses the
// file, so that nothing can hide in a corner of the syntax.
func (u *unpacker) riskySettings(gitDir, file string) (risky []string, _ error) {
	listed, err := git("/", nil, "config", "--no-includes", "--null", "--list", "--file", file)
	for setting := range strings.SplitSeq(string(listed), "\x00") {
		workTree, isWorkTree := strings.CutPrefix(setting, "core.worktree\n")
		if isWorkTree && u.reserveWorkTree(gitDir, workTree) {
			continue
		}
		if setting != "" && !harmlessSetting().MatchString(setting) {
			risky = append(risky, setting)
		}
	}
	return risky, err
}

// reserveWorkTree reports whether a value of core.worktree is that of an ordinary submodule. Any other could have a
// checkout write hooks, or files outside the root. It makes the directory, so that no link can take its place.
func (u *unpacker) reserveWorkTree(gitDir, value string) bool {
	dir, inside := resolveInside(gitDir, value)
	if !inside || !isSubmoduleDir(u.abs(gitDir)) || slices.ContainsFunc(strings.Split(u.abs(dir), "/"), isDotGit) {
		return false
	}
	return u.makeDir(dir, 0o777) == nil
}

// checkIndexes sets aside each changed index that git cannot list, or that has a path such as .git/hooks/x or ../x.
// Git refuses to add those, but trusts an index that has them, and a checkout would write them.
func (u *unpacker) checkIndexes() error {
	for _, gitDir := range u.changedIndexes {
		index := path.Join(gitDir, "index")
		if !exists(u.abs(index)) {
			continue
		}
		listed, err := git(u.abs(gitDir), nil, "ls-files", "-z")
		if err == nil && !slices.ContainsFunc(strings.Split(string(listed), "\x00"), leavesWorkTree) {
			continue
		}
		if err := u.root.Rename(index, index+spaceVersionSuffix); err != nil {
			return err
		}
		shown := filepath.Join(u.dir, index)
		u.skipped(shown, "git cannot read it, or it has paths outside the work tree; the space's version is "+
			shown+spaceVersionSuffix+", and git reset makes another")
	}
	return nil
}

func leavesWorkTree(name string) bool {
	parts := strings.Split(name, "/")
	return path.IsAbs(name) || slices.Contains(parts, "..") || slices.ContainsFunc(parts, isDotGit)
}
