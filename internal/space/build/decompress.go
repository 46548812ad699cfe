package build

import (
	"bufio"
	"context"
	"io"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox/layer"
	"github.com/agent-spaces/spaces/protocol"
)

// maxHeaderBytes is what an archive may hold beyond the disk limit. A tar reader skips any amount of headers.
const maxHeaderBytes = 4 * maxListing

// A decompressor counts its memory as the request's, since the archive chooses how much that is.
type decompressor struct {
	io.ReadCloser
	memory   *quota.Reservation
	reserved int64
	ctx      context.Context
	// room is how many more bytes it may give.
	room int64
}

func decompress(ctx context.Context, source *bufio.Reader, diskLimit int64) (d *decompressor, err error) {
	d = &decompressor{
		memory: quota.ReservationFrom(ctx), reserved: layer.WindowSize(source),
		ctx: ctx, room: diskLimit + maxHeaderBytes,
	}
	if err := d.memory.Reserve(ctx, d.reserved); err != nil {
		return d, err
	}
	if d.ReadCloser, err = layer.Decompress(source); err != nil {
		d.memory.Shrink(d.memory.Size() - d.reserved)
	}
	return d, err
}

func (d *decompressor) Read(into []byte) (int, error) {
	if d.room < 0 {
		return 0, protocol.Errorf(protocol.CodeTooLarge,
			"the archive unpacks to more than the build's disk limit; raise limits.diskMb (--disk)")
	}
	if d.ctx.Err() != nil {
		return 0, context.Cause(d.ctx)
	}
	n, err := d.ReadCloser.Read(into)
	d.room -= int64(n)
	return n, err
}

func (d *decompressor) close() {
	_ = d.Close() // it only read
	d.memory.Shrink(d.memory.Size() - d.reserved)
}
