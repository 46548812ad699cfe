package shellrule

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Pattern is a command with flags and arguments. The zero one matches nothing.
type Pattern struct {
	text   string
	name   string // as written, perhaps with a directory
	tokens []token
}

// ParsePattern reads a pattern. "*" matches every command.
func ParsePattern(text string) (Pattern, error) {
	words, err := patternWords(text)
	if err != nil {
		return Pattern{}, err
	}
	for len(words) > 1 && words[len(words)-1].text == "*" { // further arguments are implied
		words = words[:len(words)-1]
	}
	name := words[0].text
	if baseName(name) == "" || name[0] == '-' || strings.ContainsAny(name, " \t\n") {
		return Pattern{}, errors.New("a pattern must begin with a command's name, as in `git push`")
	}
	return Pattern{text: text, name: name, tokens: tokenize(baseName(name), words[1:])}, nil
}

func patternWords(text string) ([]word, error) {
	const longest = 1024
	if len(text) > longest || strings.Contains(text, hole) {
		return nil, fmt.Errorf("a pattern must have at most %d bytes, and no NUL", longest)
	}
	var words []word
	r := &reader{strict: true, source: text}
	for w, err := range syntax.NewParser().WordsSeq(newDepthLimitedReader(text)) {
		if err != nil {
			return nil, fmt.Errorf(
				"a pattern is one command with flags and arguments, with no pipe, list or redirection: %w", err)
		}
		if strings.Trim(r.text(w), `"`) == "$HOME" {
			words = append(words, word{text: "~"})
			continue
		}
		fields := r.fields(nil, w)
		if len(fields) != 1 || fields[0].open() {
			return nil, fmt.Errorf("a pattern cannot hold an expansion such as %s; quote it, or use *", r.text(w))
		}
		words = append(words, word{text: fields[0].text})
	}
	switch {
	case len(words) == 0:
		return nil, errors.New("a pattern cannot be empty; give a command, as in `git push`, or *")
	case strings.Contains(strings.TrimSpace(text), "\n") || strings.Contains(words[0].text, "="):
		return nil, errors.New("a pattern is one command on one line, with no assignment before it")
	}
	return words, nil
}

// String returns the pattern as it was written.
func (p Pattern) String() string { return p.text }

func (p Pattern) isAll() bool { return p.name == "*" && len(p.tokens) == 0 }

// An answer says whether a command matches. The least of several answers is that of them all.
type answer uint8

const (
	no answer = iota
	maybe
	yes
)

// matches is the test of a block list.
func (p *Pattern) matches(args []word) answer {
	name, result := word{text: baseName(args[0].text), glob: args[0].glob}, yes
	wantName := baseName(p.name)
	switch {
	case wantName == "" || name.open():
		return no
	case wildcard(wantName, "*", name.text):
	case name.glob && name.mayBe(wantName):
		name.text, result = wantName, maybe
	default:
		return no
	}
	if len(p.tokens) == 0 {
		return result
	}
	tokens := tokenize(name.text, args[1:])
	files, next, anchored := toolNamed(name.text).files, 0, true
	used := -1 // an unknown word that stands for an operand cannot also stand for a flag
	for _, want := range p.tokens {
		if want.kind == flagToken {
			continue
		}
		ordered := want.isOperand() && !files && want.flag == "" && !strings.ContainsAny(want.text, "/.~*=")
		from := 0
		if ordered {
			from = next
		}
		found, at := findOperand(want, tokens[from:], ordered && anchored)
		if found == maybe && tokens[from+at].single() {
			used = from + at
		}
		if ordered && found != no {
			next = from + at
			if !tokens[next].splits {
				next++
			}
		}
		anchored = anchored && !want.isOperand()
		result = min(result, found)
	}
	for _, want := range p.tokens {
		if want.kind == flagToken {
			result = min(result, findFlag(want.text, tokens, used))
		}
	}
	return result
}

