package shellrule

import (
	"cmp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (r *reader) redirection(n *syntax.Redirect) {
	if n.N != nil && strings.HasPrefix(n.N.Value, "{") {
		r.assign(strings.Trim(n.N.Value, "{}"), word{text: "10"})
	}
	r.walk(n.Word)
	if r.strict && n.Op == syntax.DplOut {
		if target := r.value(n.Word); strings.ContainsAny(target.text, "$`(*?["+hole) {
			r.doubt("bash expands the word after >& twice")
		}
	}
	if n.Hdoc == nil {
		return
	}
	if r.strict && !quotedDelimiter(n) {
		// Bash joins continued lines and finds the delimiter before it reads any substitution.
		ambiguous := strings.Contains(r.text(n.Hdoc), "\\\n")
		for _, part := range n.Hdoc.Parts {
			_, literal := part.(*syntax.Lit)
			ambiguous = ambiguous || !literal && strings.Contains(r.text(part), "\n")
		}
		if ambiguous {
			r.doubt(doubtAmbiguous)
		}
	}
	r.walkQuoted(n.Hdoc.Parts)
}

func quotedDelimiter(n *syntax.Redirect) bool {
	delimiter := n.Word.Lit()
	return delimiter == "" || strings.Contains(delimiter, `\`)
}

// standardInput returns the text that the current command reads.
func (r *reader) standardInput() string {
	text := cmp.Or(r.input.given, hole)
	if !r.strict && r.input.pipedFrom != nil {
		text = r.output(r.input.pipedFrom)
	}
	if r.input.redirected != nil {
		text = r.redirectedInput(r.input.redirected, text)
	}
	return text
}

func (r *reader) redirectedInput(s *syntax.Stmt, text string) string {
	for _, n := range s.Redirs {
		switch {
		case n.N != nil && strings.Trim(n.N.Value, "0") != "":
		case n.Op == syntax.WordHdoc:
			text = r.value(n.Word).text
		case n.Hdoc != nil && quotedDelimiter(n):
			text = n.Hdoc.Lit()
		case n.Hdoc != nil && r.strict && strings.Contains(r.text(n.Hdoc), `\`):
			text = hole
		case n.Hdoc != nil:
			text = r.unsplit(n.Hdoc.Parts, true).text
		case n.N != nil || strings.HasPrefix(n.Op.String(), "<"):
			text = hole
		}
		if n.Op == syntax.DashHdoc {
			lines := strings.Split(text, "\n")
			for i := range lines {
				lines[i] = strings.TrimLeft(lines[i], "\t")
			}
			text = strings.Join(lines, "\n")
		}
	}
	return text
}
