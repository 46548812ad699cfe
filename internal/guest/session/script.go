//go:build linux

package session

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/wire"
)

// scriptRoot is writable on every backend and under a read-only workspace, and is in no snapshot.
const scriptRoot = "/dev/shm"

// The suffixes of a command's FIFOs.
const stdoutSuffix, stderrSuffix = ".1", ".2"

// A script is the file that a shell sources to run one command, in a private directory with that command's FIFOs.
type script struct {
	dir, path string
	// writers keep the FIFOs from reading as ended before the shell has opened them.
	writers []*os.File
}

// create makes the files. The caller calls remove, even after an error.
func (s *script) create(text func(path string) string) (streams proctable.Streams, err error) {
	if s.dir, err = os.MkdirTemp(scriptRoot, ".session-"); err != nil {
		return streams, err
	}
	s.path = s.dir + "/command"
	content := text(s.path)
	file, err := open(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return streams, err
	}
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return streams, err
	}
	if streams.Stdout, err = s.openFIFO(s.path + stdoutSuffix); err != nil {
		return streams, err
	}
	streams.Stderr, err = s.openFIFO(s.path + stderrSuffix)
	return streams, err
}

func (s *script) openFIFO(path string) (reader *os.File, err error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	if reader, err = open(path, os.O_RDONLY); err != nil {
		return nil, err
	}
	writer, err := open(path, os.O_WRONLY)
	if err != nil {
		return reader, err
	}
	s.writers = append(s.writers, writer)
	return reader, nil
}

// open follows no link. The directory is the workload's, which could swap in one to the guest's own files in /proc.
func open(path string, flags int) (*os.File, error) {
	return os.OpenFile(path, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
}

func (s *script) remove() error {
	wire.CloseFiles(s.writers...)
	return os.RemoveAll(s.dir)
}

// scriptText returns what runs a request in the shell as it is now. It is one line, but for those in quotes,
// so that errors give the line numbers of the command. `\command` passes over aliases and functions, and
// keeps an error in a special builtin from ending the script.
func (sh *shell) scriptText(request wire.Command, tag proc.Tag, path string, fresh bool) string {
	var text strings.Builder
	begin := fmt.Sprintf(`\__spaces_begin %d %d && :; `, tag.Ulimit(), sh.status)
	if fresh { // as bash -c does
		text.WriteString(begin + `[ -z "${BASH_VERSION-}" ] || [ ! -f "${BASH_ENV-}" ] || . "$BASH_ENV" </dev/null; `)
	}
	if fresh && sh.bash && request.Session.CatchExit {
		text.WriteString(`exit() { \__spaces_exit "${1-$?}"; }; `)
	}
	if sh.bash && request.Session.CatchExit {
		text.WriteString(`\command set +eux +o pipefail; `)
	}
	writeChanges(&text, sh.env, request.Env)
	if request.Session.ChangeDir {
		fmt.Fprintf(&text, `\command cd %s 2>>%s || return; `, quote(request.Dir), path+stderrSuffix)
	}
	text.WriteString(begin)
	for _, name := range slices.Sorted(maps.Keys(request.Session.Env)) { // which the host has found to be plain names
		fmt.Fprintf(&text, "%s=%s ", name, quote(request.Session.Env[name]))
	}
	stdin := os.DevNull
	if request.HasStdin {
		stdin = "/proc/self/fd/2"
	}
	fmt.Fprintf(&text, "\\command eval %s <%s >>%s 2>>%s\n",
		quote(evalText(request.Script)), stdin, path+stdoutSuffix, path+stderrSuffix)
	return text.String()
}

// writeChanges writes the commands that take a shell from one environment to another.
func writeChanges(text *strings.Builder, before, after map[string]string) {
	for name := range before {
		if _, kept := after[name]; !kept {
			fmt.Fprintf(text, `\command unset %s; `, quote(name))
		}
	}
	for name, value := range after {
		if old, had := before[name]; !had || old != value {
			fmt.Fprintf(text, `\command export %s; `, quote(name+"="+value))
		}
	}
}

// evalText keeps bash's eval from taking the text for an option.
func evalText(command string) string {
	if strings.HasPrefix(command, "-") {
		return " " + command
	}
	return command
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
