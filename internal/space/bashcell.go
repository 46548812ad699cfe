package space

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// The bash kernel of a context is a shell session, whose name is this and the context's.
// No session of a caller's can have a colon in its name.
const bashSessionPrefix = "cell:"

func (r *run) bashCell(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	if strings.ContainsRune(operation.Code, 0) { // bash would drop it, and run other words than the policy saw
		return errors.New("the cell holds a NUL character, which bash cannot read; remove it")
	}
	key := store.Kernel{Context: contextOf(operation), Language: wire.Bash}
	session := &wire.ShellSession{Name: bashSessionPrefix + key.Context, CatchExit: true}
	unlock, err := r.space.sessionTurns.Lock(ctx, session.Name)
	if err != nil {
		return err
	}
	defer unlock()
	cell := output.NewCell(operation.ID, r.observer.Output, r.budget.outputReserver(ctx))
	hadState := r.space.kernels.has(key)

	e := r.space.newExecution(ctx, r.id, operation, r.space.timeoutOf(operation), r.approver())
	defer e.close()
	env := r.space.prepareGuest(ctx, r.guest, nil, e.socket)
	e.begin()
	exit, err := r.guest.Exec(e.ctx, guestclient.Command{
		Script: operation.Code, Session: session, Dir: r.space.record().Workdir, Env: env,
		Stdout: cell.Stdout, Stderr: cell.Stderr, Timeout: e.guestTimeout,
	})
	event.DurationMs, event.TimedOut, event.OutOfMemory = exit.Duration.Milliseconds(), exit.TimedOut, exit.OutOfMemory
	err = e.completeEvent(event, err)
	e.close() // before the output's end, which would wait for an open question

	if exit.NewSession || exit.SessionEnded {
		r.space.noteKernel(context.WithoutCancel(ctx), key, !exit.SessionEnded)
	}
	event.Kernel, event.KernelRestarted = wire.Bash, exit.SessionEnded || exit.NewSession && hadState
	cell.Finish(event)
	switch {
	case exit.SessionEnded:
		event.Exception = &protocol.Exception{Name: "KernelDied", Value: fmt.Sprintf(
			"the shell ended with code %d; its variables and functions are lost, and the next cell starts a new one",
			exit.Code)}
	case exit.Code != 0 && err == nil && !event.TimedOut:
		event.Exception = &protocol.Exception{Name: "ExitStatus", Value: strconv.Itoa(exit.Code)}
	}
	return err
}

// allKernels returns the guest's kernels, and then the shells of bash cells.
func allKernels(ctx context.Context, client *guestclient.Client) ([]wire.KernelInfo, error) {
	kernels, err := client.Kernels(ctx)
	if err != nil {
		return nil, err
	}
	sessions, err := client.Sessions(ctx)
	if isRefusal(err) {
		return kernels, nil
	}
	for _, each := range sessions {
		if name, ok := strings.CutPrefix(each.Name, bashSessionPrefix); ok {
			kernels = append(kernels, wire.KernelInfo{
				Context: name, Language: wire.Bash, Kernel: wire.Bash, Busy: each.Busy, StartedAt: each.StartedAt,
			})
		}
	}
	return kernels, err
}

// stopAllKernels ends a context's kernels and its shell. The reason is wire.NotFound if it has neither.
func stopAllKernels(ctx context.Context, client *guestclient.Client, name string) error {
	err := client.StopKernels(ctx, name)
	if err != nil && !wire.HasReason(err, wire.NotFound) {
		return err
	}
	if shellErr := client.StopSession(ctx, bashSessionPrefix+name); !isRefusal(shellErr) {
		return shellErr
	}
	return err
}

// isRefusal reports whether a guest declined a call on sessions: it lacks that one, or is too old to have any.
func isRefusal(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok
}
