package space

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// prepare readies a guest for a command, a process or a kernel, and returns its
// environment. socket is where its calls of capabilities go, if the space has any.
func (sp *space) prepare(ctx context.Context, client *guestclient.Client, own map[string]string, socket string) map[string]string {
	sp.furnish(ctx, client)
	env := sp.defaultEnv()
	client.SetDefaults(maps.Clone(env))
	maps.Copy(env, sp.callersEnv(own))
	if len(sp.grants()) > 0 {
		env[wire.SocketVariable] = socket
	}
	return env
}

// A launch is what a command or a cell is started with.
type launch struct {
	env map[string]string
	// timeout is for the guest to keep. began must be called once the work begins.
	timeout time.Duration
	began   func()
}

// supervise is the one path of work that a caller waits for. It keeps the
// time, stands by for approvals, and notes in the event what the space was kept from.
func (a *attendant) supervise(ctx context.Context, client *guestclient.Client, own map[string]string, timeout time.Duration,
	event *protocol.Event, work func(context.Context, launch) error,
) error {
	env := a.space.prepare(ctx, client, own, a.socket)
	ctx, limit := a.limitTime(ctx, timeout)
	defer limit.release()
	blocked := a.space.gate.Watch()
	err := work(ctx, launch{env: env, timeout: limit.inGuest, began: limit.start})
	if event.BlockedHosts = blocked(); errors.Is(err, errTimeUp) {
		event.TimedOut, err = true, nil
	}
	return err
}

// runCommand puts how a command ended in the event. Its Env holds the caller's variables alone.
func (a *attendant) runCommand(ctx context.Context, client *guestclient.Client, command guestclient.Command, event *protocol.Event) error {
	err := a.supervise(ctx, client, command.Env, command.Timeout, event, func(ctx context.Context, l launch) error {
		command.Env, command.Timeout = l.env, l.timeout
		l.began()
		exit, err := client.Exec(ctx, command)
		event.ExitCode, event.DurationMs, event.Warm = exit.Code, exit.Duration.Milliseconds(), exit.Warm
		event.TimedOut, event.OutOfMemory, event.DiskFull = exit.TimedOut, exit.OutOfMemory, exit.DiskFull
		return err
	})
	if event.TimedOut {
		event.ExitCode = codeTimedOut
	}
	return err
}
