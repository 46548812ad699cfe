// Package batch reads operations messages from a stream, one at a time: a JSON
// value in any layout, an array of them, or JSON Lines.
package batch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/agent-spaces/spaces/internal/config/textfile"
	"github.com/agent-spaces/spaces/protocol"
)

// An Item is a valid message, or the reason why the text in its place is not one.
type Item struct {
	// Line is where the message starts, counting from 1.
	Line    int
	Message protocol.OneShot
	Err     error
}

// A Reader holds no more than one message in memory.
type Reader struct {
	in *bufio.Reader
	// line and column are those of the next byte, counting from 1 and 0.
	line, column int
	// arrayLine is where the array that is open began, or zero.
	arrayLine int
	// pending is a message that was found while reading the one before it.
	pending *rawMessage
}

// A rawMessage is the text of what should be one message.
type rawMessage struct {
	text         []byte
	line, column int
	tooLarge     bool
}

// NewReader returns a Reader of UTF-8, or of UTF-16 with a byte order mark.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: bufio.NewReaderSize(textfile.NewReader(r), 64<<10), line: 1}
}

// Next returns the next item, and io.EOF after the last. A bad message does
// not keep those after it from being read.
func (r *Reader) Next() (Item, error) {
	if pending := r.pending; pending != nil {
		r.pending = nil
		return pending.decode(), nil
	}
	err := r.skipToMessage()
	if errors.Is(err, io.EOF) && r.arrayLine != 0 {
		item := Item{
			Line: r.arrayLine, Err: errors.New(`the array of messages has no closing "]"; the input may be cut off`),
		}
		r.arrayLine = 0
		return item, nil
	}
	if err != nil {
		return Item{}, err
	}
	found := &rawMessage{line: r.line, column: r.column}
	if err := r.scan(found); err != nil && !errors.Is(err, io.EOF) {
		return Item{}, err
	}
	return found.decode(), nil
}

func (p *rawMessage) decode() Item {
	item := Item{Line: p.line}
	if p.tooLarge {
		item.Err = fmt.Errorf("the message is over the limit of %d MiB; bring large files in with --copy",
			protocol.MaxMessageBytes>>20)
		return item
	}
	item.Err = protocol.Decode(p.text, &item.Message)
	if item.Err == nil {
		item.Err = item.Message.Validate()
		return item
	}
	// Decode again with padding in front, so that the error gives the line and column in the whole input.
	if p.line+p.column+len(p.text) <= protocol.MaxMessageBytes {
		indent := append(bytes.Repeat([]byte("\n"), p.line-1), bytes.Repeat([]byte(" "), p.column)...)
		if err := protocol.Decode(append(indent, p.text...), new(protocol.OneShot)); err != nil {
			item.Err = err
		}
	}
	return item
}
