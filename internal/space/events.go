package space

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// reservedForErrors is how many bytes are kept free for the events that say why a run ended.
const reservedForErrors = 128 << 10

// maxOutputsBytes bounds the Outputs of a run's cells. They repeat stdout and stderr, so they are counted apart.
const maxOutputsBytes = 16 << 20

// An encodedEvent is an event with the JSON form in which it is measured and stored.
type encodedEvent struct {
	protocol.Event
	json json.RawMessage
}

func encode(event protocol.Event) encodedEvent {
	encoded, _ := event.MarshalJSON() // strings, numbers and the present time always encode
	return encodedEvent{event, encoded}
}

func errorEvent(category protocol.ErrorCategory, message string) protocol.Event {
	return protocol.Event{
		Type: protocol.EventError, Timestamp: store.Now(), Category: category, Message: output.Clip(message),
	}
}

// An eventBudget holds a run's events to their limit in bytes, and reserves memory for them and for its output.
type eventBudget struct {
	bytesLeft, outputsBytes int
	memory                  *quota.Reservation
	// cost is the memory that the events so far take to send.
	cost atomic.Int64
}

// open shares the request's reservation, since the request needs the events until it has sent them, and a run
// that waits in flight outlives its request. Without one it opens its own. The caller releases b.memory.
func (b *eventBudget) open(ctx context.Context, memory *quota.Memory, keyID string) context.Context {
	b.memory = quota.ReservationFrom(ctx)
	if b.memory.Retain() {
		return ctx
	}
	b.memory = memory.Open(keyID, quota.Events)
	return quota.WithReservation(ctx, b.memory)
}

// add counts an event toward the limit. One that does not fit comes back
// without its bulk, since its operation did happen.
func (b *eventBudget) add(event protocol.Event) (added encodedEvent, fits bool) {
	if len(event.Outputs) > 0 {
		size := len(encode(protocol.Event{Type: event.Type, Outputs: event.Outputs}).json)
		if b.outputsBytes+size <= maxOutputsBytes {
			b.bytesLeft, b.outputsBytes = b.bytesLeft+size, b.outputsBytes+size
		} else {
			event.Outputs, event.Truncated = nil, true
		}
	}
	added = encode(event)
	b.bytesLeft -= len(added.json)
	if b.bytesLeft >= 0 {
		return added, true
	}
	switch event.Type {
	case protocol.EventType(protocol.OpShell), protocol.EventType(protocol.OpCode):
		event.Command, event.Results, event.Truncated = output.Clip(event.Command), []protocol.CellResult{}, true
		if e := event.Exception; e != nil {
			event.Exception = &protocol.Exception{Name: output.Clip(e.Name), Value: output.Clip(e.Value)}
		}
		event.Stdout, event.Stderr, event.StdoutBase64, event.StderrBase64 = "", "", "", ""
		event.Outputs = nil
	case protocol.EventType(protocol.OpReadFile):
		event.Content, event.Success = "", false
		event.Error = "the content does not fit in this run's events; " + files.StreamingHint
	}
	return encode(event), false
}

// outputReserver returns the function that reserves memory for one operation's output as it comes.
func (b *eventBudget) outputReserver(ctx context.Context) func(bytes int64) {
	// A run that is large already may have to wait for memory. It reserves for
	// both streams now, so that the wait does not count against the timeout.
	var prepaid atomic.Int64
	if b.memory.Size() > protocol.MaxOutputBytes {
		prepaid.Store(2 * protocol.MaxOutputBytes)
		b.memory.Grow(ctx, prepaid.Load())
	}
	return func(bytes int64) {
		if shortfall := -prepaid.Add(-bytes); shortfall > 0 {
			b.memory.Grow(ctx, min(bytes, shortfall))
		}
	}
}

// charge swaps the memory that an operation reserved for its output for what its event
// costs. size is that of the reservation before the operation.
func (b *eventBudget) charge(ctx context.Context, size int64, event encodedEvent) {
	cost := quota.AnswerCopies * int64(len(event.json))
	if len(event.Results) > 0 {
		cost += quota.ValuesCost(event.json)
	}
	b.cost.Add(cost)
	b.memory.Shrink(size + cost)
	b.memory.Grow(ctx, size+cost-b.memory.Size())
}

func overflowMessage(operationID string, notRun int) string {
	return fmt.Sprintf("the run's events passed the limit of %d MiB at operation %q, whose output was dropped, "+
		"and %d later operations did not run; split the message, or write to a file and %s",
		protocol.MaxRunEventBytes>>20, operationID, notRun, files.StreamingHint)
}
