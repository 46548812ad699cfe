package layer

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"hash"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	bufferSize = 256 << 10
	// maxZstdWindow is the most that the zstd command accepts unasked.
	maxZstdWindow = 128 << 20
)

// Decompress tells the compression by the first bytes, since media types lie.
func Decompress(source *bufio.Reader) (io.ReadCloser, error) {
	head, err := source.Peek(10)
	if err != nil && err != io.EOF {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		return gzip.NewReader(source)
	case isZstd(head):
		decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY")):
		return io.NopCloser(bzip2.NewReader(source)), nil
	case isXZ(head):
		decoder, err := xz.NewReader(source)
		return io.NopCloser(decoder), err
	}
	return io.NopCloser(source), nil
}

// WindowSize returns the most memory that an archive can make Decompress take, or zero where that is little.
func WindowSize(source *bufio.Reader) int64 {
	if head, _ := source.Peek(10); isZstd(head) || isXZ(head) { // Decompress reports a failure
		return maxZstdWindow // which is the limit of the xz library too
	}
	return 0
}

func isXZ(head []byte) bool { return bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")) }

func isZstd(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) || isSkippableZstdFrame(head)
}

func isSkippableZstdFrame(head []byte) bool {
	return len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
}

// A meter hashes and counts decompressed bytes, and stops when the context ends or the budget runs out.
type meter struct {
	ctx    context.Context
	source io.Reader
	budget *Budget
	digest hash.Hash
	count  int64
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.source.Read(p)
	if err := m.budget.take(int64(n)); err != nil {
		return 0, err
	}
	m.digest.Write(p[:n])
	m.count += int64(n)
	return n, err
}
