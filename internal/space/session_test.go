package space_test

import (
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (f *fixture) inSession(id, command string) protocol.Event {
	f.t.Helper()
	message := script(command)
	message.Operations[0].Session = "main"
	return f.run(id, message).Events[0]
}

func TestASessionSaysThatItDidNotOutliveTheServer(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	first := f.inSession(id, "X=1")
	f.restart()
	second := f.inSession(id, `echo "[$X]"`)
	if first.SessionRestarted || !second.SessionRestarted || second.Stdout != "[]\n" {
		t.Errorf("got %+v, and then %+v", first, second)
	}
}

func TestAnUnclosedQuoteThatNoRuleReadsLeavesTheSession(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{Policy: "permissive"})
	f.inSession(id, "X=1")
	if event := f.inSession(id, `echo "open`); event.ExitCode != 2 || event.Stderr == "" {
		t.Errorf("got %+v", event)
	}
	if event := f.inSession(id, "echo $X"); event.Stdout != "1\n" {
		t.Errorf("got %+v", event)
	}
}

func TestAWaitingSessionDoesNotPutOffTheExpiry(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{Timeouts: space.Timeouts{Lifetime: 2 * time.Second}})
	id := f.create(protocol.SpaceOptions{})
	if event := f.inSession(id, "true"); !event.Success {
		t.Fatalf("got %+v", event)
	}
	f.awaitExpiry(id)
}
