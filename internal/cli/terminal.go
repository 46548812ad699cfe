package cli

import (
	"context"

	"github.com/agent-spaces/spaces/protocol"
)

// An attachment is a process on a pty, in a local space or a server's.
type attachment interface {
	Follow(ctx context.Context, receive func(data []byte, dropped int64) error) (exitCode int, err error)
	Write(ctx context.Context, keys []byte) error
	Resize(ctx context.Context, size protocol.TerminalSize) error
}

// OpenTerminal has nothing to release, since the space ends with the command.
func (l *local) OpenTerminal(ctx context.Context, id string, options protocol.ProcessOptions) (attachment, func(), error) {
	target, err := l.spaces.Space(ctx, l.user, id)
	if err != nil {
		return nil, nil, err
	}
	process, err := target.Processes().Start(ctx, options, nil)
	if err != nil {
		return nil, nil, err
	}
	attached, err := target.Processes().Attach(ctx, process.ID, 0)
	return attached, func() {}, err
}

// OpenTerminal's release hangs up on a shell that still runs, as closing a
// window does. What was started with nohup goes on.
func (r *remote) OpenTerminal(ctx context.Context, id string, options protocol.ProcessOptions) (attachment, func(), error) {
	process, err := r.StartProcess(context.WithoutCancel(ctx), id, options)
	if err != nil {
		return nil, nil, err
	}
	hangUp := func() {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		_, _ = r.SignalProcess(ctx, id, process.ID, "SIGHUP") // it has usually ended
	}
	attached, err := r.Attach(ctx, id, process.ID, 0)
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	return attached, func() {
		_ = attached.Close() // the server may have been first
		hangUp()
	}, nil
}