// findOperand looks for an operand or a value. An anchored one is a subcommand, so no other operand may come before it.
func findOperand(want token, tokens []token, anchored bool) (best answer, at int) {
	for i, t := range tokens {
		candidate := t.isOperand() && want.isOperand() || want.flag != "" && t.flag == want.flag || t.splits ||
			want.kind == valueToken && t.isOperand() && t.mayBeFlag()
		if t.kind == flagToken || !candidate {
			continue
		}
		if found := operandMatches(want.text, t.word); found > best {
			best, at = found, i
		}
		if best == yes || anchored && t.isOperand() && t.flag == "" && t.known() && !strings.HasPrefix(t.text, "+") {
			break
		}
	}
	return best, at
}

func operandMatches(want string, w word) answer {
	want, text := clean(want), clean(w.text)
	if wildcard(want, "*", text) || w.glob && clean(strings.TrimSuffix(text, "*")) == want {
		return yes // all that is in a directory counts as the directory
	}
	if w.known() {
		return no
	}
	fixed, _, starred := strings.Cut(want, "*")
	lead := text[:max(0, strings.IndexAny(text, "*?["+hole))]
	if w.mayBe(want) || w.mayBe(want+"/") ||
		starred && w.open() && (strings.HasPrefix(fixed, lead) || strings.HasPrefix(lead, fixed)) {
		return maybe
	}
	return no
}

func findFlag(name string, tokens []token, used int) answer {
	result := no
	for i, t := range tokens {
		switch {
		case t.kind == flagToken && t.text == name:
			return yes
		case i == used || t.kind == flagToken || t.kind == valueToken && !t.splits || !t.mayBeFlag():
		case t.mayBe(name) || t.open() && !strings.ContainsAny(t.text, "/.="):
			result = maybe
		}
	}
	return result
}

func clean(operand string) string {
	if !strings.Contains(operand, "/") || strings.Contains(operand, "://") {
		return operand
	}
	return path.Clean(operand)
}

// covers is the test of an allow list: the command must begin as the pattern does,
// though adjacent flags may come in any order and spelling.
func (p *Pattern) covers(args []word) bool {
	if !p.coversName(args[0].text) {
		return false
	}
	if len(p.tokens) == 0 {
		return true
	}
	name := baseName(args[0].text)
	tokens := tokenize(name, args[1:])
	if toolNamed(name).files {
		return p.coversFiles(tokens)
	}
	wanted := slices.Clone(p.tokens)
	for _, t := range tokens {
		if len(wanted) == 0 {
			break
		}
		run := slices.IndexFunc(wanted, token.isOperand)
		if run < 0 {
			run = len(wanted)
		}
		i := slices.IndexFunc(wanted[:max(run, 1)], t.satisfies)
		switch {
		case i >= 0:
			wanted = slices.Delete(wanted, i, i+1)
		case !t.harmless || !t.single():
			return false
		}
	}
	return len(wanted) == 0
}

func (p *Pattern) coversName(name string) bool {
	if strings.Contains(p.name, "/") {
		return strings.Contains(name, "/") && !strings.Contains(name, "..") &&
			wildcard(path.Clean(p.name), "*", path.Clean(name))
	}
	dir, base := path.Split(name)
	trusted := dir == "" || listed("/bin/ /sbin/ /usr/bin/ /usr/sbin/ /usr/local/bin/ /usr/local/sbin/", dir)
	return trusted && base != "" && wildcard(p.name, "*", base)
}

// coversFiles wants all of the pattern, and if that names operands, no others.
func (p *Pattern) coversFiles(tokens []token) bool {
	for _, want := range p.tokens {
		if !slices.ContainsFunc(tokens, func(t token) bool { return t.satisfies(want) }) {
			return false
		}
	}
	return !slices.ContainsFunc(p.tokens, token.isOperand) || !slices.ContainsFunc(tokens, func(t token) bool {
		return (t.kind != flagToken || !t.single()) && !slices.ContainsFunc(p.tokens, t.satisfies)
	})
}

// satisfies reports whether a token is surely what a pattern's token asks for.
func (t token) satisfies(want token) bool {
	if t.kind != want.kind || t.kind == valueToken && t.flag != want.flag || t.open() {
		return false
	}
	text := clean(t.text)
	if !strings.Contains(want.text, "*") {
		return !t.glob && text == clean(want.text)
	}
	return !t.mayBeFlag() && !strings.HasPrefix(text, "..") && wildcard(clean(want.text), "*", text)
}
