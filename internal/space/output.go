package space

import (
	"encoding/base64"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

// An output takes one stream of a command. It keeps what the event will hold,
// and passes everything on to a listener.
type output struct {
	// grow waits for memory, and so slows the command as a slow listener does.
	grow   func(n int64)
	kept   excerpt
	listen func(protocol.Output)
	label  protocol.Output
	// unfinished is the start of a character that has not been passed on.
	unfinished []byte
}

func newOutput(operationID, stream string, listen func(protocol.Output), grow func(n int64)) *output {
	return &output{grow: grow, kept: excerpt{limit: protocol.MaxOutputBytes}, listen: listen, label: protocol.Output{OperationID: operationID, Stream: stream}}
}

func (o *output) Write(p []byte) (int, error) {
	o.grow(int64(min(len(p), o.kept.limit-len(o.kept.data))))
	o.kept.add(p)
	if o.listen != nil {
		data := append(o.unfinished, p...)
		whole := wholePrefix(data)
		o.send(data[:whole])
		o.unfinished = append(data[:0], data[whole:]...)
	}
	return len(p), nil
}

func (o *output) send(data []byte) {
	if len(data) > 0 {
		piece := o.label
		piece.Data, piece.DataBase64 = asText(data)
		o.listen(piece)
	}
}

// finish passes on what is left, and returns what was kept as asText does.
func (o *output) finish() (text, exact string) {
	o.send(o.unfinished)
	return asText(o.kept.bytes())
}

// describeOutput finishes both streams of a command or a cell, and puts them in its event.
func describeOutput(event *protocol.Event, stdout, stderr *output) {
	stdout.grow(quota.TextCost(stdout.kept.data) + quota.TextCost(stderr.kept.data))
	event.Stdout, event.StdoutBase64 = stdout.finish()
	event.Stderr, event.StderrBase64 = stderr.finish()
	event.Truncated = stdout.kept.truncated() || stderr.kept.truncated()
}

// asText returns data as UTF-8. If that alters it, exact has it in base64.
func asText(data []byte) (text, exact string) {
	if utf8.Valid(data) {
		return string(data), ""
	}
	return string([]rune(string(data))), base64.StdEncoding.EncodeToString(data)
}

// wholePrefix returns the length of data without any unfinished last character.
func wholePrefix(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				return i
			}
			break
		}
	}
	return len(data)
}

// brokenStart returns how many of data's first bytes are the rest of a character that was cut.
func brokenStart(data []byte) (n int) {
	for n < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[n]) {
		n++
	}
	return n
}

// omissionRoom is what an excerpt sets aside for the note between head and tail.
const omissionRoom = 64

// An excerpt keeps a stream whole up to its limit, and beyond that its head
// and its tail, in no more than limit bytes.
type excerpt struct {
	limit int
	total int64
	// Once data is full, its second half is a ring whose oldest byte is at next.
	data []byte
	next int
}

func (e *excerpt) truncated() bool { return e.total > int64(e.limit) }

func (e *excerpt) add(p []byte) {
	e.total += int64(len(p))
	fits := min(len(p), e.limit-len(e.data))
	e.data = append(e.data, p[:fits]...)
	for p = p[fits:]; len(p) > 0; {
		ring := e.data[e.limit/2:]
		n := copy(ring[e.next:], p)
		e.next, p = (e.next+n)%len(ring), p[n:]
	}
}

func (e *excerpt) bytes() []byte {
	if !e.truncated() {
		return e.data
	}
	head, ring := e.data[:e.limit/2-omissionRoom], e.data[e.limit/2:]
	head = head[:wholePrefix(head)]
	tail := slices.Concat(ring[e.next:], ring[:e.next])
	tail = tail[brokenStart(tail):]
	note := fmt.Appendf(nil, "\n[... %d bytes omitted ...]\n", e.total-int64(len(head)+len(tail)))
	return slices.Concat(head, note, tail)
}
