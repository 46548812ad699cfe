package rest_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func cell(context, code string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpCode, Context: context, Code: code}
}

// gatedCell prints a line, and another once openGate is called for its space.
const gatedCell = "import os, time\nprint('before')\n" +
	"while not os.path.exists('gate'): time.sleep(0.01)\nprint('after')\n6 * 7"

func (u user) kernels(space string) []protocol.Kernel {
	u.Helper()
	return parse[[]protocol.Kernel](u, u.expect(200, "GET "+space+"/kernels", "").Data)
}

// printing streams a cell, and returns once it has printed.
func (u user) printing(space string, operation protocol.Operation) (stream events, printed string) {
	u.Helper()
	stream = u.stream(space+"/runs", message(operation))
	for {
		if name, data := stream.next(); name == "output" {
			return stream, parse[protocol.Output](u, data).Data
		} else if name != "" {
			u.Fatalf("got %s %s before any output", name, data)
		}
	}
}

func TestKernels(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	if got := u.expect(200, "GET "+space+"/kernels", ""); string(got.Data) != "[]" {
		t.Errorf("a new space has the kernels %s", got.Data)
	}

	t.Run("a cell streams its output, and is listed as busy meanwhile", func(t *testing.T) {
		u := user{t, u.server, u.key, u.spec}
		stream, printed := u.printing(space, cell("", gatedCell))
		got := u.kernels(space)
		if len(got) != 1 || got[0].Context != "default" || got[0].Language != "python" || got[0].Status != "busy" {
			t.Errorf("got %+v", got)
		}
		u.openGate(space)
		event := stream.rest(func(output protocol.Output) { printed += output.Data }).Events[0]
		if printed != "before\nafter\n" || event.Stdout != printed ||
			len(event.Results) != 1 || event.Results[0]["text/plain"] != "42" {
			t.Errorf("streamed %q, then %+v", printed, event)
		}
	})

	t.Run("a cancel keeps the state, and a stop ends the cell and the state", func(t *testing.T) {
		u := user{t, u.server, u.key, u.spec}
		const endless = "print('begun')\nwhile True: time.sleep(0.01)"
		stream, _ := u.printing(space, cell("", endless))
		u.expect(200, "POST "+space+"/runs/"+stream.header.Get("X-Run-Id")+"/cancel", "")
		if run := stream.rest(discard); run.Status != protocol.RunCancelled || run.Events[0].KernelRestarted {
			t.Errorf("got %+v", run)
		}
		stream, _ = u.printing(space, cell("", "time.time()\n"+endless))
		u.expect(200, "DELETE "+space+"/kernels/default", "")
		event := stream.rest(discard).Events[0]
		if !event.KernelRestarted || event.Exception == nil || !strings.Contains(event.Exception.Value, "was stopped") {
			t.Errorf("got %+v", event)
		}
		if event := u.run(space, cell("", "time.time()")).Events[0]; event.KernelRestarted ||
			event.Exception == nil || event.Exception.Name != "NameError" {
			t.Errorf("got %+v", event)
		}
	})

	t.Run("a fork is a kernel of its own", func(t *testing.T) {
		u := user{t, u.server, u.key, u.spec}
		route := "POST " + space + "/kernels/default/fork"
		u.run(space, cell("", "x = 6"))
		if fork := parse[protocol.Kernel](u, u.expect(201, route, `{"context": "b"}`).Data); fork != u.kernels(space)[1] {
			t.Errorf("got %+v", fork)
		}
		if run := u.run(space, cell("b", "assert x == 6")); !run.Succeeded() {
			t.Errorf("got %+v", run)
		}
		u.refused(protocol.CodeConflict, "has a kernel already", route, `{"context": "b"}`)
		u.refused(protocol.CodeValidation, "context", route, `{}`)
		u.refused(protocol.CodeNotFound, `"nope"`, "POST "+space+"/kernels/nope/fork", `{"context": "c"}`)
		u.withKey(u.server.NewKey(t, "other")).refused(protocol.CodeSpaceNotFound, "", route, `{"context": "c"}`)
	})

	t.Run("bad input is refused", func(t *testing.T) {
		u := user{t, u.server, u.key, u.spec}
		u.refused(protocol.CodeNotFound, `"nope"`, "DELETE "+space+"/kernels/nope", "")
		u.refused(protocol.CodeValidation, "operations[0].code", "POST "+space+"/runs", message(cell("", "")))
		u.refused(protocol.CodeValidation, "operations[0].context", "POST "+space+"/runs", message(cell("a/b", "1")))
		u.refused(protocol.CodeTooLarge, "1 MiB", "POST "+space+"/runs",
			message(cell("", strings.Repeat("1", 1<<20+1))))
		unknown := protocol.Operation{Type: protocol.OpCode, Language: "cobol", Code: "1"}
		event := u.run(space, unknown).Events[0]
		if !strings.Contains(event.Error, `no kernel for the language "cobol"; use one of python`) {
			t.Errorf("got %+v", event)
		}
		stranger := u.withKey(u.server.NewKey(t, "second"))
		stranger.refused(protocol.CodeSpaceNotFound, "", "GET "+space+"/kernels", "")
		stranger.refused(protocol.CodeSpaceNotFound, "", "DELETE "+space+"/kernels/default", "")
	})
}
