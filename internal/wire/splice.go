package wire

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// A connection gets a large buffer once it has filled a small one. Each frame
// costs several wake-ups, and most connections carry little.
const smallRead, largeRead = 16 << 10, MaxReply - headerSize

// Splice joins the stream to a connection until both directions end, and
// closes both. incoming is the stream's Reader, or a buffer over it.
//
// A KindEnd frame is a half-close. A stream that ends without one resets the
// connection, so that data that was cut off never passes for whole.
func (s *Stream) Splice(conn io.ReadWriteCloser, incoming io.Reader) {
	// The stream closes once our data has gone out, and theirs has ended or has nowhere to go.
	var open atomic.Int32
	open.Store(2)
	directionOver := func() {
		if open.Add(-1) == 0 {
			_ = s.Close()
		}
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		if s.sendAll(conn) != nil {
			_ = s.Close()
		}
		directionOver()
	})

	incomingOver := sync.OnceFunc(directionOver)
	if _, err := io.Copy(&lossyWriter{conn: conn, failed: incomingOver}, incoming); err != nil {
		Reset(conn)
	} else {
		_ = CloseWrite(conn)
		incomingOver()
		_, _, _ = s.Receive() // returns when the other end hangs up
		_ = conn.Close()
	}
	_ = s.Close()
	sending.Wait()
}

func (s *Stream) sendAll(conn io.Reader) error {
	buf := make([]byte, smallRead)
	for {
		n, readErr := conn.Read(buf)
		if n > 0 {
			if err := s.Send(KindData, buf[:n]); err != nil {
				return err
			}
		}
		if n == smallRead && len(buf) == smallRead {
			buf = make([]byte, largeRead)
		}
		if errors.Is(readErr, io.EOF) {
			return s.Send(KindEnd, nil)
		}
		if readErr != nil {
			return readErr
		}
	}
}

// CloseWrite half-closes a connection, if it is of a kind that can be.
func CloseWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Reset closes a connection so that its peer sees an error, not an end.
func Reset(conn io.Closer) {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// A lossyWriter discards what its connection no longer takes, since a peer
// that has stopped reading may have sent an answer that must still get through.
type lossyWriter struct {
	conn   io.Writer
	failed func()
	err    error
}

func (w *lossyWriter) Write(p []byte) (int, error) {
	if w.err == nil {
		_, w.err = w.conn.Write(p)
		if w.err != nil {
			w.failed()
		}
	}
	return len(p), nil
}
