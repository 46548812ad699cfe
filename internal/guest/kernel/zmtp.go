//go:build linux

package kernel

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ZMTP 3.0 (https://rfc.zeromq.org/spec/23/), as far as a kernel's only client
// needs it: the NULL mechanism, and one peer for each socket.

const (
	flagMore    = 1
	flagLong    = 2
	flagCommand = 4

	greetingSize = 64
	// maxMessageBytes bounds what is kept of a message, and maxParts its frames.
	maxMessageBytes = 8 << 20
	maxParts        = 16
)

type socket struct {
	net.Conn
	reader *bufio.Reader
	// key signs the requests, unless it is empty.
	key []byte
}

// dial follows no link, since one through /proc/self could lead to a socket that only the guest may reach.
func dial(path string) (*socket, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	conn, err := net.Dial("unix", "/proc/self/fd/"+strconv.Itoa(fd))
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn, reader: bufio.NewReader(conn)}, nil
}

// handshake introduces the socket as a DEALER, or as a SUB that takes every topic.
func (s *socket) handshake(socketType string) error {
	greeting := make([]byte, greetingSize)
	greeting[0], greeting[9], greeting[10] = 0xff, 0x7f, 3
	copy(greeting[12:], "NULL")
	if _, err := s.Write(greeting); err != nil {
		return err
	}
	if _, err := io.ReadFull(s.reader, greeting); err != nil {
		return err
	}
	if greeting[0] != 0xff || greeting[10] < 3 {
		return errors.New("it does not speak ZMTP 3")
	}
	ready := binary.BigEndian.AppendUint32([]byte("\x05READY\x0bSocket-Type"), uint32(len(socketType)))
	if _, err := s.Write(appendFrame(nil, flagCommand, append(ready, socketType...))); err != nil {
		return err
	}
	// libzmq hangs up on a message that overtakes its own READY.
	if _, _, err := s.frame(0); err != nil || socketType != "SUB" {
		return err
	}
	return s.send(time.Time{}, nil, []byte{1})
}

func appendFrame(out []byte, flags byte, body []byte) []byte {
	if len(body) > 0xff {
		out = binary.BigEndian.AppendUint64(append(out, flags|flagLong), uint64(len(body)))
	} else {
		out = append(out, flags, byte(len(body)))
	}
	return append(out, body...)
}

func (s *socket) send(deadline time.Time, files []*os.File, parts ...[]byte) error {
	var out []byte
	for i, part := range parts {
		var flags byte
		if i < len(parts)-1 {
			flags = flagMore
		}
		out = appendFrame(out, flags, part)
	}
	_ = s.SetWriteDeadline(deadline) // the write reports a closed socket
	if conn, ok := s.Conn.(*net.UnixConn); ok && len(files) > 0 {
		var fds []int
		for _, file := range files {
			fds = append(fds, int(file.Fd()))
		}
		sent, _, err := conn.WriteMsgUnix(out, unix.UnixRights(fds...), nil)
		if out = out[max(sent, 0):]; err != nil || len(out) == 0 {
			return err
		}
	}
	_, err := s.Write(out)
	return err
}

// frame reads one frame, and skips its body if that is over room.
func (s *socket) frame(room int) (flags byte, body []byte, err error) {
	if flags, err = s.reader.ReadByte(); err != nil {
		return 0, nil, err
	}
	var length [8]byte
	field := length[7:]
	if flags&flagLong != 0 {
		field = length[:]
	}
	if _, err = io.ReadFull(s.reader, field); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint64(length[:])
	if size > uint64(room) {
		_, err = io.CopyN(io.Discard, s.reader, int64(min(size, 1<<62)))
		return flags, nil, err
	}
	body = make([]byte, size)
	_, err = io.ReadFull(s.reader, body)
	return flags, body, err
}

// receive reads a message. A part that did not fit is nil.
func (s *socket) receive() (parts [][]byte, err error) {
	for room := maxMessageBytes; ; {
		flags, body, err := s.frame(room)
		if err != nil {
			return nil, err
		}
		if flags&flagCommand != 0 {
			continue
		}
		if len(parts) < maxParts {
			parts, room = append(parts, body), room-len(body)
		}
		if flags&flagMore == 0 {
			return parts, nil
		}
	}
}
