package policy

import (
	"errors"
	"math/bits"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-spaces/spaces/protocol"
)

// The directories that every space has.
const (
	workspace = "/workspace"
	tmp       = "/tmp"
	agentHome = "/home/agent"
	rootHome  = "/root"
)

// A rootedPath is an absolute path, with the directories that patterns are relative to.
type rootedPath struct {
	path    string
	isDir   bool
	workdir string
	// top is the one of the space's own directories that holds the path, and else empty.
	top string
}

func splitPath(path string, isDir bool, workdir string) rootedPath {
	at := rootedPath{path: path, isDir: isDir || path == "/", workdir: workdir}
	for _, dir := range [...]string{workspace, tmp, agentHome, rootHome, workdir} {
		if within(path, dir) {
			at.top, at.isDir = dir, isDir || path == dir
			break
		}
	}
	return at
}

// within reports whether a path is dir or lies below it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func isHome(dir string) bool {
	name, ok := strings.CutPrefix(dir, "/home/")
	return dir == rootHome || ok && !strings.Contains(name, "/")
}

// An anchor says where a pattern starts.
type anchor int

const (
	// anywhere is for a pattern that matches at any depth. The names of the space's own directories do not count.
	anywhere anchor = iota
	atWorkdir
	atRoot
	// atWorkdirAndRoot is for the like of /data, which git reads from the project and a shell from the root.
	atWorkdirAndRoot
	// atHome is the home directory of every user, since a file call can name any.
	atHome
)

// usualDirs has the directories at which patterns start in a space with the default workdir and user.
var usualDirs = map[anchor][]string{
	atWorkdir: {workspace}, atRoot: {"/"}, atWorkdirAndRoot: {"/", workspace}, atHome: {agentHome},
}

const (
	anyDepth       = "**"
	globCharacters = `*?[\`
	// maxSegments leaves room in a stateSet for those that parsePathRule adds.
	maxSegments = 60
)

// A pathRule is one line of a .gitignore.
type pathRule struct {
	anchor           anchor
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
	text, rule.dirOnly = strings.CutSuffix(text, "/")
	first, _, _ := strings.Cut(strings.TrimLeft(text, "/"), "/")
	switch {
	case protocol.InHome(text):
		rule.anchor, text = atHome, text[1:]
	case within(text, workspace) || within(text, tmp) || within(text, agentHome):
		rule.anchor = atRoot
	case strings.HasPrefix(text, "/") && first != "" && first != "." && !strings.ContainsAny(first, globCharacters):
		rule.anchor = atWorkdirAndRoot
	case text == "" || text == "." || strings.Contains(text, "/") && !strings.HasPrefix(text, anyDepth+"/"):
		rule.anchor = atWorkdir
	default:
		rule.segments = []string{anyDepth}
	}
	for segment := range strings.SplitSeq(text, "/") {
		switch {
		case segment == "" || segment == ".":
		case segment == "..":
			return rule, errors.New(
				"it holds .., which no cleaned path does; give the absolute path")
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

// startsAt reports whether the rule's first segment is for the names in dir, which is on the way to a path.
// With ownOnly, a pattern for any depth holds only in the space's own directories.
func (r *pathRule) startsAt(dir string, at rootedPath, ownOnly bool) bool {
	switch r.anchor {
	case atWorkdir:
		return dir == at.workdir
	case atRoot:
		return dir == "/"
	case atWorkdirAndRoot:
		return dir == at.workdir || dir == "/"
	case atHome:
		return isHome(dir)
	}
	return dir == at.top || dir == "/" && at.top == "" && !ownOnly
}

// descend goes from the root down to a path, and gives visit the last rule
// that matches at each level where one does, until visit returns false. It
// reports whether a rule that is not negated could match further down.
func descend(rules []pathRule, at rootedPath, ownOnly bool, visit func(rule int) bool) (mayMatchBelow bool) {
	states := make([]stateSet, len(rules))
	for dir, rest := "/", at.path[1:]; ; {
		for i := range rules {
			if rules[i].startsAt(dir, at, ownOnly) {
				states[i] |= rules[i].skipAnyDepth(1)
			}
		}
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
		dir = strings.TrimSuffix(at.path[:len(at.path)-len(rest)], "/")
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
	descend(rules, at, false, func(i int) bool {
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
	mayMatchBelow := descend(rules, at, true, func(i int) bool {
		matched, negated = true, rules[i].negated
		return !negated
	})
	return !negated && (matched || at.isDir && mayMatchBelow)
}
