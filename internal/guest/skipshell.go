//go:build linux

package guest

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/linux/elfheader"
	"github.com/agent-spaces/spaces/internal/wire"
)

// shellWords are bash's builtins and keywords. A program of the same name may behave differently.
const shellWords = " . : alias bg bind break builtin caller case cd " +
	"command compgen complete compopt continue coproc declare dirs" +
	" disown do done echo elif else enable esac eval exec exit export " +
	"false fc fg fi for function getopts hash help history if in" +
	" jobs kill let local logout mapfile popd printf pushd pwd read " +
	"readarray readonly return select set shift shopt source" +
	" suspend test then time times trap true type typeset ulimit umask unalias unset until wait while "

// shellVariables are those that bash acts on, changes or drops as it starts, beside those with shellPrefixes.
const shellVariables = " _ DIRSTACK ENV EPOCHREALTIME EPOCHSECONDS EUID " +
	"EXECIGNORE FUNCNAME GROUPS HISTCMD HOSTNAME IFS LINENO OLDPWD OPTERR OPTIND" +
	" PIPESTATUS POSIXLY_CORRECT POSIX_PEDANTIC PPID PS1 PS2 PS4 RANDOM " +
	"SECONDS SHELLOPTS SHLVL SRANDOM SSH2_CLIENT SSH_CLIENT UID "

var shellPrefixes = []string{"BASH", "COMP_", "LC_ALL", "LD_PRELOAD", "LD_AUDIT", "LD_DEBUG"}

// withoutShell returns the program that the shell would exec, if the script is one simple command with nothing
// to expand. Starting that directly saves the shell's start-up, and lets Python start warm. The program gets
// the variables that the shell would have added. A builtin, a script file, a failure, or a variable that bash
// acts on still goes through the shell.
func withoutShell(shell proc.Program, script string, env map[string]string) (direct proc.Program, ok bool) {
	words, ok := plainWords(script)
	if !ok || len(script) > maxArgLen || strings.Contains(shellWords, " "+words[0]+" ") ||
		strings.ContainsAny(words[0], "=%") ||
		env["PWD"] != shell.Dir || slices.ContainsFunc(strings.Split(env["PATH"], ":"), isUnusualPathEntry) {
		return direct, false
	}
	for name := range env {
		if strings.Contains(shellVariables, " "+name+" ") ||
			slices.ContainsFunc(shellPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return direct, false
		}
	}
	direct, env = shell, maps.Clone(env)
	var err error
	// Leave it to the shell to report a missing program, and to run a script that has no #! line.
	direct.Path, err = findProgram(words[0], env["PATH"], shell.Dir)
	if err != nil || !isELF(direct.Path) {
		return direct, false
	}
	resolved, _ := filepath.EvalSymlinks(shell.Path)
	switch {
	case path.Base(resolved) == "bash" && strings.Contains(words[0], "/"):
		env["SHLVL"], env["_"] = "0", words[0]
	case path.Base(resolved) == "bash":
		env["SHLVL"], env["_"] = "0", direct.Path
	case path.Base(resolved) == "busybox" && wire.IsPython(direct.Path):
		// It has programs of its own under most other names.
		env["SHLVL"] = "1"
	default:
		return direct, false
	}
	direct.Argv, direct.Env = words, wire.Environ(env)
	return direct, true
}

// plainWords splits a script that has only words, none of which a shell would expand.
func plainWords(script string) (words []string, ok bool) {
	const literal = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%"
	var word strings.Builder
	inWord := false
	for rest := strings.TrimSuffix(script, "\n") + " "; rest != ""; {
		part, size := rest[:1], 1
		first := rest[0]
		switch {
		case first == ' ':
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord, rest = false, rest[1:]
			continue
		case first == '\'' || first == '"':
			var closed bool
			part, _, closed = strings.Cut(rest[1:], part)
			if !closed || first == '"' && strings.ContainsAny(part, "$`\\") {
				return nil, false
			}
			size = len(part) + 2
		case strings.HasPrefix(rest, `\'`):
			part, size = "'", 2
		case !strings.Contains(literal, part):
			return nil, false
		}
		word.WriteString(part)
		inWord, rest = true, rest[size:]
	}
	return words, len(words) > 0
}

func isELF(name string) bool {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	return elfheader.Architecture(file) != ""
}

// isUnusualPathEntry is true of an entry of PATH that a shell could expand,
// search or report otherwise than findProgram.
func isUnusualPathEntry(dir string) bool {
	return !path.IsAbs(dir) || path.Clean(dir) != strings.TrimSuffix(dir, "/")
}
