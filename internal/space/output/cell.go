package output

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Decoded JSON takes many times the memory of its text, and an event must stay
// readable, so a cell's results are bounded in values and depth too.
const (
	maxResultValues = 500_000
	maxResultDepth  = protocol.MaxDepth
)

// maxTraceBytes is above what the guest keeps of an exception's name and traceback.
const maxTraceBytes = 64 << 10

// A Cell gathers what a cell prints and shows, and passes it on to a listener as it comes. Write takes the
// guest's lines of wire.CellItem. The bounds are on the results that are kept, so an animation that clears or
// updates its frames may have any number.
type Cell struct {
	Stdout, Stderr io.Writer

	streams [2]*Stream
	// line is the start of an item, and overlong says that its rest is being dropped.
	line     []byte
	overlong bool

	results []result
	// cleared is where the output was last cleared, and clearPending says that it is at the next output.
	cleared      position
	clearPending bool
	exception    *protocol.Exception
	truncated    bool
	// size is that of all the results, and reserved the most memory that they and line have needed.
	size     size
	reserved int64
}

// A position is how many bytes stdout and stderr have had.
type position [2]int64

type result struct {
	protocol.Display
	at   position
	size size
}

type size struct {
	bytes, values int
	memory        int64
}

func (s size) plus(other size, times int) size {
	return size{s.bytes + times*other.bytes, s.values + times*other.values, s.memory + int64(times)*other.memory}
}

// NewCell takes what NewStream does.
func NewCell(operationID string, listen func(protocol.Output), reserve func(n int64)) *Cell {
	c := &Cell{streams: [2]*Stream{
		NewStream(operationID, "stdout", listen, reserve), NewStream(operationID, "stderr", listen, reserve),
	}}
	c.Stdout, c.Stderr = printer{c, c.streams[0]}, printer{c, c.streams[1]}
	return c
}

type printer struct {
	cell   *Cell
	stream *Stream
}

func (p printer) Write(text []byte) (int, error) {
	p.cell.clearIfPending()
	return p.stream.Write(text)
}

func (c *Cell) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		c.overlong = c.overlong || len(c.line)+len(piece) > wire.MaxResultsBytes
		if !c.overlong {
			c.reserve(int64(len(piece)))
			c.line = append(c.line, piece...)
		}
		if piece[len(piece)-1] == '\n' {
			if c.overlong || !c.take(c.line) {
				c.truncated = true
			}
			c.line, c.overlong = c.line[:0], false
		}
	}
	return len(p), nil
}

// reserve makes room for more than is held now.
func (c *Cell) reserve(more int64) {
	if needed := c.size.memory + int64(len(c.line)) + more; needed > c.reserved {
		c.streams[0].reserve(needed - c.reserved)
		c.reserved = needed
	}
}

// take reports whether an item is well formed and within the bounds.
func (c *Cell) take(line []byte) bool {
	values, depth := quota.MeasureJSON(line)
	if values > maxResultValues || depth > maxResultDepth+1 {
		return false
	}
	cost := size{len(line), values, quota.AnswerCopies*int64(len(line)) + quota.ValuesCost(line)}
	c.reserve(cost.memory)
	var item wire.CellItem
	if json.Unmarshal(line, &item) != nil {
		return false
	}
	switch {
	case item.Exception != nil:
		if e := item.Exception; len(e.Value) > wire.MaxExceptionValue || len(e.Name+e.Traceback) > maxTraceBytes {
			return false
		}
		c.exception = (*protocol.Exception)(item.Exception)
	case item.Clear:
		c.clearPending = true
		if !item.Wait {
			c.clearIfPending()
		}
	default:
		display := protocol.Display{Action: protocol.DisplayShow, Main: item.Main, ID: item.ID}
		if json.Unmarshal(item.Result, &display.Result) != nil || display.Result == nil {
			return false
		}
		// An update of what an earlier cell showed counts as a new result.
		if places := c.placesOf(item.ID); item.Update && len(places) > 0 {
			return c.update(places, display, cost)
		}
		return c.show(display, cost)
	}
	return true
}

func (c *Cell) placesOf(id string) (places []int) {
	for i := range c.results {
		if id != "" && c.results[i].ID == id {
			places = append(places, i)
		}
	}
	return places
}

func (c *Cell) show(display protocol.Display, cost size) bool {
	c.clearIfPending()
	if len(c.results) == wire.MaxResults || !c.resize(c.size.plus(cost, 1)) {
		return false
	}
	c.results = append(c.results, result{display, c.position(), cost})
	c.send(display)
	return true
}

func (c *Cell) update(places []int, display protocol.Display, cost size) bool {
	total := c.size
	for _, i := range places {
		total = total.plus(c.results[i].size, -1).plus(cost, 1)
	}
	if !c.resize(total) {
		return false
	}
	for _, i := range places {
		c.results[i].Result, c.results[i].size = display.Result, cost
	}
	display.Action = protocol.DisplayUpdate
	c.send(display)
	return true
}

func (c *Cell) resize(total size) (fits bool) {
	if total.bytes > wire.MaxResultsBytes || total.values > maxResultValues {
		return false
	}
	c.size = total
	c.reserve(0)
	return true
}

func (c *Cell) clearIfPending() {
	if c.clearPending {
		c.results, c.size, c.cleared, c.clearPending = nil, size{}, c.position(), false
		c.send(protocol.Display{Action: protocol.DisplayClear})
	}
}

func (c *Cell) position() position {
	return position{c.streams[0].kept.total, c.streams[1].kept.total}
}

func (c *Cell) send(display protocol.Display) {
	if stdout := c.streams[0]; stdout.listen != nil {
		piece := stdout.label
		piece.Display = &display
		stdout.listen(piece)
	}
}

// Finish puts all that was kept in the cell's event.
func (c *Cell) Finish(event *protocol.Event) {
	Finish(event, c.streams[0], c.streams[1])
	event.Truncated = event.Truncated || c.truncated || len(c.line) > 0
	event.Exception, event.Results = c.exception, []protocol.CellResult{}

	var between [2]func(from, to int64) string
	for i, stream := range c.streams {
		between[i] = stream.slicer()
	}
	from := c.cleared
	addPrints := func(to position) {
		for i, stream := range c.streams {
			if text := between[i](from[i], to[i]); text != "" {
				event.Outputs = append(event.Outputs, protocol.CellOutput{Type: stream.label.Stream, Text: text})
			}
		}
		from = to
	}
	for i, result := range c.results {
		addPrints(result.at)
		event.Results = append(event.Results, result.Result)
		event.Outputs = append(event.Outputs,
			protocol.CellOutput{Type: protocol.CellOutputResult, Index: &i, Main: result.Main})
	}
	addPrints(c.position())
}

// slicer returns a function that gives what was kept between two offsets, in whole characters.
func (s *Stream) slicer() func(from, to int64) string {
	s.reserve(quota.TextCost(s.kept.data))
	kept, place := s.kept.locate()
	boundary := func(offset int64) int {
		at := place(offset)
		if at == len(kept) {
			return at
		}
		return wholePrefix(kept[:at])
	}
	return func(from, to int64) string {
		text, _ := asText(kept[boundary(from):boundary(to)])
		return text
	}
}
