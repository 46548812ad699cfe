package space

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// closingRoom is kept free for the events that say why a run ended.
	closingRoom = 128 << 10
	// maxErrorBytes bounds an error's text, which may come from a guest.
	maxErrorBytes = 8 << 10
)

// An entry is an event with the JSON form in which it is measured and stored.
type entry struct {
	event   protocol.Event
	encoded json.RawMessage
}

func encode(event protocol.Event) entry {
	encoded, _ := event.MarshalJSON() // strings, numbers and the present time always encode
	return entry{event, encoded}
}

func errorEvent(category protocol.ErrorCategory, message string) protocol.Event {
	return protocol.Event{Type: protocol.EventError, Timestamp: store.Now(), Category: category, Message: clip(message)}
}

// admit counts an event toward the run's limit. One that does not fit comes
// back without its bulk, since its operation did happen.
func (r *run) admit(event protocol.Event) (admitted entry, fits bool) {
	admitted = encode(event)
	if r.room -= len(admitted.encoded); r.room >= 0 {
		return admitted, true
	}
	switch event.Type {
	case protocol.EventType(protocol.OpShell), protocol.EventType(protocol.OpCode):
		event.Command, event.Results, event.Truncated = clip(event.Command), []protocol.CellResult{}, true
		if e := event.Exception; e != nil {
			event.Exception = &protocol.Exception{Name: clip(e.Name), Value: clip(e.Value)}
		}
		event.Stdout, event.Stderr, event.StdoutBase64, event.StderrBase64 = "", "", "", ""
	case protocol.EventType(protocol.OpReadFile):
		event.Content, event.Success = "", false
		event.Error = "the content does not fit in this run's events; " + streamingHint
	}
	return encode(event), false
}

// grower returns what counts an operation's output as it comes. A run that is large already
// may have to wait for memory, and does so now, before the operation's timeout has begun.
func (r *run) grower(ctx context.Context) func(n int64) {
	var reserved atomic.Int64
	if r.hold.Size() > protocol.MaxOutputBytes {
		r.hold.Grow(ctx, reserved.Add(2*protocol.MaxOutputBytes))
	}
	return func(n int64) { r.hold.Grow(ctx, min(n, -reserved.Add(-n))) }
}

// charge has the run hold an event in place of all that its operation took since the hold had that size.
func (r *run) charge(ctx context.Context, size int64, admitted entry) {
	cost := quota.AnswerCopies * int64(len(admitted.encoded))
	if len(admitted.event.Results) > 0 {
		cost += quota.ValuesCost(admitted.encoded)
	}
	r.cost.Add(cost)
	r.hold.Shrink(size + cost)
	r.hold.Grow(ctx, size+cost-r.hold.Size())
}

func overflowMessage(operationID string, notRun int) string {
	return fmt.Sprintf("the run's events passed the limit of %d MiB at operation %q, whose output was dropped, and %d later operations did not run; split the message, or write to a file and %s",
		protocol.MaxRunEventBytes>>20, operationID, notRun, streamingHint)
}

func clip(text string) string {
	if len(text) <= maxErrorBytes {
		return text
	}
	start := []byte(text[:maxErrorBytes])
	return string(start[:wholePrefix(start)]) + "…"
}
