package tool

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/capability/keylock"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// turnTimeout is how long a call waits for the default shell, before it runs in a copy. So a cd still
	// reaches a call that was sent with it, and a long command holds up no other.
	turnTimeout = 2 * time.Second
)

// shellLocks has the turn at each space's default shell. It is global, as browserLocks is.
var shellLocks keylock.Table[string]

// awaitShell reports whether a call may have its session now. A named one queues its commands itself.
func (r Runner) awaitShell(ctx context.Context, call Call) (release func(), free bool) {
	if call.Session != "" {
		return func() {}, true
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	release, err := shellLocks.Lock(ctx, r.Space.Info().ID)
	if err != nil {
		return func() {}, false
	}
	return release, true
}

func runShell(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	release, free := runner.awaitShell(ctx, call)
	session := cmp.Or(call.Session, protocol.ToolSession)
	if call.Background {
		release()
		return runner.startProcess(ctx, call, session, observer)
	}
	defer release()
	operation := protocol.Operation{
		Type: protocol.OpShell, Command: call.Command, Session: session, Timeout: runner.timeout(call.Timeout),
	}
	var copied, ending string
	printed := newPrinted(runner.MaxText)
	var event protocol.Event
	var err error
	if free {
		event, err = runner.runOperation(ctx, operation, printed.observing(observer))
	}
	// A session takes no command while /dev/shm is full, and the model needs a shell to empty that.
	if !free || strings.HasPrefix(event.Error, "cannot pass the command to session") {
		operation.Session, operation.FromSession = "", session
		copied = "[the shell was not free, so this ran in a copy, whose cd and variables are not kept]"
		event, err = runner.runOperation(ctx, operation, printed.observing(observer))
	}
	switch {
	case event.TimedOut:
		ending = "[timed out and was killed; give a longer timeout, or set background if it is a server]"
	case err == nil:
		ending = fmt.Sprintf("[exit code %d]", event.ExitCode)
	}
	return commandResult(ctx, event, err, printed.text(), copied, ending)
}
