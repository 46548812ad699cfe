package sandboxtest

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// throughShell, at the end of a command, leaves it to the shell. A Python then starts cold.
const throughShell = " #"

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func source(name string) string {
	text, err := programs.ReadFile("programs/" + name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// launcher begins a command that does nothing unless it starts warm, and so may be repeated until it does.
var launcher = "python3 -c " + quote(source("launch.py"))

// python is a command that runs one of the suite's programs.
func (s subject) python(name string, args ...string) protocol.Operation {
	s.Helper()
	return s.pythonCode(source(name), args...)
}

// pythonCode is a command that runs code, which may be hostile.
// It needs no installed package, and starts sooner without.
func (s subject) pythonCode(code string, args ...string) protocol.Operation {
	s.Helper()
	operation := s.hostile("exec python3 -S - " + strings.Join(args, " "))
	if s.warm {
		operation = shell(launcher + " " + strings.Join(args, " "))
	}
	operation.Stdin = code
	return operation
}

// eachStart runs body with its Python programs started cold, and then warm if the backend can.
func (s *suite) eachStart(name string, run func(string, func(subject)), body func(subject)) {
	run(name, body)
	if s.backend.Traits().WarmStarts {
		run(name+"WhenWarm", func(s subject) {
			s.warm = true
			body(s)
		})
	}
}

// inOwnSpace is for eachStart, and gives each run a space of its own.
func (s *suite) inOwnSpace(t *testing.T, options protocol.SpaceOptions) func(string, func(subject)) {
	return func(name string, body func(subject)) { s.test(t, name, options, body) }
}

// untilWarm repeats an attempt until it starts warm, since a parent takes time to start and a slow
// child is given up. Where the subject is not warm, it makes one attempt, which must be cold.
func (s subject) untilWarm(attempt func() protocol.Event) (event protocol.Event) {
	s.Helper()
	eventually(s, "the program starts warm", func() bool {
		event = attempt()
		return event.Warm || !s.warm
	})
	if event.Warm && !s.warm {
		s.Error("a backend that declares no warm starts made one")
	}
	return event
}

// doWarm is untilWarm for an operation that can be repeated.
func (s subject) doWarm(operation protocol.Operation) protocol.Event {
	s.Helper()
	return s.untilWarm(func() protocol.Event { return s.doOnce(operation) })
}
