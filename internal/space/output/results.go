package output

import (
	"bytes"
	"encoding/json"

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

// Results takes a cell's results from the guest, as a line of JSON each.
type Results struct {
	// Reserve is called before more bytes are kept.
	Reserve   func(n int64)
	text      []byte
	Truncated bool
}

func (r *Results) Write(p []byte) (int, error) {
	fits := min(len(p), wire.MaxResultsBytes-len(r.text))
	r.Reserve(int64(fits))
	r.text, r.Truncated = append(r.text, p[:fits]...), r.Truncated || fits < len(p)
	return len(p), nil
}

// Decode leaves out each result that is cut off, malformed or past a bound.
func (r *Results) Decode() []protocol.CellResult {
	r.Reserve(quota.AnswerCopies*int64(len(r.text)) + quota.ValuesCost(r.text))
	results, room := []protocol.CellResult{}, maxResultValues
	for line := range bytes.Lines(r.text) {
		var result protocol.CellResult
		values, depth := quota.MeasureJSON(line)
		if len(results) == wire.MaxResults || values > room || depth > maxResultDepth ||
			json.Unmarshal(line, &result) != nil || result == nil {
			r.Truncated = true
			continue
		}
		results, room = append(results, result), room-values
	}
	return results
}
