package docker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
)

// A stream is a connection over a process's standard input and output. When it
// ends, its error has what the process wrote to standard error.
type stream struct {
	*io.PipeReader
	conn net.Conn
}

func newStream(attached client.HijackedResponse) stream {
	output, input := io.Pipe()
	go func() {
		var stderr firstBytes
		_, err := stdcopy.StdCopy(input, &stderr, attached.Reader)
		if len(stderr) > 0 {
			err = errors.Join(err, fmt.Errorf("it said %q", []byte(stderr)))
		}
		input.CloseWithError(cmp.Or(err, io.EOF))
	}()
	return stream{output, attached.Conn}
}

func (s stream) Write(p []byte) (int, error) { return s.conn.Write(p) }

func (s stream) Close() error { return errors.Join(s.PipeReader.Close(), s.conn.Close()) }

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (f *firstBytes) Write(p []byte) (int, error) {
	const most = 512
	*f = append(*f, p[:min(len(p), most-len(*f))]...)
	return len(p), nil
}
