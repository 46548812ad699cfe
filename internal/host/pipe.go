package host

import (
	"bufio"
	"cmp"
	"io"
)

// Pipe returns a reader of what pack writes, which ends with pack's error. It buffers, since a tar
// archive is written in small pieces, and each would wake the reader or become an HTTP chunk.
func Pipe(pack func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		buffered := bufio.NewWriterSize(writer, 64<<10)
		packErr := pack(buffered)
		flushErr := buffered.Flush() // what was packed before a failure still counts
		writer.CloseWithError(cmp.Or(packErr, flushErr))
	}()
	return reader
}
