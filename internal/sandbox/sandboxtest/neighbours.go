package sandboxtest

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/wire"
)

// TakeTables is a Python program that takes from the kernel's shared tables. Its first lines say how.
var TakeTables = source("take_tables.py")

// WantTablesOnHost checks that this process's user is refused none of them.
func WantTablesOnHost(t *testing.T) {
	t.Helper()
	refused, err := exec.CommandContext(t.Context(), "python3", "-c", TakeTables, "probe").CombinedOutput()
	if err != nil || len(refused) > 0 {
		t.Errorf("the host was refused %q, %v", refused, err)
	}
}

func (s *suite) neighbours(t *testing.T) {
	neighbour := s.newSpace(t, plain)
	// A process that may not be inspected, as ssh-agent is, must not keep the others from being counted.
	neighbour.output(
		`python3 -c 'import ctypes, time; ctypes.CDLL(None).prctl(4, 0); time.sleep(600)' >/dev/null 2>&1 &`)
	s.eachStart("WhatIsGivenBackCanBeTakenAgain", neighbour.step, func(s subject) {
		if refused := s.succeed(s.python("take_tables.py", "again")).Stdout; refused != "" {
			s.Errorf("it was refused %q", refused)
		}
	})
	if s.backend.Traits().OwnKernel {
		return // nothing is shared
	}
	greedy := s.newSpace(t, plain)
	greedy.succeed(create("take.py", TakeTables))
	for table, ample := range map[string]int{
		"instance": 32, "watch": 4096, "timer": 1024, "queued_signal": 1024, "message_queue": 4,
		"aio_context": 8, "large_pipe": 8, "sent_pipe": 8, "pipe": 256, "terminal": 64,
	} {
		greedy.step("ASpaceCannotTakeEvery_"+table, func(s subject) {
			defer s.output("kill $(cat pid) 2>/dev/null; while [ -e /proc/$(cat pid) ]; do sleep .01; done")
			printed := s.succeed(s.hostile(`rm -f taken; python3 take.py ` + table + ` >taken 2>&1 & echo $! >pid
				until [ -s taken ] || [ ! -e /proc/$! ]; do sleep .01; done; cat taken`)).Stdout
			// No call is refused for these. The space is dealt with a moment later.
			watched := table == "pipe" || table == "terminal"
			if taken, _ := strconv.Atoi(strings.TrimSpace(printed)); taken < ample && (!watched || printed != "") {
				s.Errorf("the space got only %q", printed)
			}
			eventually(s, "the space holds no more than its share of terminals", func() bool {
				return s.do(shell(fmt.Sprint("[ $(ls /dev/pts | wc -l) -le ", wire.MaxTerminals+1, " ]"))).Success
			})
			next := neighbour
			next.T = s.T
			refused := func() string { return next.succeed(next.python("take_tables.py", "probe")).Stdout }
			if watched {
				eventually(s, "the neighbour is refused nothing", func() bool { return refused() == "" })
			} else if tables := refused(); tables != "" {
				s.Errorf("the neighbour was refused %q", tables)
			}
			WantTablesOnHost(s.T)
		})
	}
}
