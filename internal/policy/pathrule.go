package policy

import (
	"errors"
	"math/bits"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A root is a directory that patterns are relative to.
type root string

const (
	workspace root = "/workspace"
	tmp       root = "/tmp"
	home      root = "/home/agent"
	// anywhere is the root of a pattern that is not anchored, and of a path that a link led out of the others.
	anywhere root = ""
)

// A rootedPath is a path, as the names below its root.
type rootedPath struct {
	root  root
	names string
	isDir bool
}

func splitPath(path string, isDir bool) rootedPath {
	for _, r := range [...]root{workspace, tmp, home} {
		if rest, ok := strings.CutPrefix(path, string(r)); ok && (rest == "" || rest[0] == '/') {
			return rootedPath{r, strings.TrimPrefix(rest, "/"), isDir || rest == ""}
		}
	}
	return rootedPath{anywhere, strings.TrimPrefix(path, "/"), isDir}
}

const (
	anyDepth = "**"
	// maxSegments leaves room in a stateSet for those that parsePathRule adds.
	maxSegments = 60
)

// A pathRule is one line of a .gitignore.
type pathRule struct {
	root             root
	segments         []string
	negated, dirOnly bool
}

func parsePathRule(text string) (pathRule, error) {
	var rule pathRule
	for strings.HasSuffix(text, " ") && !strings.HasSuffix(text, `\ `) {
		text = text[:len(text)-1]
	}
	if strings.HasPrefix(text, "#") {
		return rule, errors.New(`it would be a comment; write \# for a name that begins so`)
	}
	text, rule.negated = strings.CutPrefix(text, "!")
	if err := checkGlob(text); err != nil {
		return rule, err
	}
	if text == "~" || strings.HasPrefix(text, "~/") {
		text = string(home) + text[1:]
	}
	text, rule.dirOnly = strings.CutSuffix(text, "/")
	at := splitPath(text, false)
	switch {
	case at.root != anywhere:
		rule.root, text = at.root, at.names
	case text == "" || text == "." || strings.Contains(text, "/") && !strings.HasPrefix(text, anyDepth+"/"):
		rule.root = workspace
	default:
		rule.segments = []string{anyDepth}
	}
	for segment := range strings.SplitSeq(text, "/") {
		switch {
		case segment == "" || segment == ".":
		case segment == "..":
			return rule, errors.New(
				"it holds .., which no cleaned path does; name the path from /workspace, /tmp or ~/")
		case !doublestar.ValidatePattern(segment):
			return rule, errors.New(
				`it has a malformed [class], or ends with a backslash; write \[ for the character itself`)
		case len(segment) > 1 && strings.Trim(segment, "*") == "":
			rule.segments = append(rule.segments, anyDepth)
		default:
			rule.segments = append(rule.segments, segment)
		}
	}
	n := len(rule.segments)
	if n > maxSegments {
		return rule, errors.New("it is nested too deep")
	}
	if n > 0 && rule.segments[n-1] == anyDepth {
		rule.segments = append(rule.segments, "*") // dir/** is what is inside, and not dir
	}
	return rule, nil
}

// checkGlob refuses what would silently match less than its writer meant.
func checkGlob(text string) error {
	if text == "" {
		return errors.New("it is empty")
	}
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\\':
			i++
		case c < ' ':
			return errors.New("it holds a control character; give each pattern as an item of its own")
		case c == '{' || c == '}':
			return errors.New(
				`braces are not expanded; give each pattern as an item of its own, ` +
					`or write \{ and \} for the characters themselves`)
		case strings.HasPrefix(text[i:], "[:") && strings.Contains(text[i:], ":]"):
			return errors.New("named classes are not supported; use a range such as [a-z]")
		}
	}
	return nil
}

// A stateSet has bit i set if the names so far match a rule's first i segments.
// Tracking all those states at once, as an NFA does, keeps matching linear, however many ** there are.
type stateSet uint64

func (r *pathRule) skipAnyDepth(p stateSet) stateSet {
	for i, segment := range r.segments {
		if p&(1<<i) != 0 && segment == anyDepth {
			p |= 2 << i
		}
	}
	return p
}

func (r *pathRule) step(from stateSet, name string) (to stateSet) {
	for rest := from & (1<<len(r.segments) - 1); rest != 0; rest &= rest - 1 {
		if i := bits.TrailingZeros64(uint64(rest)); r.segments[i] == anyDepth {
			to |= 1 << i
		} else if doublestar.MatchUnvalidated(r.segments[i], name) {
			to |= 2 << i
		}
	}
	return r.skipAnyDepth(to)
}

// descend goes from a path's root down to it, and gives visit the last rule
// that matches at each level where one does, until visit returns false. It
// reports whether a rule that is not negated could match further down.
func descend(rules []pathRule, at rootedPath, visit func(rule int) bool) (mayMatchBelow bool) {
	states := make([]stateSet, len(rules))
	for i := range rules {
		if rules[i].root == anywhere || rules[i].root == at.root {
			states[i] = rules[i].skipAnyDepth(1)
		}
	}
	for rest := at.names; ; {
		for i := len(rules) - 1; i >= 0; i-- {
			if states[i]>>len(rules[i].segments) != 0 && (at.isDir || rest != "" || !rules[i].dirOnly) {
				if !visit(i) {
					return false
				}
				break
			}
		}
		if rest == "" {
			break
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		for i := range rules {
			states[i] = rules[i].step(states[i], name)
		}
	}
	for i := range rules {
		mayMatchBelow = mayMatchBelow || !rules[i].negated && states[i]&(1<<len(rules[i].segments)-1) != 0
	}
	return mayMatchBelow
}

// blockedBy returns the rule by which git would ignore a path, or -1.
func blockedBy(rules []pathRule, at rootedPath) int {
	found := -1
	descend(rules, at, func(i int) bool {
		if !rules[i].negated {
			found = i
		}
		return found < 0
	})
	return found
}

// allowedBy reports whether a path is named by rules, lies below one that is,
// or is a directory on the way to one. Unlike in git, a negation holds below a
// directory that matched, since to ignore it would allow more.
func allowedBy(rules []pathRule, at rootedPath) bool {
	matched, negated := false, false
	mayMatchBelow := descend(rules, at, func(i int) bool {
		matched, negated = true, rules[i].negated
		return !negated
	})
	return at.root != anywhere && !negated && (matched || at.isDir && mayMatchBelow)
}
