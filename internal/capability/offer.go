package capability

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"sync"

	"github.com/agent-spaces/spaces/protocol"
)

const maxOffersPerKey = 64

// ErrReplaced ends an offer when its key offers the same name again.
var ErrReplaced = errors.New("the capability was offered again")

// A Program is the client that serves an offer. Its functions are called one at a time, and Ready first.
type Program struct {
	Ready  func(protocol.Capability)
	Call   func(protocol.ToolCall)
	Cancel func(callID string)
}

// An offer is a capability whose calls a program carries out.
type offer struct {
	id     string
	tools  *Listing
	ctx    context.Context
	cancel context.CancelCauseFunc
	// messages are for the program. A call that is not taken has not been sent.
	messages chan func(Program)
	// waiting maps the id of each open call to its chan protocol.ToolAnswer.
	waiting sync.Map
}

// Serve offers a key's capability until ctx ends, the registry closes, or it is replaced.
func (r *Registry) Serve(ctx context.Context, keyID string, offered protocol.CapabilityOffer, program Program) error {
	if err := offered.Validate(); err != nil {
		return err
	}
	o := &offer{id: rand.Text(), messages: make(chan func(Program)), tools: newListing(protocol.Capability{
		Name: offered.Name, Description: offered.Description, Source: protocol.SourceProgram, Tools: offered.Tools,
	})}
	o.ctx, o.cancel = context.WithCancelCause(ctx)
	defer o.cancel(nil)
	defer func() {
		r.remove(keyID, o)
		_ = r.refresh(r.ctx, keyID) // that withdraws it from other replicas, or else the next one does
	}()
	if err := r.publish(ctx, keyID, o); err != nil {
		return err
	}
	r.notifyChanged()
	program.Ready(o.tools.WithDeclarations())
	for {
		select {
		case send := <-o.messages:
			send(program)
		case <-o.ctx.Done():
			return context.Cause(o.ctx)
		case <-r.ctx.Done():
			return errClosed
		}
	}
}

var errClosed = protocol.Errorf(protocol.CodeUnavailable, "the service is shutting down; try again once it is back")

func (r *Registry) add(keyID string, o *offer) error {
	name := o.tools.Name
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.offers[keyID][name]
	switch {
	case r.ctx.Err() != nil:
		return errClosed
	case r.shared[name] != nil:
		return protocol.Errorf(protocol.CodeConflict,
			"the server has a capability %s of its own; choose another name", name)
	case old != nil:
		old.cancel(ErrReplaced)
	case r.remote[keyID][name] == nil && len(r.offers[keyID])+len(r.remote[keyID]) >= maxOffersPerKey:
		return protocol.Errorf(protocol.CodeAtCapacity,
			"this key has reached the limit of %d capabilities; close one first", maxOffersPerKey)
	case r.offers[keyID] == nil:
		r.offers[keyID] = map[string]*offer{}
	}
	r.offers[keyID][name] = o
	return nil
}

func (r *Registry) remove(keyID string, o *offer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.offers[keyID][o.tools.Name] == o {
		delete(r.offers[keyID], o.tools.Name)
	}
	if len(r.offers[keyID]) == 0 {
		delete(r.offers, keyID)
	}
}

// Answer ends a call of a key's own capability.
func (r *Registry) Answer(keyID, name, callID string, answer protocol.ToolAnswer) error {
	if o, ok := r.find(keyID, name).(*offer); ok {
		if waiter, ok := o.waiting.LoadAndDelete(callID); ok {
			waiter.(chan protocol.ToolAnswer) <- answer
			return nil
		}
	}
	return protocol.Errorf(protocol.CodeNotFound,
		"capability %.80q has no open call %.80q; it was answered, cancelled or timed out", name, callID)
}

func (o *offer) listing(context.Context) *Listing        { return o.tools }
func (o *offer) ready(context.Context) (*Listing, error) { return o.tools, nil }

func (o *offer) call(
	ctx context.Context, from Caller, tool string, arguments json.RawMessage,
) (json.RawMessage, error) {
	call := protocol.ToolCall{ID: "call_" + rand.Text(), SpaceID: from.SpaceID, Tool: tool, Arguments: arguments}
	answers := make(chan protocol.ToolAnswer, 1)
	o.waiting.Store(call.ID, answers)
	defer o.waiting.Delete(call.ID)
	if !o.send(ctx, func(p Program) { p.Call(call) }) {
		return nil, notOffered(o.tools.Name)
	}
	select {
	case answer := <-answers:
		return outcomeOf(answer)
	case <-ctx.Done():
		go o.send(o.ctx, func(p Program) { p.Cancel(call.ID) })
		return nil, context.Cause(ctx)
	case <-o.ctx.Done():
	}
	if len(answers) > 0 { // it answered, and then left
		return outcomeOf(<-answers)
	}
	return nil, protocol.Errorf(protocol.CodeUnavailable,
		"the program that serves %s left during the call, which may have run", o.tools.Name)
}

func (o *offer) send(ctx context.Context, message func(Program)) bool {
	select {
	case o.messages <- message:
		return true
	case <-ctx.Done():
	case <-o.ctx.Done():
	}
	return false
}

func outcomeOf(answer protocol.ToolAnswer) (json.RawMessage, error) {
	if answer.Error != "" {
		return nil, toolError(answer.Error)
	}
	return answer.Result, nil
}
