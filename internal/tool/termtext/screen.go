package termtext

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The screen's size bounds both its memory and the work of any one control sequence.
const (
	// screenRows is how far back the cursor reaches.
	screenRows = 200
	// screenColumns is where a line wraps. Its rows are joined again in the text.
	screenColumns = 4096
	// maxJump is the last column that the cursor can move to where a row has no text.
	maxJump = 256
)

// Render returns what a terminal would show of a program's output, as plain text: a progress bar's last frame,
// and no colours.
func Render(output string) string {
	screen := NewScreen(1 << 30)
	screen.Write(output)
	return screen.Text(1 << 30)
}

// A Screen renders output that comes in pieces, in bounded memory. It obeys carriage returns, backspaces and the
// ECMA-48 sequences that move the cursor or erase, and drops all other controls.
type Screen struct {
	// rows are those that may still change. The rest have scrolled into past.
	rows   []row
	past   excerpt
	cursor position
	saved  position

	state parserState
	// parameters are the first two of a control sequence, and parameter is the index of the one being read.
	parameters [2]int
	parameter  int
	private    bool
}

type position struct{ row, column int }

type row struct {
	// cells holds zero where nothing is written.
	cells []rune
	// wrapped says that the line goes on in the next row.
	wrapped bool
	// redrawn says that trailing blanks are padding, which hides an earlier frame.
	redrawn bool
}

type parserState int

const (
	inText parserState = iota
	inEscape
	inIntermediates // as in ESC ( B
	inSequence      // after ESC [
	inString        // after ESC ] and the like, as for a title or a link
)

// NewScreen returns a screen whose Text can be asked for up to limit bytes.
func NewScreen(limit int) *Screen { return &Screen{rows: make([]row, 1), past: excerpt{limit: limit}} }

// Write takes more output. A piece may end within a control sequence, but not within a character.
func (s *Screen) Write(output string) {
	for _, r := range output {
		switch {
		case r == '\x1b':
			s.state = inEscape
		case r == '\n': // so that a sequence which never ends cannot swallow the rest
			s.state = inText
			s.lineFeed()
		case s.state == inText:
			s.print(r)
		case s.state == inEscape:
			s.escape(r)
		case s.state == inSequence:
			s.sequence(r)
		case s.state == inIntermediates && r > '/', s.state == inString && r == '\a':
			s.state = inText
		}
	}
}

func (s *Screen) print(r rune) {
	switch {
	case r == '\r':
		s.cursor.column = 0
	case r == '\b':
		s.cursor.column = max(0, s.cursor.column-1)
	case r == '\v', r == '\f':
		s.lineFeed()
	case r == '\t' || !unicode.IsControl(r):
		if s.cursor.column == screenColumns {
			s.rows[s.cursor.row].wrapped = true
			s.lineFeed()
		}
		line := &s.rows[s.cursor.row]
		if missing := s.cursor.column + 1 - len(line.cells); missing > 0 {
			line.cells = append(line.cells, make([]rune, missing)...)
		} else {
			line.redrawn = true
		}
		line.cells[s.cursor.column] = r
		s.cursor.column++
	}
}

// lineFeed goes to the first column too, as a terminal's driver has it do.
func (s *Screen) lineFeed() {
	s.cursor = position{row: s.cursor.row + 1}
	switch {
	case s.cursor.row < len(s.rows):
	case len(s.rows) < screenRows:
		s.rows = append(s.rows, row{})
	default:
		top := s.rows[0]
		s.past.addRow(top, true)
		s.rows = append(s.rows[1:], row{cells: top.cells[:0]})
		s.cursor.row--
		s.saved.row--
	}
}

func (s *Screen) escape(r rune) {
	s.state = inText
	switch {
	case r == '[':
		s.state, s.parameters, s.parameter, s.private = inSequence, [2]int{}, 0, false
	case strings.ContainsRune("]PX^_", r):
		s.state = inString
	case r >= ' ' && r <= '/':
		s.state = inIntermediates
	case r == '7':
		s.control('s')
	case r == '8':
		s.control('u')
	case r == 'M':
		s.moveTo(s.cursor.row-1, s.cursor.column)
	case r < ' ' || r > '~':
		s.print(r)
	}
}

func (s *Screen) sequence(r rune) {
	switch {
	case r >= '0' && r <= '9':
		if s.parameter < len(s.parameters) {
			s.parameters[s.parameter] = min(s.parameters[s.parameter]*10+int(r-'0'), screenColumns)
		}
	case r == ';':
		s.parameter++
	case r >= ' ' && r < '@':
		s.private = true
	case r >= '@' && r <= '~':
		s.state = inText
		if !s.private {
			s.control(r)
		}
	default:
		s.state = inText
		s.print(r)
	}
}

