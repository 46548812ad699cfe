package cli

import (
	"context"
	"io"
	"sync/atomic"
)

// A sharedInput is a command's stdin, which an approval prompt can borrow while the command runs.
// A blocked read of stdin cannot be cancelled, so that read passes what it gets to the prompt through a pipe.
type sharedInput struct {
	source io.Reader
	// reading is set while the command reads source.
	reading  atomic.Bool
	question atomic.Pointer[io.PipeWriter]
}

func (s *sharedInput) Read(p []byte) (int, error) {
	s.reading.Store(true)
	for {
		n, err := s.source.Read(p)
		if question := s.question.Load(); question != nil {
			taken, _ := question.Write(p[:n]) // what a question leaves unread is the command's
			n = copy(p, p[taken:n])
			if err != nil {
				_ = question.Close()
			}
		}
		if n > 0 || err != nil {
			s.reading.Store(err == nil)
			return n, err
		}
	}
}

// borrow returns what is typed from now until release.
func (s *sharedInput) borrow() (typed io.Reader, release func()) {
	if !s.reading.Load() {
		return s.source, func() {}
	}
	reader, writer := io.Pipe()
	s.question.Store(writer)
	return reader, func() {
		s.question.Store(nil)
		_ = reader.Close()
	}
}

// cancellable returns a reader that stops waiting for source when ctx ends.
func cancellable(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}
