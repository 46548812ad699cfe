// Package output turns what programs print into text for events: bounded in size, and never cut within a character.
package output

import (
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

// A Stream takes one stream of a command. It keeps what the event will hold,
// and passes everything on to a listener.
type Stream struct {
	// reserve waits for memory, and so slows the command as a slow listener does.
	reserve func(n int64)
	kept    excerpt
	listen  func(protocol.Output)
	label   protocol.Output
	// unfinished is the start of a character that has not been passed on.
	unfinished []byte
}

// NewStream returns a stream that calls reserve before it keeps more bytes. listen may be nil.
func NewStream(operationID, stream string, listen func(protocol.Output), reserve func(n int64)) *Stream {
	return &Stream{
		reserve: reserve, kept: excerpt{limit: protocol.MaxOutputBytes}, listen: listen,
		label: protocol.Output{OperationID: operationID, Stream: stream},
	}
}

func (s *Stream) Write(p []byte) (int, error) {
	s.reserve(int64(min(len(p), s.kept.limit-len(s.kept.data))))
	s.kept.add(p)
	if s.listen != nil {
		data := append(s.unfinished, p...)
		whole := wholePrefix(data)
		s.send(data[:whole])
		s.unfinished = append(data[:0], data[whole:]...)
	}
	return len(p), nil
}

func (s *Stream) send(data []byte) {
	if len(data) > 0 {
		piece := s.label
		piece.Data, piece.DataBase64 = asText(data)
		s.listen(piece)
	}
}

// finish passes on what is left, and returns what was kept as asText does.
func (s *Stream) finish() (text, exact string) {
	s.send(s.unfinished)
	return asText(s.kept.bytes())
}

// Finish finishes both streams of a command or a cell, and puts them in its event.
func Finish(event *protocol.Event, stdout, stderr *Stream) {
	stdout.reserve(quota.TextCost(stdout.kept.data) + quota.TextCost(stderr.kept.data))
	event.Stdout, event.StdoutBase64 = stdout.finish()
	event.Stderr, event.StderrBase64 = stderr.finish()
	event.Truncated = stdout.kept.truncated() || stderr.kept.truncated()
}