// control carries out the control sequence with this final character.
func (s *Screen) control(final rune) {
	at, count := s.cursor, max(1, s.parameters[0])
	switch final {
	case 'A':
		s.moveTo(at.row-count, at.column)
	case 'B':
		s.moveTo(at.row+count, at.column)
	case 'C':
		s.moveTo(at.row, at.column+count)
	case 'D':
		s.moveTo(at.row, at.column-count)
	case 'E':
		s.moveTo(at.row+count, 0)
	case 'F':
		s.moveTo(at.row-count, 0)
	case 'G':
		s.moveTo(at.row, count-1)
	case 'H', 'f':
		for len(s.rows) < min(count, screenRows) {
			s.rows = append(s.rows, row{})
		}
		s.moveTo(count-1, s.parameters[1]-1)
	case 'J':
		s.eraseScreen(s.parameters[0])
	case 'K':
		s.eraseLine(s.parameters[0])
	case 's':
		s.saved = at
	case 'u':
		s.moveTo(s.saved.row, s.saved.column)
	}
}

func (s *Screen) moveTo(row, column int) {
	row = max(0, min(row, len(s.rows)-1))
	s.cursor = position{row, max(0, min(column, max(len(s.rows[row].cells), maxJump)))}
}

// What an erasure takes, apart from the cursor's own cell.
const eraseAfter, eraseBefore, eraseAll = 0, 1, 2

func (s *Screen) eraseLine(mode int) {
	line := &s.rows[s.cursor.row]
	switch mode {
	case eraseAfter:
		line.cells, line.wrapped = line.cells[:min(len(line.cells), s.cursor.column)], false
	case eraseBefore:
		clear(line.cells[:min(len(line.cells), s.cursor.column+1)])
		line.redrawn = true
	case eraseAll:
		*line = row{cells: line.cells[:0]}
		s.moveTo(s.cursor.row, s.cursor.column)
	}
}

func (s *Screen) eraseScreen(mode int) {
	if mode == eraseBefore || mode == eraseAll {
		clear(s.rows[:s.cursor.row])
	}
	if mode == eraseAfter || mode == eraseAll {
		s.rows = s.rows[:s.cursor.row+1]
	}
	s.eraseLine(mode)
}

// Text returns all that has been shown, or if that is over limit bytes, its start and its end.
func (s *Screen) Text(limit int) string {
	last := len(s.rows) - 1
	for last > s.cursor.row && len(s.rows[last].visible()) == 0 {
		last--
	}
	all := s.past
	all.head, all.tail = slices.Clone(all.head), slices.Clone(all.tail)
	for i, line := range s.rows[:last+1] {
		all.addRow(line, i < last)
	}
	text := string(all.head) + string(all.tail)
	return clip(text, all.size, min(limit, all.limit))
}

func (r row) visible() []rune {
	cells := r.cells
	for r.redrawn && !r.wrapped && len(cells) > 0 && (cells[len(cells)-1] == ' ' || cells[len(cells)-1] == 0) {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// An excerpt keeps at least the first and the last limit bytes of a text of size bytes.
type excerpt struct {
	limit, size int
	head, tail  []byte
}

func (e *excerpt) addRow(line row, ended bool) {
	kept := &e.tail
	if len(e.head) < e.limit {
		kept = &e.head
	}
	before := len(*kept)
	for _, r := range line.visible() {
		if r == 0 {
			r = ' '
		}
		*kept = utf8.AppendRune(*kept, r)
	}
	if ended && !line.wrapped {
		*kept = append(*kept, '\n')
	}
	e.size += len(*kept) - before
	if len(e.tail)/2 > e.limit {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-e.limit:]...)
	}
}

// Clip shortens text to limit bytes or, if that is less, to the note that says so.
// It keeps the start and the end, where the error usually is.
func Clip(text string, limit int) string { return clip(text, len(text), limit) }

// clip is Clip for a text of size bytes, whose middle may be missing already.
func clip(text string, size, limit int) string {
	const roomForNote = 40
	if size <= max(limit, roomForNote) && size == len(text) {
		return text
	}
	half := max(0, limit-roomForNote) / 2
	head, tail := strings.ToValidUTF8(text[:half], ""), strings.ToValidUTF8(text[len(text)-half:], "")
	return fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", head, size-len(head)-len(tail), tail)
}
