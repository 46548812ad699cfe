package llm

import (
	"cmp"
	"regexp"
	"strings"
	"sync"
)

// A place is where a line of Markdown stands.
type place int

const (
	inProse place = iota
	opensFence
	inFence
	closesFence
)

// A fenceTracker follows fenced blocks line by line. Unlike Markdown, it does
// not let backticks end a block from inside a program's multi-line string,
// since models seldom lengthen the fence as they should.
type fenceTracker struct {
	// marker is the open block's run of backticks or tildes.
	marker, indent, language string
	// literalEnd ends the Python string or the here-document that is open.
	literalEnd string
	// nesting holds the shell's open quotes and parentheses, innermost last.
	nesting []byte
}

// arithmetic stands in nesting for a parenthesis within which << is a shift.
const arithmetic = 'a'

// hereDocument captures the delimiter of a here-document, or else matches the operator of a here-string.
var hereDocument = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^<<(?:<|-?\s*['"\\]?([A-Za-z_][\w.-]*)['"]?)`)
})

func (f *fenceTracker) feed(line string) place {
	bare := strings.TrimSpace(line)
	if f.marker == "" {
		if !strings.HasPrefix(bare, "```") && !strings.HasPrefix(bare, "~~~") {
			return inProse
		}
		info := strings.TrimLeft(bare, bare[:1])
		if strings.Contains(info, "`") {
			return inProse
		}
		language, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(info)), " ")
		*f = fenceTracker{marker: bare[:len(bare)-len(info)], indent: line[:strings.Index(line, bare)], language: language}
		return opensFence
	}
	if f.literalEnd == "" && strings.HasPrefix(bare, f.marker) && strings.Trim(bare, f.marker[:1]) == "" {
		f.marker = ""
		return closesFence
	}
	switch f.language {
	case "python", "py", "python3":
		f.followPython(line)
	case "sh", "bash", "shell":
		f.followShell(bare)
	}
	return inFence
}

func (f *fenceTracker) followShell(line string) {
	if f.literalEnd != "" {
		if f.literalEnd == line {
			f.literalEnd = ""
		}
		return
	}
	for i := 0; i < len(line); i++ {
		var within byte
		if len(f.nesting) > 0 {
			within = f.nesting[len(f.nesting)-1]
		}
		quoted := within == '"' || within == '\''
		switch c := line[i]; {
		case quoted && c == within, !quoted && within != 0 && c == ')':
			f.nesting = f.nesting[:len(f.nesting)-1]
		case within == '\'':
		case c == '\\':
			i++
		case c == '(' && (!quoted || strings.HasSuffix(line[:i], "$")):
			if within == arithmetic || strings.HasPrefix(line[i:], "((") {
				c = arithmetic
			}
			f.nesting = append(f.nesting, c)
		case quoted, within == arithmetic:
		case c == '"' || c == '\'':
			f.nesting = append(f.nesting, c)
		case c == '#' && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t'):
			return
		case c == '<':
			if match := hereDocument().FindStringSubmatch(line[i:]); match != nil {
				f.literalEnd = cmp.Or(f.literalEnd, match[1])
				i += len(match[0]) - 1
			}
		}
	}
}

func (f *fenceTracker) followPython(line string) {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case f.literalEnd == "" && c == '#':
			return
		case f.literalEnd == "" && (c == '"' || c == '\''):
			if f.literalEnd = line[i : i+1]; strings.HasPrefix(line[i:], strings.Repeat(f.literalEnd, 3)) {
				f.literalEnd = line[i : i+3]
				i += 2
			}
		case c == '\\':
			i++
		case f.literalEnd != "" && strings.HasPrefix(line[i:], f.literalEnd):
			i += len(f.literalEnd) - 1
			f.literalEnd = ""
		}
	}
	if len(f.literalEnd) == 1 {
		f.literalEnd = "" // Only triple quotes outlive their line.
	}
}

// A section is a fenced block, or the prose between two.
type section struct {
	fenced         bool
	language, text string
}

// splitSections leaves out blank prose. It reports whether the last fence was closed.
func splitSections(text string) (sections []section, closed bool) {
	var fences fenceTracker
	var body strings.Builder
	end := func(s section) {
		if s.text = body.String(); s.fenced || strings.TrimSpace(s.text) != "" {
			sections = append(sections, s)
		}
		body.Reset()
	}
	for line := range strings.Lines(text) {
		switch fences.feed(line) {
		case inProse:
			body.WriteString(line)
		case inFence:
			body.WriteString(strings.TrimPrefix(line, fences.indent))
		case opensFence:
			end(section{})
		case closesFence:
			end(section{fenced: true, language: fences.language})
		}
	}
	end(section{})
	return sections, fences.marker == ""
}
