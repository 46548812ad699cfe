package build

import (
	"bufio"
	"context"
	"io"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox/layer"
)

// A decompressor counts its memory as the request's, since the archive chooses how much that is.
type decompressor struct {
	io.ReadCloser
	memory   *quota.Reservation
	reserved int64
}

func decompress(ctx context.Context, source *bufio.Reader) (d decompressor, err error) {
	d.memory, d.reserved = quota.ReservationFrom(ctx), layer.WindowSize(source)
	if err := d.memory.Reserve(ctx, d.reserved); err != nil {
		return d, err
	}
	if d.ReadCloser, err = layer.Decompress(source); err != nil {
		d.memory.Shrink(d.memory.Size() - d.reserved)
	}
	return d, err
}

func (d decompressor) close() {
	_ = d.Close() // it only read
	d.memory.Shrink(d.memory.Size() - d.reserved)
}
