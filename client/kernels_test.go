package client_test

import (
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAKernelKeepsItsStateUntilItIsStopped(t *testing.T) {
	c, space := start(t)
	cell := func(code string) protocol.Event {
		run, err := c.Run(t.Context(), space.ID, protocol.Message{
			Operations: []protocol.Operation{{Type: protocol.OpCode, Context: "a.b", Code: code}},
		})
		must(t, err)
		return run.Events[0]
	}
	cell("x = 6")
	if event := cell("x * 7"); len(event.Results) != 1 || event.Results[0]["text/plain"] != "42" {
		t.Errorf("got %+v", event)
	}
	kernels, err := c.ListKernels(t.Context(), space.ID)
	if len(kernels) != 1 || kernels[0].Context != "a.b" ||
		kernels[0].Status != "idle" || kernels[0].StartedAt.IsZero() {
		t.Errorf("got %+v, %v", kernels, err)
	}
	must(t, c.StopKernel(t.Context(), space.ID, "a.b"))
	wantCode(t, c.StopKernel(t.Context(), space.ID, "a.b"), protocol.CodeNotFound)
	if event := cell("x"); event.Exception == nil || event.Exception.Name != "NameError" {
		t.Errorf("got %+v", event)
	}
}
