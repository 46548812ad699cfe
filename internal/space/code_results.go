package space

import (
	"bytes"
	"encoding/json"

	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Decoded JSON takes many times the memory of its text, and an event must stay
// readable, so a cell's results are bounded in values and depth too.
const (
	maxResultValues = 500_000
	maxResultDepth  = protocol.MaxDepth
)

// resultLines takes a cell's results from the guest, as a line of JSON each.
type resultLines struct {
	text      []byte
	truncated bool
}

func (r *resultLines) Write(p []byte) (int, error) {
	fits := min(len(p), wire.MaxResultsBytes-len(r.text))
	r.text, r.truncated = append(r.text, p[:fits]...), r.truncated || fits < len(p)
	return len(p), nil
}

// decode leaves out each result that is cut off, malformed or past a bound.
func (r *resultLines) decode() []protocol.CellResult {
	results, room := []protocol.CellResult{}, maxResultValues
	for line := range bytes.Lines(r.text) {
		var result protocol.CellResult
		values, depth := measureJSON(line)
		if len(results) == wire.MaxResults || values > room || depth > maxResultDepth || json.Unmarshal(line, &result) != nil || result == nil {
			r.truncated = true
			continue
		}
		results, room = append(results, result), room-values
	}
	return results
}

// measureJSON returns about how many values a text holds, and how deep they nest.
func measureJSON(text []byte) (values, deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
			values, deepest = values+1, max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		case c == ',':
			values++
		}
	}
	return values, deepest
}
