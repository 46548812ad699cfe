// Package shellrule matches the commands of a bash script against a policy's patterns.
//
// A script is read in two ways. For a block list the reading is lenient: it
// guesses at variables, and passes over a command whose name it cannot tell. For
// an allow list it is strict: it guesses nothing, and records a doubt for each
// thing that cannot be known before the script runs. Any doubt fails the list.
package shellrule

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Script is a parsed command line. It is immutable.
type Script struct {
	source    string
	file      *syntax.File // nil for an argv
	argv      []word
	env       map[string]string
	stdin     string
	commands  []command // from the lenient reading
	runsInput bool
	inSession bool
}

// A Finding is a command that a rule applies to.
type Finding struct {
	// Command is as written, shortened.
	Command string
	// Pattern is the one that matched. Outside leaves it empty.
	Pattern string
	// Doubt says why, if the answer cannot be known before the command runs.
	Doubt string
}

// A command is one that a script may run, or with no args, a doubt about some other part of it.
type command struct {
	source string
	args   []word
	doubt  string
	role   role
}

// A role says what an allow list asks of a command.
type role uint8

const (
	program    role = iota // a pattern must cover it
	exempt                 // a harmless builtin, or a call of the script's own function
	scriptFile             // a pattern must cover it and name the file
	definition             // of a function, which no pattern may name
)

var errNUL = errors.New("the command holds a NUL byte")

// Parse reads a bash script that will run with env. Its error is a syntax error
// with its position, or says which bound the script exceeds.
func Parse(script string, env map[string]string) (*Script, error) {
	return ParseWithInput(script, "", env)
}

// ParseWithInput also takes the script's standard input, which is read only if a shell would run it.
func ParseWithInput(script, stdin string, env map[string]string) (*Script, error) {
	if strings.Contains(script, hole) {
		return nil, errNUL
	}
	file, err := parse(script, syntax.LangBash)
	if err != nil {
		return nil, err
	}
	return readLeniently(&Script{source: script, file: file, env: env, stdin: stdin})
}

// FromArgv reads a program that is started with no shell.
func FromArgv(argv []string, env map[string]string) (*Script, error) {
	s := &Script{source: strings.Join(argv, " "), env: env}
	if strings.Contains(s.source, hole) {
		return nil, errNUL
	}
	for _, arg := range argv {
		s.argv = append(s.argv, word{text: arg})
	}
	return readLeniently(s)
}

func readLeniently(s *Script) (*Script, error) {
	r := s.read(false)
	if r.err != nil {
		return nil, r.err
	}
	s.commands, s.runsInput = r.commands, r.runsInput
	return s, nil
}

// InSession returns the script as one of many in a shell, where the others may have set any variable.
func (s *Script) InSession() *Script {
	shared := *s
	shared.inSession = true
	return &shared
}

// RunsInput reports whether a shell in the script reads commands from an input that is not known.
func (s *Script) RunsInput() bool { return s.runsInput }

func (s *Script) read(strict bool) *reader {
	r := &reader{strict: strict, env: s.env, source: s.source, at: s.source, commands: make([]command, 0, 4)}
	if strict {
		r.checkEnv()
	} else {
		r.input.given = s.stdin
	}
	if s.file != nil {
		r.shellBody(s.file)
	} else {
		r.run(s.argv, false)
	}
	if strict {
		r.checkUses(s.inSession)
	}
	return r
}

// Matching returns the first command that surely matches a pattern, or else the
// first that may, because its name matches and an argument is unknown.
func (s *Script) Matching(patterns []Pattern) (Finding, bool) {
	if slices.ContainsFunc(patterns, Pattern.isAll) && strings.TrimSpace(s.source) != "" {
		return Finding{Command: shorten(s.source), Pattern: "*"}, true
	}
	var possible Finding
	for _, c := range s.commands {
		for i := range patterns {
			p := &patterns[i]
			switch p.matches(c.args) {
			case yes:
				return Finding{Command: shorten(c.source), Pattern: p.text}, true
			case maybe:
				if possible.Doubt == "" {
					possible = Finding{
						shorten(c.source), p.text, "a variable, a glob or its input may supply what the pattern names",
					}
				}
			}
		}
	}
	return possible, possible.Doubt != ""
}

// Outside returns the first command that no pattern surely covers, or the first
// thing that cannot be known before the script runs.
func (s *Script) Outside(patterns []Pattern) (Finding, bool) {
	if slices.ContainsFunc(patterns, Pattern.isAll) {
		return Finding{}, false
	}
	r := s.read(true)
	for _, c := range r.commands {
		if !c.allowedBy(patterns) {
			return Finding{Command: shorten(c.source), Doubt: c.doubt}, true
		}
	}
	if r.err != nil {
		return Finding{Command: shorten(s.source), Doubt: r.err.Error()}, true
	}
	return Finding{}, false
}

func (c command) allowedBy(patterns []Pattern) bool {
	switch {
	case c.args == nil:
		return false
	case c.role == exempt:
		return true
	case c.role == definition:
		return !slices.ContainsFunc(patterns, func(p Pattern) bool { return p.name == c.args[0].text })
	}
	return slices.ContainsFunc(patterns, func(p Pattern) bool {
		return p.covers(c.args) && (c.role != scriptFile || slices.ContainsFunc(p.tokens, token.isOperand))
	})
}

func shorten(text string) string {
	const most = 120
	text = strings.TrimSpace(text)
	if len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
