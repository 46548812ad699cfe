package desktop

import (
	"cmp"
	"context"
	"time"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

const probeTimeout = 30 * time.Second

// A probe runs a short command under a space's policy, asking nobody for approval, and returns its output.
type probe func(ctx context.Context, command string) (string, error)

// probeIn runs the command as a process, and then deletes that. A run would stay in the space's
// history, among those that its user asked for.
func probeIn(target host.Space) probe {
	return func(ctx context.Context, command string) (string, error) {
		// The process is deleted even if the caller cancels.
		cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*probeTimeout)
		defer cancel()
		ctx, cancel = context.WithTimeoutCause(ctx, probeTimeout,
			protocol.Errorf(protocol.CodeUnavailable, "the space is too busy to say which programs it has; try again"))
		defer cancel()
		process, err := target.StartProcess(ctx, protocol.ProcessOptions{Command: command}, nil)
		if err != nil {
			return "", err
		}
		defer target.DeleteProcess(cleanupCtx, process.ID) //nolint:errcheck // the answer stands
		for pause := time.Millisecond; ; pause = min(2*pause, pollInterval) {
			piece, err := target.ReadProcess(ctx, process.ID, 0)
			switch {
			case err != nil:
				return "", err
			case piece.ExitCode != nil && *piece.ExitCode != 0:
				return "", probeFailed(piece.Output)
			case piece.ExitCode != nil:
				return piece.Output, nil
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return "", context.Cause(ctx)
			}
		}
	}
}

func probeInNewSpace(spaces host.Host, options protocol.SpaceOptions) probe {
	return func(ctx context.Context, command string) (string, error) {
		message := protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: command}}}
		run, err := spaces.RunOnce(ctx, protocol.OneShot{Message: message, Space: &options})
		if err != nil {
			return "", err
		}
		if ctx.Err() != nil { // a command that was cancelled finds nothing, which is no answer
			return "", ctx.Err()
		}
		var event protocol.Event
		if len(run.Events) > 0 {
			event = run.Events[len(run.Events)-1]
		}
		if !event.Success {
			return "", probeFailed(cmp.Or(event.Reason, event.Error, event.Message, event.Stderr))
		}
		return event.Stdout, nil
	}
}

func probeFailed(why string) error {
	return protocol.Errorf(protocol.CodeNotSupported,
		"cannot look for the desktop's programs in this space: %.300s", cmp.Or(why, "the command did not finish"))
}
