package rest

import (
	"sync"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// A stream is a response of server-sent events. Sending waits for a slow
// reader; once the reader has left or stalled, it does nothing.
type stream struct {
	mu        sync.Mutex
	response  *response
	keepAlive *time.Timer
	closed    bool
}

func (c *call) beginStream() {
	header := c.response.Header()
	header.Set("Content-Type", mediaEvents)
	header.Set("X-Accel-Buffering", "no") // or nginx holds the events back
	c.response.WriteHeader(c.route.successStatus())
	s := &stream{response: c.response}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = c.response.flush() != nil
	s.keepAlive = time.AfterFunc(s.interval(), func() { s.write([]byte(": keep-alive\n\n")) })
	c.stream = s
}

func (s *stream) interval() time.Duration { return s.response.stallTimeout / 2 }

func (s *stream) send(name string, data any) {
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		return
	}
	// What the protocol's types hold can always be encoded.
	line, _ := encode(data)
	s.write([]byte("event: "+name+"\ndata: "), line, []byte("\n"))
}

func (s *stream) write(parts ...[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	for _, part := range parts {
		if _, err := s.response.Write(part); err != nil {
			s.closed = true
			return
		}
	}
	s.closed = s.response.flush() != nil
	if !s.closed {
		s.keepAlive.Reset(s.interval())
	}
}

// finish sends the last message. Nothing touches the response afterwards.
func (s *stream) finish(reply reply) {
	switch body := reply.body.(type) {
	case success:
		name := "run"
		switch body.Data.(type) {
		case protocol.Process:
			name = "exit"
		case protocol.Image:
			name = "image"
		case protocol.Task:
			name = "task"
		case protocol.FileChange:
			name = "end"
		case replaced:
			name = "replaced"
		}
		s.send(name, body.Data)
	case failure:
		s.send("error", body.Error)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.keepAlive.Stop()
}
