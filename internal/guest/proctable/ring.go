package proctable

import "slices"

// A ring keeps the last limit bytes of a stream, and takes memory only as they come.
type ring struct {
	limit int
	total int64
	// data holds the byte at offset n in data[n%limit].
	data []byte
}

func (r *ring) add(p []byte) {
	for len(p) > 0 {
		n := min(len(p), r.limit-len(r.data))
		if n > 0 {
			r.data = append(r.data, p[:n]...)
		} else {
			n = copy(r.data[r.total%int64(r.limit):], p)
		}
		r.total, p = r.total+int64(n), p[n:]
	}
}

// read copies up to most bytes from an offset, or from the oldest that is kept.
func (r *ring) read(from int64, most int) (data []byte, dropped int64) {
	dropped = max(0, r.total-int64(len(r.data))-from)
	from += dropped
	size := int(min(r.total-from, int64(most)))
	if size <= 0 {
		return nil, 0
	}
	head := r.data[from%int64(r.limit):]
	head = head[:min(size, len(head))]
	return slices.Concat(head, r.data[:size-len(head)]), dropped
}
