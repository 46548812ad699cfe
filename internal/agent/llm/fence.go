package llm

import (
	"errors"
	"strings"
)

// A linePosition is where a line of Markdown stands.
type linePosition int

const (
	inProse linePosition = iota
	opensFence
	inFence
	closesFence
)

// A fenceTracker follows Markdown's fenced code blocks, line by line.
type fenceTracker struct {
	// marker is the open block's run of backticks or tildes.
	marker, indent, language string
}

func (f *fenceTracker) feed(line string) linePosition {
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
		*f = fenceTracker{
			marker: bare[:len(bare)-len(info)], indent: line[:strings.Index(line, bare)], language: language,
		}
		return opensFence
	}
	if strings.HasPrefix(bare, f.marker) && strings.Trim(bare, f.marker[:1]) == "" {
		f.marker = ""
		return closesFence
	}
	return inFence
}

// A section is a fenced block, or the prose between two.
type section struct {
	fenced         bool
	language, text string
}

// mayEndInString reports whether a block's closing fence could be a line of a multi-line string or a
// here-document in the program. Models seldom lengthen the outer fence as Markdown requires.
func (s section) mayEndInString() bool {
	switch s.language {
	case "python", "py", "python3":
		return strings.Count(s.text, `"""`)%2 == 1 || strings.Count(s.text, "'''")%2 == 1
	case "sh", "bash", "shell":
		return strings.Contains(s.text, "<<")
	}
	return false
}

// splitSections leaves out blank prose. It fails unless the end of every block is clear, since half of a
// program must not run. Its errors are worded for the model.
func splitSections(text string) (sections []section, err error) {
	var fences fenceTracker
	var body strings.Builder
	end := func(s section) {
		s.text = body.String()
		if s.fenced || strings.TrimSpace(s.text) != "" {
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
			if len(sections) > 0 && sections[len(sections)-1].mayEndInString() {
				return nil, errors.New("it is not clear where a fenced block ends")
			}
			end(section{})
		case closesFence:
			end(section{fenced: true, language: fences.language})
		}
	}
	if fences.marker != "" {
		return nil, errors.New("a fenced block is never closed")
	}
	end(section{})
	return sections, nil
}
