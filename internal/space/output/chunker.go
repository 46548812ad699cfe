package output

import (
	"github.com/agent-spaces/spaces/protocol"
)

// A Chunker makes pieces of a process's output that split no character.
type Chunker struct {
	// next is the offset of pending, and dropped is the size of the gap before it.
	next, dropped int64
	pending       []byte
}

// NewChunker returns one for the output from an offset on.
func NewChunker(offset int64) *Chunker { return &Chunker{next: offset} }

// Add takes more output, which follows a gap of dropped bytes.
func (c *Chunker) Add(data []byte, dropped int64) {
	if dropped > 0 {
		// The characters at both edges of a gap may be halves.
		skipped := brokenStart(data)
		data, dropped = data[skipped:], dropped+int64(skipped+len(c.pending))
		c.next, c.dropped, c.pending = c.next+dropped, c.dropped+dropped, c.pending[:0]
	}
	c.pending = append(c.pending, data...)
}

// Cut returns what was added. It leaves an unfinished character for later, unless nothing more will come.
func (c *Chunker) Cut(last bool) protocol.ProcessOutput {
	size := len(c.pending)
	if !last {
		size = wholePrefix(c.pending)
	}
	piece := protocol.ProcessOutput{Next: c.next + int64(size), Dropped: c.dropped}
	piece.Output, piece.OutputBase64 = asText(c.pending[:size])
	c.next, c.dropped, c.pending = piece.Next, 0, append(c.pending[:0], c.pending[size:]...)
	return piece
}
