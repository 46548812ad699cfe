package tool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A background command is watched until it listens or exits, or for this long.
const defaultWatch, maxWatch = 5 * time.Second, time.Minute

func (r Runner) startProcess(ctx context.Context, call Call, observer space.Observer) Result {
	before, portsErr := r.Space.Ports(ctx)
	process, err := r.Space.StartProcess(ctx, protocol.ProcessOptions{
		Command: call.Command, Env: map[string]string{"PYTHONUNBUFFERED": "1"},
	}, observer.Approve)
	if err != nil {
		return failure(ctx, err)
	}
	var output string
	var chunk protocol.ProcessOutput
	deadline := time.Now().Add(min(cmp.Or(call.Timeout, defaultWatch), maxWatch))
	for delay := 25 * time.Millisecond; ; delay = min(2*delay, 400*time.Millisecond) {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return Result{
				Text:   joinLines(output, "[cancelled, but the command had started and goes on in the background]"),
				Failed: true,
			}
		}
		var ports []int
		if portsErr == nil {
			ports, _ = r.Space.Ports(ctx) // the next poll may succeed
			ports = slices.DeleteFunc(ports, func(port int) bool { return slices.Contains(before, port) })
		}
		chunk, err = r.Space.ReadProcess(ctx, process.ID, chunk.Next)
		if err != nil {
			return failure(ctx, err)
		}
		output = Clip(output+chunk.Output, r.MaxText)
		if chunk.Output != "" && observer.Output != nil {
			observer.Output(protocol.Output{OperationID: process.ID, Stream: "stdout", Data: chunk.Output})
		}
		var state string
		switch {
		case len(ports) > 0:
			state = "running in the background, and listening on port " +
				strings.Trim(strings.ReplaceAll(fmt.Sprint(ports), " ", ", "), "[]")
		case chunk.ExitCode != nil:
			return Result{
				Text:   joinLines(output, fmt.Sprintf("[it has already ended, with exit code %d]", *chunk.ExitCode)),
				Failed: *chunk.ExitCode != 0,
			}
		case time.Now().Before(deadline):
			continue
		case portsErr != nil:
			state = "running in the background; its ports cannot be seen here"
		default:
			state = "running in the background, and not listening on a port so far"
		}
		return Result{Text: joinLines(output, "["+state+"]"), Ports: ports}
	}
}
