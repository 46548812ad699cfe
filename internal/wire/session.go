package wire

import (
	"encoding/binary"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// MuxConfig returns the multiplexer settings that both ends use.
func MuxConfig() *yamux.Config {
	return &yamux.Config{
		AcceptBacklog:          64,
		KeepAliveInterval:      time.Minute, // unused, but must be positive
		ConnectionWriteTimeout: time.Minute,
		MaxStreamWindowSize:    512 << 10,
		StreamCloseTimeout:     time.Minute,
		StreamOpenTimeout:      time.Minute,
		LogOutput:              io.Discard,
	}
}

// A Session is one end of the multiplexed connection.
type Session struct {
	*yamux.Session
	watched sync.Map
}

// NewSession takes over conn. end is yamux.Client or yamux.Server.
func NewSession(
	conn io.ReadWriteCloser, end func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error),
) (s *Session, err error) {
	s = new(Session)
	s.Session, err = end(&transport{ReadWriteCloser: conn, session: s}, MuxConfig())
	return s, err
}

// Watch fails a stream's reads and writes the moment that the session starts to close.
// yamux lets them spin until it has closed, and a hundred that spin keep it
// from getting there for seconds.
func (s *Session) Watch(stream *yamux.Stream) (forget func()) {
	s.watched.Store(stream, nil)
	return func() { s.watched.Delete(stream) }
}

type transport struct {
	io.ReadWriteCloser
	session *Session
	// pending waits for the next write. inBody says that this will be a frame's body.
	pending []byte
	inBody  bool
}

// Write joins a header to what is sure to follow it, so that the other end wakes once.
// yamux writes each header alone, from one goroutine, and a new stream's first frame comes at once.
func (t *transport) Write(p []byte) (int, error) {
	const typeData, typeWindowUpdate, flagSYN, smallBody = 0, 1, 1, 4096
	if t.inBody {
		t.inBody = false
	} else {
		flags, length := binary.BigEndian.Uint16(p[2:]), binary.BigEndian.Uint32(p[8:])
		t.inBody = p[1] == typeData && length > 0
		if t.inBody && length <= smallBody || p[1] == typeWindowUpdate && flags == flagSYN {
			t.pending = append(t.pending, p...)
			return len(p), nil
		}
	}
	if len(t.pending) == 0 {
		return t.ReadWriteCloser.Write(p)
	}
	joined := append(t.pending, p...)
	t.pending = joined[:0]
	_, err := t.ReadWriteCloser.Write(joined)
	return len(p), err
}

func (t *transport) Close() error {
	for stream := range t.session.watched.Range {
		_ = stream.(*yamux.Stream).SetDeadline(time.Unix(1, 0))
	}
	return t.ReadWriteCloser.Close()
}
