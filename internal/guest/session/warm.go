//go:build linux

package session

import (
	"io"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A WarmStart stands in for a command that is one plain call of Python. That changes nothing in a shell but $?,
// so the guest can start it warm, if the shell would pass on nothing besides its directory and variables.
type WarmStart struct {
	// Name is the command's first word.
	Name string
	// Launch returns an error unless the program has started.
	Launch func(dir string, env map[string]string, streams []*os.File) (*proc.Process, error)
}

// startWarm returns nil if the shell must run the command. asked says that the shell has run a script meanwhile.
func (sh *shell) startWarm(
	start *WarmStart, request wire.Command, fresh bool,
) (_ *proc.Process, _ proctable.Streams, asked bool) {
	var none proctable.Streams
	if start == nil || !sh.bash || request.Env["BASH_ENV"] != "" { // whose output would be lost
		return nil, none, false
	}
	// As a command of its own, the question also gives the shell the request's directory and variables.
	question := request
	question.Script, question.HasStdin = `\__spaces_unchanged `+quote(start.Name), false
	command, streams, err := sh.begin(question, fresh, func() {})
	if err != nil {
		return nil, none, false
	}
	defer wire.CloseFiles(streams.Stdout, streams.Stderr)
	select {
	case <-command.Done():
	case <-time.After(startTimeout):
		command.KillTree()
	}
	_ = streams.Stdout.SetReadDeadline(time.Now().Add(time.Second))
	answer, _ := io.ReadAll(io.LimitReader(streams.Stdout, 2))
	env, ok := sh.state.Load().variables()
	if string(answer) != "y" || !ok || env["PWD"] == "" {
		return nil, none, true
	}
	dir := env["PWD"]
	maps.Copy(env, request.Session.Env)
	process, ours, err := proctable.Launch(
		proctable.StdioConfig{Stdin: request.HasStdin, Stderr: true, Owner: sh.account},
		func(theirs []*os.File) (*proc.Process, error) { return start.Launch(dir, env, theirs) })
	if err != nil {
		return nil, none, true
	}
	sh.spawner.CountAsLoan(sh.process, process)
	return process, ours, true
}

// isVariableName reports whether bash can have a variable of this name.
func isVariableName(name string) bool {
	const characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"
	return name != "" && name[0] > '9' && strings.Trim(name, characters) == ""
}

// variables returns the environment of a bash's programs, if that is easy to read.
func (s *state) variables() (_ map[string]string, ok bool) {
	// bash passes on the names that it cannot use, and does not list them.
	env := maps.Clone(s.env)
	maps.DeleteFunc(env, func(name, _ string) bool { return isVariableName(name) })
	for line := range strings.Lines(s.script) {
		// Each must be a line of bash's export -p with no escapes. A variable with no value is not passed on.
		export, isExport := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "declare -x ")
		name, quoted, hasValue := strings.Cut(export, "=")
		value := strings.Trim(quoted, `"`)
		isPlain := quoted == `"`+value+`"` && !strings.ContainsAny(value, `"\`)
		if !isExport || !isVariableName(name) || hasValue && !isPlain {
			return nil, false
		}
		if hasValue {
			env[name] = value
		}
	}
	return env, len(s.script) <= maxStateBytes
}
