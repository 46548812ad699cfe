package batch

import (
	"bytes"
	"encoding/json"

	"github.com/agent-spaces/spaces/protocol"
)

// The scanner only finds where messages end. protocol.Decode parses them.

const (
	whitespace    = " \t\r\n"
	byteOrderMark = "\ufeff"
)

func (r *Reader) peek() (byte, error) {
	next, err := r.in.Peek(1)
	if err != nil {
		return 0, err
	}
	return next[0], nil
}

// consume reads the byte that peek gave, and appends it to p unless p is nil.
func (r *Reader) consume(p *rawMessage) {
	c, _ := r.in.ReadByte() // it is buffered
	r.column++
	if c == '\n' {
		r.line, r.column = r.line+1, 0
	}
	if p == nil {
		return
	}
	if len(p.text) < protocol.MaxMessageBytes {
		p.text = append(p.text, c)
	} else if c != '\r' && c != '\n' {
		p.tooLarge = true
	}
}

func (r *Reader) skipToMessage() error {
	for {
		c, err := r.peek()
		inArray := r.arrayLine != 0
		switch {
		case err != nil:
			return err
		case c == '[' && !inArray:
			r.arrayLine = r.line
		case c == ']' && inArray:
			r.arrayLine = 0
		case c == ',' && inArray, c == ' ', c == '\t', c == '\r', c == '\n':
		case c == byteOrderMark[0]: // files that were joined each bring their own
			if next, _ := r.in.Peek(len(byteOrderMark)); string(next) != byteOrderMark {
				return nil
			}
			_, _ = r.in.Discard(len(byteOrderMark))
			continue
		default:
			return nil
		}
		r.consume(nil)
	}
}

// scan reads the object that starts here, or else the rest of the line.
func (r *Reader) scan(p *rawMessage) error {
	if c, _ := r.peek(); c != '{' {
		return r.scanLine(p)
	}
	var depth, lineStart int
	var inString, escaped bool
	for {
		c, err := r.peek()
		if (err != nil || c == '\n') && r.splitTruncated(p, lineStart) {
			return err
		}
		if err != nil {
			return err
		}
		r.consume(p)
		switch {
		case c == '\n' && p.tooLarge && r.line == p.line+1:
			return nil
		case c == '\n':
			lineStart, inString, escaped = len(p.text), false, false
		case escaped:
			escaped = false
		case inString:
			escaped, inString = c == '\\', c != '"'
		case c == '"':
			inString = true
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
			if depth == 0 {
				return r.scanTail(p)
			}
		}
	}
}

// splitTruncated ends p before its last line if that line is a message in itself.
// Messages do not nest, so p is then a line of JSON Lines that was cut off.
func (r *Reader) splitTruncated(p *rawMessage, lineStart int) bool {
	before, line := bytes.TrimRight(p.text[:lineStart], whitespace), p.text[lineStart:]
	if lineStart == 0 || p.tooLarge || !bytes.Contains(line, []byte(`"operations"`)) {
		return false
	}
	var message struct {
		Operations []json.RawMessage `json:"operations"`
	}
	if json.Unmarshal(line, &message) != nil || message.Operations == nil {
		return false
	}
	p.text, r.pending = before, &rawMessage{text: line, line: r.line}
	return true
}

// scanTail adds to p whatever wrongly follows it on its line, so that a
// message closed too early is refused, and not run in part.
func (r *Reader) scanTail(p *rawMessage) error {
	for {
		c, err := r.peek()
		switch {
		case err != nil:
			return err
		case c == '\n', c == '{', r.arrayLine != 0 && (c == ',' || c == ']'):
			return nil
		case c != ' ' && c != '\t' && c != '\r':
			return r.scanLine(p)
		}
		r.consume(p)
	}
}

func (r *Reader) scanLine(p *rawMessage) error {
	for {
		if c, err := r.peek(); err != nil || c == '\n' {
			return err
		}
		r.consume(p)
	}
}
