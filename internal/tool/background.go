package tool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// A new background command is watched until it listens or exits, or for this long.
	defaultWatch, maxWatch = 5 * time.Second, time.Minute
	// maxCheckWait bounds a later wait for it to exit.
	maxCheckWait = 10 * time.Minute
	maxOffsets   = 4096
)

// offsets has how much of each background command's output a model has seen. It is global, as browserLocks is.
// One that is forgotten only makes the next read repeat what is still kept.
var offsets = offsetTable{next: map[processKey]int64{}}

type processKey struct{ space, process string }

type offsetTable struct {
	mu   sync.Mutex
	next map[processKey]int64
}

func (t *offsetTable) get(key processKey) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.next[key]
}

func (t *offsetTable) set(key processKey, next int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for other := range t.next {
		if len(t.next) < maxOffsets {
			break
		}
		delete(t.next, other)
	}
	t.next[key] = next
}

// A follower gathers what a background command prints during one call.
type follower struct {
	runner   Runner
	observer space.Observer
	key      processKey
	screen   *termtext.Screen
	next     int64
	exitCode *int
	delay    time.Duration
}

func (r Runner) follow(id string, observer space.Observer) *follower {
	key := processKey{r.Space.Info().ID, id}
	return &follower{
		runner: r, observer: observer, key: key, screen: termtext.NewScreen(r.MaxText), next: offsets.get(key),
	}
}

// poll reads what is new, after a pause that grows with each call.
func (f *follower) poll(ctx context.Context) error {
	select {
	case <-time.After(f.delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	f.delay = min(2*f.delay+25*time.Millisecond, 400*time.Millisecond)
	chunk, err := f.runner.Space.ReadProcess(ctx, f.key.process, f.next)
	if err != nil {
		return err
	}
	if chunk.Dropped > 0 {
		f.screen.Write(fmt.Sprintf("\n[%d bytes of output were no longer kept]\n", chunk.Dropped))
	}
	f.screen.Write(chunk.Output)
	f.next, f.exitCode = chunk.Next, chunk.ExitCode
	if chunk.Output != "" && f.observer.Output != nil {
		f.observer.Output(protocol.Output{OperationID: f.key.process, Stream: "stdout", Data: chunk.Output})
	}
	return nil
}

// report returns the output with a note, and marks it as seen.
func (f *follower) report(format string, args ...any) Result {
	offsets.set(f.key, f.next)
	return Result{
		Text:   joinLines(f.screen.Text(f.runner.MaxText-noteBytes), "["+fmt.Sprintf(format, args...)+"]"),
		Failed: f.exitCode != nil && *f.exitCode != 0,
	}
}

func (r Runner) startProcess(ctx context.Context, call Call, session string, observer space.Observer) Result {
	before, portsErr := r.Space.Ports(ctx)
	process, err := r.Space.StartProcess(ctx, protocol.ProcessOptions{
		Command: call.Command, FromSession: session, Env: map[string]string{"PYTHONUNBUFFERED": "1"},
	}, observer.Approve)
	if err != nil {
		return failure(ctx, err)
	}
	output := r.follow(process.ID, observer)
	deadline := time.Now().Add(min(cmp.Or(call.Timeout, defaultWatch), maxWatch))
	for {
		var ports []int
		if portsErr == nil { // before the read, which then has all that the command printed on its way to listening
			ports, _ = r.Space.Ports(ctx) // the next poll may succeed
			ports = slices.DeleteFunc(ports, func(port int) bool { return slices.Contains(before, port) })
		}
		err := output.poll(ctx)
		var state string
		switch {
		case ctx.Err() != nil:
			result := output.report(
				"cancelled, but the command had started and goes on in the background, with the id %s", process.ID)
			result.Failed = true
			return result
		case err != nil:
			return failure(ctx, err)
		case len(ports) > 0:
			state = ", and listening on port " + strings.Trim(strings.ReplaceAll(fmt.Sprint(ports), " ", ", "), "[]")
		case output.exitCode != nil:
			return output.report("it has already ended, with exit code %d", *output.exitCode)
		case time.Now().Before(deadline):
			continue
		case portsErr != nil:
			state = "; its ports cannot be seen here"
		default:
			state = ", and not listening on a port so far"
		}
		result := output.report("running in the background%s]\n[its id is %s", state, process.ID)
		result.Ports = ports
		return result
	}
}

func checkBackground(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	output := runner.follow(strings.TrimSpace(call.ID), observer)
	deadline := time.Now().Add(min(call.Timeout, maxCheckWait))
	err := output.poll(ctx)
	for err == nil && output.exitCode == nil && time.Now().Before(deadline) {
		err = output.poll(ctx)
	}
	if err == nil && call.Stop { // also if it has ended, since it may have left something running
		err = runner.Space.DeleteProcess(ctx, output.key.process)
	}
	switch {
	case protocol.CodeOf(err) == protocol.CodeProcessNotFound:
		return failure(ctx, fmt.Errorf(
			"no background command has the id %.80q; it was stopped or lost, or run_shell gave another", call.ID))
	case err != nil:
		return failure(ctx, err)
	case output.exitCode != nil:
		return output.report("it has ended, with exit code %d", *output.exitCode)
	case call.Stop:
		return output.report("stopped, with all that it started")
	}
	return output.report("it is still running")
}
