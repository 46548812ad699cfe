package modules

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// acceptRetryDelay follows a failure of a listening socket, such as a lack of descriptors.
	acceptRetryDelay = 50 * time.Millisecond
	// streamIdleTimeout keeps a stream for the next call of a loop, since opening and
	// closing one takes more messages than a call does.
	streamIdleTimeout = time.Second
)

// A Caller opens a call to the host, runs use on its stream, and closes it.
type Caller func(request wire.Request, use func(*wire.Stream) error) error

// A call is a program's connection, and the socket that it came by.
type call struct {
	net.Conn
	socket string
}

// A relay carries calls over a bounded number of streams to the host.
type relay struct {
	host Caller
	// streams is a semaphore. idle hands a call to a stream that is open and has none.
	streams chan struct{}
	idle    chan call
}

func newRelay(host Caller) *relay {
	return &relay{host: host, streams: make(chan struct{}, wire.MaxToolCalls), idle: make(chan call)}
}

func (r *relay) accept(listener net.Listener, socket string) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptRetryDelay)
			continue
		}
		next := call{conn, socket}
		select {
		case r.idle <- next:
			continue
		default:
		}
		select {
		case r.idle <- next:
		case r.streams <- struct{}{}:
			go r.serve(next)
		}
	}
}

// serve carries a call, and those that follow soon. A closed connection is how a program learns of a failure.
func (r *relay) serve(next call) {
	defer func() { <-r.streams }()
	defer next.Close()
	_ = r.host(wire.Request{Method: wire.CallTools}, func(stream *wire.Stream) error {
		buf := make([]byte, 16<<10)
		for next.send(stream, buf) && next.receive(stream) {
			_ = next.Close()
			select {
			case next = <-r.idle:
			case <-time.After(streamIdleTimeout):
				return nil
			}
		}
		return next.Close()
	})
}

// send passes the program's line to the host, and reports whether it was whole.
func (c call) send(stream *wire.Stream, buf []byte) bool {
	for used := copy(buf[:len(buf)/2], c.socket+" "); ; used = 0 {
		n, err := c.Read(buf[used:])
		if err != nil {
			return false
		}
		piece := buf[:used+n]
		end := bytes.IndexByte(piece, '\n')
		if end >= 0 {
			piece = piece[:end+1]
		}
		if err := stream.Send(wire.KindData, piece); err != nil || end >= 0 {
			return err == nil
		}
	}
}

// receive passes the host's line to the program, and reports whether the stream can carry another.
func (c call) receive(stream *wire.Stream) bool {
	var settled atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, c.Conn)
		if !settled.Swap(true) {
			_ = stream.Close() // a program that hangs up cancels its call
		}
	}()
	for {
		kind, piece, err := stream.Receive()
		last := bytes.HasSuffix(piece, []byte("\n"))
		if err != nil || kind != wire.KindData || last && settled.Swap(true) {
			return false
		}
		if _, err := c.Write(piece); err != nil || last {
			return last
		}
	}
}
