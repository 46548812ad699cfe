// Package terminal is the user's end of a chat: the transcript, the prompt and
// questions. No text that it is given can send a control sequence to a terminal.
package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

// A Style is the parameter of a terminal's SGR sequence.
type Style string

// The styles.
const (
	Plain   Style = ""
	Faint   Style = "2"
	Failed  Style = "31"
	Done    Style = "32"
	Warning Style = "33"
	Code    Style = "36"
)

// A Screen shows the transcript. Its methods may run at once, and wait while a question is open.
type Screen struct {
	// Out gets the transcript, and Notes what is said beside it.
	Out, Notes io.Writer
	Color      bool
	// Width returns the number of columns now.
	Width func() int

	mu      sync.Mutex
	midLine bool
	style   Style
	err     error
}

// Err returns the first failure to write the transcript.
func (s *Screen) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Stream shows a piece of running text. A change of style begins a new line.
func (s *Screen) Stream(style Style, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if style != s.style {
		s.endLineLocked()
	}
	s.style = style
	if text != "" {
		s.writeLocked(s.paint(style, termtext.Block(text)))
		s.midLine = !strings.HasSuffix(text, "\n")
	}
}

// EndLine ends running text.
func (s *Screen) EndLine() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLineLocked()
}

// Line adds a line to the transcript, unwrapped, so that a URL or a path in it can be copied.
func (s *Screen) Line(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLineLocked()
	s.writeLocked(termtext.Line(fmt.Sprintf(format, args...)) + "\n")
}

// Note says something beside the transcript.
func (s *Screen) Note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLineLocked()
	fmt.Fprintln(s.Notes, "spaces:", termtext.Line(fmt.Sprintf(format, args...)))
}

// Box shows text in a frame with a title.
func (s *Screen) Box(style Style, title, text string) {
	const frame, narrowest = len("| ") + len(" |"), 20
	inner := max(s.Width(), narrowest) - frame
	title = ansi.Truncate(termtext.Line(title), inner-2, "…")
	var box strings.Builder
	fmt.Fprintln(&box, s.paint(style, "╭─ "+title+" "+strings.Repeat("─", inner-1-ansi.StringWidth(title))+"╮"))
	text = strings.ReplaceAll(termtext.Block(strings.TrimRight(text, "\r\n")), "\t", "    ")
	if text != "" {
		side := s.paint(style, "│")
		for line := range strings.SplitSeq(ansi.Hardwrap(text, inner, true), "\n") {
			fmt.Fprintln(&box, side, line+strings.Repeat(" ", max(0, inner-ansi.StringWidth(line))), side)
		}
	}
	fmt.Fprintln(&box, s.paint(style, "╰"+strings.Repeat("─", inner+2)+"╯"))

	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLineLocked()
	s.writeLocked(box.String())
}

func (s *Screen) paint(style Style, text string) string {
	if !s.Color || style == Plain {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[m"
}

func (s *Screen) endLineLocked() {
	if s.midLine {
		s.writeLocked("\n")
	}
	s.midLine = false
}

func (s *Screen) writeLocked(text string) {
	_, err := io.WriteString(s.Out, text)
	s.err = cmp.Or(s.err, err)
}
