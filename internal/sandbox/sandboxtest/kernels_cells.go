package sandboxtest

import (
	"bytes"
	"context"
	"encoding/base64"
	"image/png"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// step runs body as a subtest in the same space.
func (s subject) step(name string, body func(subject)) {
	s.Helper()
	s.Run(name, func(t *testing.T) { body(subject{t, s.service, s.id, s.warm, s.root}) })
}

func cell(code string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpCode, Code: code, Timeout: waitTimeout.Milliseconds()}
}

func cellIn(context, language, code string) protocol.Operation {
	operation := cell(code)
	operation.Context, operation.Language = context, language
	return operation
}

func (s subject) check(event protocol.Event, holds bool) {
	s.Helper()
	if !holds {
		text, err := event.MarshalJSON()
		s.Errorf("unexpected event %.3000s (%v)", text, err)
	}
}

// expectValue runs a cell that must succeed in a kernel that kept its state, with want as its only result.
func (s subject) expectValue(operation protocol.Operation, want string) protocol.Event {
	s.Helper()
	e := s.do(operation)
	s.check(e,
		e.Success && !e.KernelRestarted && e.Stderr == "" && len(e.Results) == 1 && e.Results[0]["text/plain"] == want)
	return e
}

func (s subject) expectException(code, name string) protocol.Event {
	s.Helper()
	e := s.do(cell(code))
	if e.Success || e.Exception == nil || !strings.Contains(e.Exception.Name, name) {
		s.check(e, false)
		s.FailNow()
	}
	return e
}

// expectTimeout runs a cell that must time out.
func (s subject) expectTimeout(operation protocol.Operation) protocol.Event {
	s.Helper()
	operation.Timeout = 300
	e := s.do(operation)
	s.check(e, e.TimedOut && !e.Success)
	return e
}

// beginCell starts a cell, and returns once it prints or, if it is to wait, is recorded. cancel returns its run.
func (s subject) beginCell(code string, waits bool) (cancel func() protocol.Run) {
	ctx, stop := context.WithCancel(s.Context())
	begun, ended := make(chan struct{}, 1), make(chan protocol.Run, 1)
	note := func() {
		select {
		case begun <- struct{}{}:
		default:
		}
	}
	observer := space.Observer{Output: func(protocol.Output) { note() }}
	if waits {
		observer.Started = func(protocol.Run) { note() }
	}
	go func() {
		defer note()
		run, _ := s.space().Run(ctx, message(cell(code)), observer) // a failure leaves no status
		ended <- run
	}()
	<-begun
	return func() protocol.Run {
		stop()
		return <-ended
	}
}

func (s subject) pngs(event protocol.Event) (count int) {
	s.Helper()
	for _, result := range event.Results {
		if text, ok := result["image/png"].(string); ok {
			data, err := base64.StdEncoding.DecodeString(text)
			must(s, err)
			_, err = png.Decode(bytes.NewReader(data))
			must(s, err)
			count++
		}
	}
	return count
}
