package guestclient

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// killGrace is how long a guest may take to end a command before the host
// gives up on the whole sandbox.
const killGrace = 20 * time.Second

// A Command is a program to run in the sandbox.
type Command struct {
	// Script is run by `bash -c`, or by sh where there is no bash.
	Script string
	// Argv is run directly when Script is empty. As in a shell, a program that
	// is missing exits with 127, and one that cannot be run with 126.
	Argv []string
	// Session, unless nil, runs Script in a lasting shell. The caller sends one command of a session at a time.
	Session *wire.ShellSession
	// FromSession, unless nil, starts Script with a lasting shell's directory and exported variables.
	FromSession *wire.FromSession
	// Dir is absolute, and defaults to the workspace.
	Dir string
	// User is empty for the space's own.
	User string
	// Env is laid over the image's environment.
	Env map[string]string
	// Stdin is empty when nil. One last Read of it may outlast Exec.
	Stdin io.Reader
	// Stdout and Stderr get every byte, from one goroutine. A slow writer slows
	// the command, and a failed one kills it.
	Stdout, Stderr io.Writer
	// Timeout, unless zero, is when the command and all it started are killed.
	Timeout time.Duration
	// Signals are passed on to the command's process group.
	Signals <-chan syscall.Signal
}

// Exec runs a command until its own process ends; what it leaves in the
// background lives on. Cancelling ctx kills the command and all it started,
// and Exec then returns how it ended together with the context's error.
func (c *Client) Exec(ctx context.Context, command Command) (wire.Exit, error) {
	if ctx.Err() != nil {
		return wire.Exit{}, context.Cause(ctx)
	}
	id := rand.Uint64() // a guest in a container may still know those of an earlier connection
	method := wire.Exec
	if command.Session != nil {
		method = wire.SessionExec
	}
	call, err := c.open(context.WithoutCancel(ctx), wire.Request{Method: method, Command: &wire.Command{
		ID: id, Script: command.Script, Argv: command.Argv, Dir: command.Dir, Env: command.Env,
		HasStdin: command.Stdin != nil, Timeout: command.Timeout, User: command.User, Session: command.Session,
		FromSession: command.FromSession,
	}})
	if err != nil {
		return wire.Exit{}, err
	}
	defer call.close()
	call.noTimeout.Store(true)

	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	if command.Stdin != nil {
		call.upload(stdinReader{command.Stdin, kill}, call.abort)
	}
	watchdog := &deadline{expire: func() { call.abort(c.abandon(errors.New("it did not end a command in time"))) }}
	defer watchdog.stop()
	if command.Timeout > 0 {
		watchdog.tighten(command.Timeout + killGrace)
	}
	go call.supervise(ctx, id, command.Signals, watchdog)

	var exit wire.Exit
	err = call.finish(&exit, func(kind wire.Kind, data []byte) error {
		out := command.Stdout
		if kind == wire.KindStderr {
			out = command.Stderr
		} else if kind != wire.KindData {
			return call.unexpected(kind)
		}
		if out != nil {
			defer watchdog.pause(len(data))()
			if _, err := out.Write(data); err != nil {
				kill(err)
			}
		}
		return nil
	})
	call.close() // before ctx ends, which supervise would take for a cancellation
	if err == nil {
		err = context.Cause(ctx)
	} else if errors.Is(err, ErrOutOfMemory) {
		exit = wire.Exit{Code: 128 + int(syscall.SIGKILL), OutOfMemory: true}
	}
	return sanitizeExit(exit), err
}

// supervise forwards signals and cancellation until the call ends.
func (c *call) supervise(ctx context.Context, id uint64, signals <-chan syscall.Signal, watchdog *deadline) {
	send := func(signal syscall.Signal) {
		// The guest declines while the command is still starting. One that never
		// takes a kill is caught by the deadline.
		request := wire.Request{Method: wire.Signal, Interrupt: &wire.Interrupt{ID: id, Signal: int(signal)}}
		for pause := 5 * time.Millisecond; ; pause = min(pause+pause/4, time.Second) {
			_, declined := errors.AsType[*wire.Error](c.client.roundTrip(c.ctx, request, nil))
			if !declined || sleep(c.ctx, pause) != nil {
				return
			}
		}
	}
	cancelled := ctx.Done()
	for {
		select {
		case <-c.ctx.Done():
			return
		case signal := <-signals:
			go send(signal)
		case <-cancelled:
			cancelled = nil
			watchdog.tighten(killGrace)
			go send(syscall.SIGKILL)
		}
	}
}

// stdinReader kills the command when its input fails, so that the command
// never takes part of the input for all of it.
type stdinReader struct {
	io.Reader
	kill context.CancelCauseFunc
}

func (r stdinReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.kill(err)
	}
	return n, err
}
