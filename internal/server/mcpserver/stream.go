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

// drainTimeout is how long requests may take after the end of input, which a script's pipe reaches at once.
const drainTimeout = 5 * time.Second

// ServeStream serves one client until its input or ctx ends, and then releases its space.
func ServeStream(ctx context.Context, version string, provider SpaceProvider, input io.Reader, output io.Writer) error {
	single := singleSession{newSession(provider, nil)}
	connection, err := newServer(version, single, nil).Connect(ctx, &stdioTransport{
		input: input, output: &lockedWriter{Writer: output},
	}, nil)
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
	return errors.Join(err, single.close())
}

type singleSession struct{ *session }

func (c singleSession) connect(context.Context, mcp.Request) (SpaceProvider, error) {
	return c.provider, nil
}

func (c singleSession) providerFor(context.Context, mcp.Request) SpaceProvider { return c.provider }

func (c singleSession) sessionOf(context.Context, *mcp.CallToolRequest) (*session, error) {
	return c.session, nil
}

// A stdioTransport wraps the SDK's transport to change two things. That one ends the session at a malformed
// line, which would destroy the space, and it drops the responses that are pending at the end of input.
type stdioTransport struct {
	mcp.Connection
	input  io.Reader
	output *lockedWriter

	unanswered atomic.Int64
	answered   chan struct{}
}

func (s *stdioTransport) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	messages, filtered := io.Pipe()
	go func() { filtered.CloseWithError(s.filterLines(filtered)) }()
	s.answered = make(chan struct{}, 1)
	s.Connection, err = (&mcp.IOTransport{Reader: messages, Writer: s.output, MaxLineLength: -1}).Connect(ctx)
	return s, err
}

// filterLines copies the lines that are JSON-RPC messages, and answers the rest with an error.
func (s *stdioTransport) filterLines(messages io.Writer) error {
	reader := bufio.NewReader(s.input)
	for {
		line, err := readLine(reader)
		if err != nil {
			return err
		}
		switch {
		case len(line) > protocol.MaxMessageBytes:
			err = s.refuse(jsonrpc.CodeInvalidRequest,
				fmt.Sprintf("a message may be %d MiB at most", protocol.MaxMessageBytes>>20))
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

func (s *stdioTransport) refuse(code int, reason string) error {
	_, err := fmt.Fprintf(s.output, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", code, reason)
	return err
}

func (s *stdioTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := s.Connection.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		s.unanswered.Add(1)
	}
	if errors.Is(err, io.EOF) {
		deadline := time.After(drainTimeout)
		for s.unanswered.Load() > 0 {
			select {
			case <-s.answered:
			case <-deadline:
				return nil, err
			}
		}
	}
	return message, err
}

func (s *stdioTransport) Write(ctx context.Context, message jsonrpc.Message) error {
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

// A lockedWriter keeps lines whole, and is never closed.
type lockedWriter struct {
	mu sync.Mutex
	io.Writer
}

func (w *lockedWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Writer.Write(line)
}

func (*lockedWriter) Close() error { return nil }
