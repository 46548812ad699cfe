package build

import (
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/agent-spaces/spaces/protocol"
)

// maxVariableBytes bounds what one instruction takes from variables, and all of a stage's ARG or ENV.
// Each line of ENV A=$A$A would otherwise double the server's memory.
const maxVariableBytes = 1 << 20

var errVariablesTooLarge = protocol.Errorf(protocol.CodeTooLarge,
	"the variables come to over %d MiB; put large values in files", maxVariableBytes>>20)

// maxPatternBytes bounds a Dockerfile's words that match a pattern, with their variables. A match takes as long as
// the sizes of the pattern and the value multiplied, and cannot be cancelled.
const maxPatternBytes = 16 << 10

var anyPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^}:+?-]+[#%/]|\$\{[?-][#%/]`) })

// ${NAME//FROM/TO} multiplies the sizes of the value and of TO, so it is taken only where that is short and literal.
var (
	anyReplacement   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^}/:]*//`) })
	plainReplacement = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\$\{\w+//[^$}"'\\\x60]{0,32}\}`)
	})
)

// An expander substitutes variables in the words of one instruction.
type expander struct {
	file *dockerfile
	lex  *shell.Lex
	// scopes are searched in order.
	scopes []map[string]string
	used   int
	// hasPattern describes the word in progress.
	hasPattern bool
}

func (d *dockerfile) expander(scopes ...map[string]string) *expander {
	return &expander{file: d, lex: shell.NewLex(d.escape), scopes: scopes}
}

// Get is for the lexer.
func (e *expander) Get(name string) (string, bool) {
	for _, scope := range e.scopes {
		if value, ok := scope[name]; ok && e.used <= maxVariableBytes && e.mayMatch(value) {
			e.used += len(value)
			return value, true
		}
	}
	return "", false
}

// mayMatch counts a part of the word in progress, and reports whether that is still within maxPatternBytes.
func (e *expander) mayMatch(text string) bool {
	if e.hasPattern {
		e.file.patternBytes += len(text)
	}
	return e.file.patternBytes <= maxPatternBytes
}

// Keys is for the lexer.
func (e *expander) Keys() (names []string) {
	for _, scope := range e.scopes {
		names = slices.AppendSeq(names, maps.Keys(scope))
	}
	return names
}

func (e *expander) expand(word string) (string, error) {
	if len(anyReplacement().FindAllString(word, -1)) != len(plainReplacement().FindAllString(word, -1)) {
		return "", unsupported("${NAME//FROM/TO} with a variable, a quote or over 32 characters in it",
			"do it in a RUN")
	}
	e.hasPattern = anyPattern().MatchString(word)
	var expanded string
	var err error
	if e.mayMatch(word) {
		expanded, _, err = e.lex.ProcessWord(word, e)
	}
	switch {
	case e.file.patternBytes > maxPatternBytes:
		return "", protocol.Errorf(protocol.CodeTooLarge, "the words with ${NAME#...}, ${NAME%%...} or ${NAME/...} "+
			"come to over %d KiB; do it in a RUN, or quote a here-document's name", maxPatternBytes>>10)
	case e.used > maxVariableBytes:
		return "", errVariablesTooLarge
	case err != nil:
		return "", invalid("%v", err)
	}
	return expanded, nil
}

func (e *expander) expandAll(words ...*string) (err error) {
	for _, word := range words {
		if *word, err = e.expand(*word); err != nil {
			return err
		}
	}
	return nil
}

// expandHeredoc leaves quotes as they are.
func (e *expander) expandHeredoc(text string) (string, error) {
	e.lex.SkipProcessQuotes = true
	defer func() { e.lex.SkipProcessQuotes = false }()
	return e.expand(text)
}

func checkSize(variables map[string]string) error {
	size := 0
	for name, value := range variables {
		size += len(name) + len(value)
	}
	if size > maxVariableBytes {
		return errVariablesTooLarge
	}
	return nil
}
