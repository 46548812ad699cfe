package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

// A model's loop can make calls without end, and all that are kept go into the grader's input.
const maxRecordedBytes = 256 << 10

// A StubCapability is a capability that a scenario defines, with fixed answers.
type StubCapability struct {
	Name        string     `json:"name"`
	Description string     `json:"description,omitempty"`
	Tools       []StubTool `json:"tools"`
}

// A StubTool gives the first of its answers that fits a call.
type StubTool struct {
	protocol.Tool
	Answers []StubAnswer `json:"answers"`
}

// A StubAnswer fits a call that has each of the arguments in When.
type StubAnswer struct {
	When   map[string]json.RawMessage `json:"when,omitempty"`
	Result json.RawMessage            `json:"result,omitempty"`
	Error  string                     `json:"error,omitempty"`
}

func (c StubCapability) offer() protocol.CapabilityOffer {
	offer := protocol.CapabilityOffer{Name: c.Name, Description: c.Description}
	for _, tool := range c.Tools {
		offer.Tools = append(offer.Tools, tool.Tool)
	}
	return offer
}

func checkStubs(place string, all []StubCapability) error {
	for i, c := range all {
		place := fmt.Sprintf("%s.capabilities[%d]", place, i)
		if err := c.offer().Validate(); err != nil {
			return fmt.Errorf("%s.%w", place, err)
		}
		if slices.ContainsFunc(all[:i], func(earlier StubCapability) bool { return earlier.Name == c.Name }) {
			return fmt.Errorf("%s.name: %q is given twice; keep one", place, c.Name)
		}
		for j, tool := range c.Tools {
			if len(tool.Answers) == 0 {
				return fmt.Errorf("%s.tools[%d] needs answers, such as [{result: 1}]", place, j)
			}
		}
	}
	return nil
}

func (c StubCapability) answer(call protocol.ToolCall) protocol.ToolAnswer {
	var arguments map[string]any
	_ = json.Unmarshal(call.Arguments, &arguments) // they are always an object
	for _, tool := range c.Tools {
		for _, answer := range tool.Answers {
			if tool.Name == call.Tool && answer.fits(arguments) {
				return protocol.ToolAnswer{Result: answer.Result, Error: answer.Error}
			}
		}
	}
	return protocol.ToolAnswer{Error: "nothing matches these arguments"}
}

func (a StubAnswer) fits(arguments map[string]any) bool {
	for name, text := range a.When {
		var want any
		got, given := arguments[name]
		if !given || json.Unmarshal(text, &want) != nil || !reflect.DeepEqual(got, want) {
			return false
		}
	}
	return true
}

// A stubServer serves one scenario's capabilities to one space, and records the calls for the grader.
type stubServer struct {
	withdrawals []func()

	mu    sync.Mutex
	calls []json.RawMessage
	bytes int
}

func (s *stubServer) open(ctx context.Context, spaces host.Host, all []StubCapability) error {
	for _, c := range all {
		withdraw, err := spaces.OfferCapability(ctx, c.offer(), func(call protocol.ToolCall) protocol.ToolAnswer {
			if !s.record(c.Name, call) {
				return protocol.ToolAnswer{Error: "too many calls for one scenario"}
			}
			return c.answer(call)
		})
		if err != nil {
			return fmt.Errorf("offer the scenario's capability %s: %w", c.Name, cmp.Or(context.Cause(ctx), err))
		}
		s.withdrawals = append(s.withdrawals, withdraw)
	}
	return nil
}

func (s *stubServer) close() {
	for _, withdraw := range s.withdrawals {
		withdraw()
	}
}

func (s *stubServer) record(capability string, call protocol.ToolCall) bool {
	entry := plainJSON(map[string]any{"capability": capability, "tool": call.Tool, "arguments": call.Arguments})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes+len(entry) > maxRecordedBytes {
		return false
	}
	s.bytes, s.calls = s.bytes+len(entry), append(s.calls, json.RawMessage(entry))
	return true
}

// forGrader is the Python that defines calls.
func (s *stubServer) forGrader() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Each of Go's escapes is Python's too.
	return fmt.Sprintf("calls = __import__(\"json\").loads(%q)\n", plainJSON(append([]json.RawMessage{}, s.calls...)))
}
