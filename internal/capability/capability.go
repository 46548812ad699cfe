// Package capability holds the tools that code in a space may call: those of
// MCP servers, of programs that offer them, and the built-in ones. It checks
// and bounds a call. Grants, approvals and the audit log are the space service's.
//
// An error of a call is a *protocol.Error that is safe to show the space, unless
// the caller's context ended.
package capability

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// The bounds on a call and on its result, as JSON.
const (
	MaxCallBytes   = 8 << 20
	MaxResultBytes = 16 << 20
)

// The codes that only a call has.
const (
	CodeToolError protocol.Code = "TOOL_ERROR"
	CodeTimeout   protocol.Code = "TIMEOUT"
)

// A Caller is the space that makes a call.
type Caller struct {
	SpaceID string
	// Network makes requests under the space's policy.
	Network http.RoundTripper
}

// A source carries out one capability's calls. Its methods may run at once.
type source interface {
	// listing returns the tools as last known. It waits only for a first start, and not long.
	listing(ctx context.Context) *Listing
	// ready returns the tools once they can be called.
	ready(ctx context.Context) (*Listing, error)
	// call returns a JSON value. It never repeats a call.
	call(ctx context.Context, from Caller, tool string, arguments json.RawMessage) (json.RawMessage, error)
}

// A Listing is a snapshot of a capability, without Declarations. It is
// immutable, so callers detect a change by comparing pointers.
type Listing struct {
	protocol.Capability
	checkers map[string]func() *checker
}

func newListing(capability protocol.Capability) *Listing {
	capability.Tools = append([]protocol.Tool{}, capability.Tools...)
	l := &Listing{Capability: capability, checkers: map[string]func() *checker{}}
	for _, tool := range capability.Tools {
		l.checkers[tool.Name] = sync.OnceValue(func() *checker { return newChecker(tool.InputSchema) })
	}
	return l
}

func (l *Listing) tool(name string) (protocol.Tool, error) {
	var names []string
	for _, tool := range l.Tools {
		if tool.Name == name {
			return tool, nil
		}
		names = append(names, tool.Name)
	}
	return protocol.Tool{}, protocol.Errorf(protocol.CodeNotFound,
		"capability %s has no tool %.80q; its tools are: %.2000s", l.Name, name, strings.Join(names, ", "))
}

// A Call has been checked, and may be invoked once it has any approval that its Tool requires.
type Call struct {
	Tool protocol.Tool
	// Arguments are exactly what the tool will get. They are decoded once and encoded again, so that
	// the schema check, the approver and the tool all see the same value.
	Arguments map[string]any

	capability string
	source     source
	timeout    time.Duration
}

// Prepare checks a call of a capability that a key sees.
func (r *Registry) Prepare(ctx context.Context, keyID, name, tool string, arguments json.RawMessage) (*Call, error) {
	if r.shared[name] == nil {
		if err := r.refresh(ctx, keyID); err != nil {
			return nil, err
		}
	}
	call := &Call{capability: name, source: r.find(keyID, name), timeout: r.options.Timeout}
	if call.source == nil {
		return nil, notOffered(name)
	}
	listing, err := call.source.ready(ctx)
	if err != nil {
		return nil, err
	}
	if call.Tool, err = listing.tool(tool); err != nil {
		return nil, err
	}
	if call.Arguments, err = listing.checkers[tool]().check(arguments); err != nil {
		return nil, err
	}
	return call, nil
}

func notOffered(name string) error {
	return protocol.Errorf(protocol.CodeUnavailable,
		"nothing serves capability %s now: its program has left, or the configuration no longer names it", name)
}

// Invoke carries the call out, and returns a JSON value.
func (c *Call) Invoke(ctx context.Context, from Caller) (json.RawMessage, error) {
	arguments, err := json.Marshal(c.Arguments)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	result, err := c.source.call(ctx, from, c.Tool.Name, arguments)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, protocol.Errorf(CodeTimeout,
			"%s.%s gave no answer within %s; it may still have run", c.capability, c.Tool.Name, c.timeout)
	case err != nil:
		return nil, err
	case len(result) > MaxResultBytes:
		return nil, protocol.Errorf(protocol.CodeTooLarge,
			"%s.%s ran, but its result is over the limit of %d MiB; ask for less at a time",
			c.capability, c.Tool.Name, MaxResultBytes>>20)
	case len(result) == 0:
		return json.RawMessage("null"), nil
	}
	return result, nil
}

func toolError(message string) error { return protocol.Errorf(CodeToolError, "%.65536s", message) }
