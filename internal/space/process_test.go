package space_test

import (
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestASpaceStaysAwakeDuringAProcessAndAWholePeriodAfter(t *testing.T) {
	t.Parallel()
	const period, lifetime = time.Second, 2300 * time.Millisecond
	f := start(t, space.Options{Timeouts: space.Timeouts{IdleSleep: period}})
	id, began := f.create(protocol.SpaceOptions{}), time.Now()
	must(t,
		errOf(f.space(id).Processes().Start(t.Context(),
			protocol.ProcessOptions{Command: "sleep 2.3; touch done"}, nil)))
	eventually(t, "it sleeps", func() bool { return f.isPaused(id) })
	// A lower bound, which a slow machine cannot break.
	if awake := time.Since(began); awake < lifetime+period {
		t.Errorf("it slept after %s", awake)
	}
	f.prints(id, "ls", "done\n")
}
