package guestclient

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/agent-spaces/spaces/internal/wire"
)

// The multiplexer's header holds a version, a type, flags, a stream's id and a length.
const (
	muxHeaderSize    = 12
	muxData, muxPing = 0, 2
	muxOpens         = 1
)

var (
	muxWindow = wire.MuxConfig().MaxStreamWindowSize
	muxBodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

// A muxGuard checks each frame before yamux reads it, because yamux trusts its peer: it starts a goroutine for
// each ping, lets the peer take the ids of our streams, and holds a stream's lock, past any deadline, until a
// frame is complete.
type muxGuard struct {
	io.ReadWriteCloser
	in *bufio.Reader
	// passed is how many bytes of in belong to a frame that has been checked.
	passed int
	// large holds such a frame if in cannot.
	large *bytes.Buffer
}

func newMuxGuard(conn io.ReadWriteCloser) *muxGuard {
	return &muxGuard{ReadWriteCloser: conn, in: bufio.NewReader(conn)}
}

func (g *muxGuard) Read(p []byte) (n int, err error) {
	if g.passed == 0 && g.large == nil {
		if err := g.awaitFrame(); err != nil {
			return 0, err
		}
	}
	if g.large == nil {
		n, err = g.in.Read(p[:min(len(p), g.passed)])
		g.passed -= n
		return n, err
	}
	n, err = g.large.Read(p)
	if g.large.Len() == 0 {
		muxBodies.Put(g.large)
		g.large = nil
	}
	return n, err
}

func (g *muxGuard) awaitFrame() error {
	header, err := g.in.Peek(muxHeaderSize)
	if err != nil {
		return err
	}
	flags := binary.BigEndian.Uint16(header[2:])
	id := binary.BigEndian.Uint32(header[4:])
	length := binary.BigEndian.Uint32(header[8:])
	switch {
	case header[1] == muxPing:
		return errors.New("it sent a ping of the multiplexer, which no guest does")
	case flags&muxOpens != 0 && id%2 == 1:
		return errors.New("it opened a stream under an id of the host's")
	case header[1] != muxData:
		length = 0
	case length > muxWindow:
		return errors.New("it sent more than a stream can take")
	}
	size := muxHeaderSize + int(length)
	if size <= g.in.Size() {
		_, err = g.in.Peek(size)
		if err == nil {
			g.passed = size
		}
		return err
	}
	large := muxBodies.Get().(*bytes.Buffer)
	large.Reset()
	large.Grow(size + bytes.MinRead)
	_, err = io.CopyN(large, g.in, int64(size))
	if err == nil {
		g.large = large
	}
	return err
}
