package output

import (
	"fmt"
	"slices"
)

// omissionRoom is what an excerpt sets aside for the note between head and tail.
const omissionRoom = 64

// An excerpt keeps a stream whole up to its limit, and beyond that its head
// and its tail, in no more than limit bytes.
type excerpt struct {
	limit int
	total int64
	// Once data is full, its second half is a ring whose oldest byte is at next.
	data []byte
	next int
}

func (e *excerpt) truncated() bool { return e.total > int64(e.limit) }

func (e *excerpt) add(p []byte) {
	e.total += int64(len(p))
	fits := min(len(p), e.limit-len(e.data))
	e.data = append(e.data, p[:fits]...)
	for p = p[fits:]; len(p) > 0; {
		ring := e.data[e.limit/2:]
		n := copy(ring[e.next:], p)
		e.next, p = (e.next+n)%len(ring), p[n:]
	}
}

func (e *excerpt) bytes() []byte {
	text, _ := e.locate()
	return text
}

// locate returns the excerpt, and a function that gives the place in it of an offset in the stream.
// The place of an omitted byte is before the note.
func (e *excerpt) locate() (text []byte, place func(offset int64) int) {
	if !e.truncated() {
		return e.data, func(offset int64) int { return int(offset) }
	}
	head, ring := e.data[:e.limit/2-omissionRoom], e.data[e.limit/2:]
	head = head[:wholePrefix(head)]
	tail := slices.Concat(ring[e.next:], ring[:e.next])
	tail = tail[brokenStart(tail):]
	note := fmt.Appendf(nil, "\n[... %d bytes omitted ...]\n", e.total-int64(len(head)+len(tail)))
	text = slices.Concat(head, note, tail)
	return text, func(offset int64) int {
		if after := e.total - offset; after <= int64(len(tail)) {
			return len(text) - int(after)
		}
		return int(min(offset, int64(len(head))))
	}
}
