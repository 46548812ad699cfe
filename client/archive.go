package client

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/agent-spaces/spaces/protocol"
)

// maxArchiveError bounds the error that may follow an archive's end marker.
const maxArchiveError = 64 << 10

// An archiveReader gives a downloaded archive, and then the error that the
// server put after it. An archive ends with NUL bytes, and JSON has none.
type archiveReader struct {
	body  io.ReadCloser
	ahead *bufio.Reader
	// Once the body has ended, rest is what is left of the archive, and end is what to return after it.
	rest []byte
	end  error
}

func newArchiveReader(body io.ReadCloser) *archiveReader {
	return &archiveReader{body: body, ahead: bufio.NewReaderSize(body, 4*maxArchiveError)}
}

func (r *archiveReader) Read(p []byte) (int, error) {
	if r.end == nil {
		const heldBack = maxArchiveError + 1 // with the archive's last byte
		last, err := r.ahead.Peek(heldBack + 1)
		if err == nil {
			return r.ahead.Read(p[:min(len(p), r.ahead.Buffered()-heldBack)])
		}
		r.rest, r.end = last, err
		if size := bytes.LastIndexByte(last, 0) + 1; errors.Is(err, io.EOF) && size < len(last) {
			r.rest, r.end = last[:size], archiveError(last[size:])
		}
	}
	if len(p) == len(r.rest) && len(p) > 0 && !errors.Is(r.end, io.EOF) {
		// A tar.Reader asks for exactly the end marker and never reads again, so only a short read shows it the error.
		return copy(p, r.rest[:len(p)-1]), r.end
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	if len(r.rest) > 0 {
		return n, nil
	}
	return n, r.end
}

// Close repeats the server's error, which a buffer between it and a tar.Reader would have kept to itself.
func (r *archiveReader) Close() error {
	if err := r.body.Close(); protocol.CodeOf(r.end) == "" {
		return err
	}
	return r.end
}

func archiveError(text []byte) error {
	var failure protocol.Error
	if json.Unmarshal(text, &failure) != nil || failure.Code == "" {
		return io.ErrUnexpectedEOF
	}
	return &failure
}
