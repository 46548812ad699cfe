package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agent-spaces/spaces/protocol"
)

const capabilitiesPath = "/capabilities"

// ErrReplaced ends an Offer whose name the same key has offered again.
var ErrReplaced = errors.New("another program now serves this capability")

// ListCapabilities yields the capabilities that the key's spaces can be given. An error ends the sequence.
func (c *Client) ListCapabilities(ctx context.Context) iter.Seq2[protocol.Capability, error] {
	return list(ctx, c, capabilitiesPath, nil, func(capability protocol.Capability) string { return capability.Name })
}

// GetCapability returns a capability with its tools and declarations.
func (c *Client) GetCapability(ctx context.Context, name string) (protocol.Capability, error) {
	return call[protocol.Capability](ctx, c, request{method: http.MethodGet, path: capabilitiesPath + segment(name)})
}

// A Tool is a function of this program that code in a space may call.
type Tool struct {
	protocol.Tool
	// Handle may be called many times at once. Its context ends if the caller
	// leaves. Its result goes back as JSON, and its error is raised in the space.
	Handle func(context.Context, protocol.ToolCall) (any, error)
	err    error
}

// DefineTool makes a tool whose input schema is that of the struct In.
func DefineTool[In, Out any](name, description string, handle func(context.Context, In) (Out, error)) Tool {
	tool := Tool{Tool: protocol.Tool{Name: name, Description: description}}
	tool.Handle = func(ctx context.Context, call protocol.ToolCall) (any, error) {
		var input In
		if err := json.Unmarshal(call.Arguments, &input); err != nil {
			return nil, err
		}
		return handle(ctx, input)
	}
	var schema *jsonschema.Schema
	schema, tool.err = jsonschema.For[In](nil)
	if tool.err == nil {
		tool.InputSchema, tool.err = json.Marshal(schema)
	}
	return tool
}

// An Offer is a capability that this program serves.
type Offer struct {
	client  *Client
	request request
	name    string
	tools   map[string]Tool
	stop    context.CancelFunc
	ended   chan struct{}
	err     error
}

// ServeCapability offers tools under a name, and returns once spaces can be
// given it. The offer lasts until Close or the end of ctx, and reconnects by itself.
func (c *Client) ServeCapability(ctx context.Context, name string, tools ...Tool) (*Offer, error) {
	o := &Offer{client: c, name: name, tools: map[string]Tool{}, ended: make(chan struct{})}
	payload := protocol.CapabilityOffer{Name: name, Tools: []protocol.Tool{}}
	for _, tool := range tools {
		if tool.Handle == nil {
			tool.err = errors.New("it has no Handle")
		}
		if tool.err != nil {
			return nil, fmt.Errorf("tool %s: %w", tool.Name, tool.err)
		}
		o.tools[tool.Name], payload.Tools = tool, append(payload.Tools, tool.Tool)
	}
	o.request = request{method: http.MethodPost, path: capabilitiesPath, payload: payload, accept: "text/event-stream"}
	ctx, o.stop = context.WithCancel(ctx)
	response, err := c.open(ctx, o.request) //nolint:bodyclose // answerCalls closes it
	if err != nil {
		o.stop()
		return nil, err
	}
	ready := make(chan struct{})
	go func() {
		defer close(o.ended)
		defer o.stop()
		o.err = o.serve(ctx, response.Body, sync.OnceFunc(func() { close(ready) }))
	}()
	select {
	case <-ready:
		return o, nil
	case <-o.ended:
		return nil, o.err
	}
}

// Wait returns why the offer ended: ErrReplaced, a refusal, or its context's error.
func (o *Offer) Wait() error {
	<-o.ended
	return o.err
}

// Close withdraws the offer, and waits for the handlers, whose contexts it ends.
func (o *Offer) Close() {
	o.stop()
	<-o.ended
}

func (o *Offer) serve(ctx context.Context, stream io.ReadCloser, ready func()) error {
	for backoff := initialBackoff; ; backoff = min(2*backoff, maxBackoff) {
		if stream != nil {
			if o.answerCalls(ctx, stream, ready) {
				return ErrReplaced
			}
			stream, backoff = nil, initialBackoff
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return ctx.Err()
		}
		response, err := o.client.send(ctx, o.request) //nolint:bodyclose // answerCalls closes it
		if err == nil {
			stream = response.Body
		} else if _, ok := errors.AsType[retryableError](err); !ok && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

// answerCalls reads one connection to its end, at which the server fails the calls under way.
func (o *Offer) answerCalls(ctx context.Context, stream io.ReadCloser, ready func()) (replaced bool) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, cancelAll := context.WithCancel(ctx)
	defer cancelAll()
	defer stream.Close()
	var cancels sync.Map
	for events := bufio.NewReader(stream); ; {
		name, data, err := nextServerEvent(events)
		var call protocol.ToolCall
		switch {
		case err != nil, name == "replaced":
			return err == nil
		case name == "ready":
			ready()
		case json.Unmarshal(data, &call) != nil: // a keep-alive
		case name == "call":
			ctx, cancel := context.WithCancel(ctx)
			cancels.Store(call.ID, cancel)
			handlers.Go(func() {
				defer cancels.Delete(call.ID)
				defer cancel()
				o.answer(ctx, call)
			})
		case name == "cancel":
			if cancel, ok := cancels.Load(call.ID); ok {
				cancel.(context.CancelFunc)()
			}
		}
	}
}

func (o *Offer) answer(ctx context.Context, asked protocol.ToolCall) {
	reply := func(answer protocol.ToolAnswer) error {
		path := capabilitiesPath + segment(o.name) + "/calls" + segment(asked.ID)
		_, err := call[struct{}](ctx, o.client, request{method: http.MethodPost, path: path, payload: answer})
		return err
	}
	result, err := o.handle(ctx, asked)
	if err == nil {
		err = reply(protocol.ToolAnswer{Result: result})
	}
	// A result that was refused, as too large for one, must not leave the caller waiting.
	if err != nil && ctx.Err() == nil {
		// If this fails too, the call has ended.
		_ = reply(protocol.ToolAnswer{Error: cmp.Or(err.Error(), "the tool failed")})
	}
}

// handle keeps a space's arguments from ending the program through a panic.
func (o *Offer) handle(ctx context.Context, call protocol.ToolCall) (_ json.RawMessage, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler of %s panicked: %v", call.Tool, cause)
		}
	}()
	result, err := o.tools[call.Tool].Handle(ctx, call)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}
