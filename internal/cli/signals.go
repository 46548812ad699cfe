package cli

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
)

// A signalRelay turns the signals that would end the process into the cancellation
// of a context, so that spaces and half-written files are cleaned up first.
// While forwarding is set, it sends them to forwarded instead.
type signalRelay struct {
	forwarding atomic.Bool
	forwarded  chan syscall.Signal
}

// relaySignals returns a context whose cause is the signal's exitCode. A
// signal after that one ends the process at once.
func relaySignals(parent context.Context) (context.Context, *signalRelay) {
	// Otherwise a write to a closed stdout would kill the process instead of failing.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	arrived := make(chan os.Signal, 8)
	for _, fatal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if fatal != syscall.SIGHUP || !signal.Ignored(fatal) { // as under nohup
			signal.Notify(arrived, fatal)
		}
	}
	ctx, cancel := context.WithCancelCause(parent)
	r := &signalRelay{forwarded: make(chan syscall.Signal, cap(arrived))}
	go func() {
		for received := range arrived {
			number, _ := received.(syscall.Signal)
			if !r.forwarding.Load() {
				signal.Stop(arrived)
				cancel(signalExitCode(number))
				return
			}
			r.forwarded <- number
		}
	}()
	return ctx, r
}

// interruptible adapts a command that should clean up before a signal ends it.
func interruptible(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		ctx, _ := relaySignals(command.Context())
		return orSignalExit(ctx, run(ctx, args))
	}
}

// orSignalExit returns the signal's exit code in place of an error that the signal caused.
func orSignalExit(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
