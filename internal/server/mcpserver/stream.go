package mcpserver

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/protocol"
)

// lastAnswers is how long requests may take after the end of input, which a script's pipe reaches at once.
const lastAnswers = 5 * time.Second

// ServeStream serves one client until its input or ctx ends, and then releases its space.
func ServeStream(ctx context.Context, version string, place Place, input io.Reader, output io.Writer) error {
	only := soleClient{newSession(place, nil)}
	connection, err := newServer(version, only, nil).Connect(ctx, &stream{input: input, output: &sharedWriter{Writer: output}}, nil)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- connection.Wait() }()
	select {
	case err = <-ended:
	case <-ctx.Done():
		go connection.Close() // a client that has stopped reading must not hold up the end
	}
	return errors.Join(err, only.close())
}

type soleClient struct{ *session }

func (c soleClient) greet(context.Context, mcp.Request) (Place, error) { return c.place, nil }

func (c soleClient) placeFor(context.Context, mcp.Request) Place { return c.place }

func (c soleClient) sessionOf(context.Context, *mcp.CallToolRequest) (*session, error) {
	return c.session, nil
}

// A stream is the SDK's transport, but for two things: that one ends the session
// at a bad line, which would cost the space, and answers nothing after the end of input.
type stream struct {
	mcp.Connection
	input  io.Reader
	output *sharedWriter

	unanswered atomic.Int64
	answered   chan struct{}
}

func (s *stream) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	messages, sifted := io.Pipe()
	go func() { sifted.CloseWithError(s.sift(sifted)) }()
	s.answered = make(chan struct{}, 1)
	s.Connection, err = (&mcp.IOTransport{Reader: messages, Writer: s.output, MaxLineLength: -1}).Connect(ctx)
	return s, err
}

// sift passes on the lines that are messages, and answers the rest with an error.
func (s *stream) sift(messages io.Writer) error {
	for reader := bufio.NewReader(s.input); ; {
		line, err := readLine(reader)
		if err != nil {
			return err
		}
		switch {
		case len(line) > protocol.MaxMessageBytes:
			err = s.refuse(jsonrpc.CodeInvalidRequest, fmt.Sprintf("a message may be %d MiB at most", protocol.MaxMessageBytes>>20))
		case len(bytes.TrimSpace(line)) == 0:
		case !json.Valid(line):
			err = s.refuse(jsonrpc.CodeParseError, "the line is not JSON; send one JSON-RPC message on each line")
		case !isMessage(line):
			err = s.refuse(jsonrpc.CodeInvalidRequest, "the line is not a JSON-RPC 2.0 message")
		default:
			_, err = messages.Write(append(bytes.TrimSpace(line), '\n'))
		}
		if err != nil {
			return err
		}
	}
}

// readLine keeps only enough of a line that is too long to show that it is.
func readLine(reader *bufio.Reader) (line []byte, _ error) {
	for {
		part, more, err := reader.ReadLine()
		if len(line) <= protocol.MaxMessageBytes {
			line = append(line, part...)
		}
		if !more {
			return line, err
		}
	}
}

// isMessage takes a batch too, as protocol 2025-03-26 asks.
func isMessage(line []byte) bool {
	var batch []json.RawMessage
	if json.Unmarshal(line, &batch) != nil {
		batch = []json.RawMessage{line}
	}
	for _, each := range batch {
		if _, err := jsonrpc.DecodeMessage(each); err != nil {
			return false
		}
	}
	return len(batch) > 0
}

func (s *stream) refuse(code int, reason string) error {
	_, err := fmt.Fprintf(s.output, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", code, reason)
	return err
}

func (s *stream) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := s.Connection.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		s.unanswered.Add(1)
	}
	if errors.Is(err, io.EOF) {
		for deadline := time.After(lastAnswers); s.unanswered.Load() > 0; {
			select {
			case <-s.answered:
			case <-deadline:
				return nil, err
			}
		}
	}
	return message, err
}

func (s *stream) Write(ctx context.Context, message jsonrpc.Message) error {
	err := s.Connection.Write(ctx, message)
	if _, ok := message.(*jsonrpc.Response); ok {
		s.unanswered.Add(-1)
		select {
		case s.answered <- struct{}{}:
		default:
		}
	}
	return err
}

// A sharedWriter keeps lines whole, and is never closed.
type sharedWriter struct {
	mu sync.Mutex
	io.Writer
}

func (w *sharedWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Writer.Write(line)
}

func (*sharedWriter) Close() error { return nil }
