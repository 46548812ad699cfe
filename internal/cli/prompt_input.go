package cli

import (
	"context"
	"io"
	"sync/atomic"
)

// A sharedInput is a command's input, which a question can borrow while the command runs.
type sharedInput struct {
	source io.Reader
	// flowing is set while the command reads source.
	flowing  atomic.Bool
	question atomic.Pointer[io.PipeWriter]
}

func (s *sharedInput) Read(p []byte) (int, error) {
	s.flowing.Store(true)
	for {
		n, err := s.source.Read(p)
		if question := s.question.Load(); question != nil {
			taken, _ := question.Write(p[:n]) // what a question leaves unread is the command's
			if n = copy(p, p[taken:n]); err != nil {
				_ = question.Close()
			}
		}
		if n > 0 || err != nil {
			s.flowing.Store(err == nil)
			return n, err
		}
	}
}

// borrow returns what is typed from now until release.
func (s *sharedInput) borrow() (typed io.Reader, release func()) {
	if !s.flowing.Load() {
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
