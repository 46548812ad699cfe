// Package wire is the format that the host and the guest speak.
//
// They share one connection, multiplexed into streams. Each stream carries
// one call: a Request frame, data frames in either direction, and a last
// Result or Failure frame. Either end may open one.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// Kind says what a frame holds.
type Kind byte

// The kinds of frame.
const (
	KindRequest Kind = iota + 1 // a Request
	KindData                    // bytes of stdin, stdout or a file
	KindStderr                  // bytes of stderr
	KindEnd                     // the sender's data is complete
	KindItem                    // JSON that precedes the result
	KindResult                  // the call's result, as JSON
	KindFailure                 // an Error
)

const (
	headerSize = 5
	// ChunkSize is the most that one data frame holds, except in a Splice.
	ChunkSize = 64 << 10
	// MaxRequest bounds a frame from the host, which may hold a whole command.
	MaxRequest = 48 << 20
	// MaxReply bounds a frame from the guest, which the host does not trust.
	MaxReply = 4 * ChunkSize
)

// A Stream reads and writes the frames of one call. Sends may run at once;
// receives may not.
type Stream struct {
	conn     io.ReadWriteCloser
	maxFrame int
	received []byte

	sendMu  sync.Mutex
	sending []byte
}

// NewStream frames conn, and refuses incoming frames above maxFrame bytes.
func NewStream(conn io.ReadWriteCloser, maxFrame int) *Stream {
	return &Stream{conn: conn, maxFrame: maxFrame}
}

// Send writes one frame.
func (s *Stream) Send(kind Kind, payload []byte) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.sending = append(s.sending[:0], byte(kind))
	s.sending = binary.BigEndian.AppendUint32(s.sending, uint32(len(payload)))
	s.sending = append(s.sending, payload...)
	_, err := s.conn.Write(s.sending)
	return err
}

// SendJSON writes value as one frame.
func (s *Stream) SendJSON(kind Kind, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.Send(kind, payload)
}

// Receive reads one frame. The payload is valid until the next call. Since
// every exchange has a last frame, a closed stream is io.ErrUnexpectedEOF.
func (s *Stream) Receive() (Kind, []byte, error) {
	var header [headerSize]byte
	if err := s.readFull(header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(header[1:]))
	if size > s.maxFrame {
		return 0, nil, fmt.Errorf("frame of %d bytes exceeds the limit of %d", size, s.maxFrame)
	}
	if cap(s.received) < size {
		s.received = make([]byte, size)
	}
	payload := s.received[:size]
	return Kind(header[0]), payload, s.readFull(payload)
}

func (s *Stream) readFull(buf []byte) error {
	_, err := io.ReadFull(s.conn, buf)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Close ends the call.
func (s *Stream) Close() error { return s.conn.Close() }

// Writer returns a writer that sends frames of the given kind.
func (s *Stream) Writer(kind Kind) io.Writer { return frameWriter{s, kind} }

type frameWriter struct {
	stream *Stream
	kind   Kind
}

func (w frameWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += ChunkSize {
		if err := w.stream.Send(w.kind, p[sent:min(sent+ChunkSize, len(p))]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// Reader returns the incoming data. It gives io.EOF only after a KindEnd
// frame, so data that was cut off never passes for whole.
func (s *Stream) Reader() io.Reader { return &frameReader{stream: s} }

type frameReader struct {
	stream *Stream
	unread []byte
	err    error
}

func (r *frameReader) Read(p []byte) (int, error) {
	if err := r.await(); err != nil {
		return 0, err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// WriteTo saves io.Copy a buffer, and writes each frame whole.
func (r *frameReader) WriteTo(w io.Writer) (written int64, err error) {
	for r.await() == nil {
		n, err := w.Write(r.unread)
		r.unread, written = r.unread[n:], written+int64(n)
		if err != nil {
			return written, err
		}
	}
	if errors.Is(r.err, io.EOF) {
		return written, nil
	}
	return written, r.err
}

// await returns once there is unread data.
func (r *frameReader) await() error {
	for len(r.unread) == 0 {
		if r.err != nil {
			return r.err
		}
		kind, payload, err := r.stream.Receive()
		switch {
		case err != nil:
			r.err = err
		case kind == KindData:
			r.unread = payload
		case kind == KindEnd:
			r.err = io.EOF
		default:
			r.err = fmt.Errorf("frame of kind %d amid data", kind)
		}
	}
	return nil
}

// PrepareJSON fills encoding/json's cache for the types of these pointers, which it otherwise does at their
// first use.
func PrepareJSON(values ...any) {
	for _, value := range values {
		text, _ := json.Marshal(value) // its real use reports any fault
		_ = json.Unmarshal(text, value)
	}
}
