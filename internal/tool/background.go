package tool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// A background command is watched until it listens or exits, or for this long.
	usualWatch, longestWatch = 5 * time.Second, time.Minute
	maxPorts                 = 32
)

func (b Box) startProcess(ctx context.Context, call Call, observer space.Observer) Result {
	before, blind := b.Listening(ctx)
	process, err := b.Space.StartProcess(ctx, protocol.ProcessOptions{Command: call.Command, Env: map[string]string{"PYTHONUNBUFFERED": "1"}}, observer.Approve)
	if err != nil {
		return failure(ctx, err)
	}
	var output string
	var piece protocol.ProcessOutput
	deadline := time.Now().Add(min(cmp.Or(call.Timeout, usualWatch), longestWatch))
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return Result{Text: joinLines(output, "[cancelled, but the command had started and goes on in the background]"), Failed: true}
		}
		var ports []int
		if blind == nil {
			ports, _ = b.Listening(ctx) // the next look may work
			ports = slices.DeleteFunc(ports, func(port int) bool { return slices.Contains(before, port) })
		}
		if piece, err = b.Space.ReadProcess(ctx, process.ID, piece.Next); err != nil {
			return failure(ctx, err)
		}
		if output = Clip(output+piece.Output, b.MaxText); piece.Output != "" && observer.Output != nil {
			observer.Output(protocol.Output{OperationID: process.ID, Stream: "stdout", Data: piece.Output})
		}
		var state string
		switch {
		case len(ports) > 0:
			state = "running in the background, and listening on port " + strings.Trim(strings.ReplaceAll(fmt.Sprint(ports), " ", ", "), "[]")
		case piece.ExitCode != nil:
			return Result{Text: joinLines(output, fmt.Sprintf("[it has already ended, with exit code %d]", *piece.ExitCode)), Failed: *piece.ExitCode != 0}
		case time.Now().Before(deadline):
			continue
		case blind != nil:
			state = "running in the background; its ports cannot be seen here"
		default:
			state = "running in the background, and not listening on a port so far"
		}
		return Result{Text: joinLines(output, "["+state+"]"), Ports: ports}
	}
}

// Listening returns the lowest TCP ports that can be reached on the space's
// loopback, its own proxy's included. It runs cat, and so needs a policy that allows that.
func (b Box) Listening(ctx context.Context) (ports []int, err error) {
	event, err := b.perform(ctx, protocol.Operation{Type: protocol.OpShell, Command: "cat /proc/net/tcp /proc/net/tcp6", Timeout: b.timeout(5 * time.Second)}, space.Observer{})
	const listen = "0A"
	// Any address, 127.0.0.1 and ::1, as little-endian words. The guest's listeners for other hosts have other addresses.
	reachable := []string{"00000000", "0100007F", strings.Repeat("0", 32), "00000000000000000000000001000000", "0000000000000000FFFF00000100007F"}
	for line := range strings.Lines(event.Stdout) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[3] != listen {
			continue
		}
		address, digits, _ := strings.Cut(fields[1], ":")
		if port, _ := strconv.ParseUint(digits, 16, 16); port != 0 && slices.Contains(reachable, address) {
			ports = append(ports, int(port))
		}
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	return ports[:min(len(ports), maxPorts)], err
}
