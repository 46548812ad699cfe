package cli

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	exitFailed      = 1
	exitBadInput    = 2
	exitTimedOut    = 124
	exitExecRefused = 125
	exitOutOfMemory = 137
)

// An exitCode is an error that only sets the exit code. Nothing is printed for it.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// signalExitCode is the code that a shell reports for a process ended by signal.
func signalExitCode(signal syscall.Signal) exitCode { return exitCode(128 + int(signal)) }

// badInput marks a mistake in the arguments, the settings or an input file.
type badInput struct{ error }

func (e badInput) Unwrap() error { return e.error }

func badInputf(format string, args ...any) error { return badInput{fmt.Errorf(format, args...)} }

func failureCode(err error) exitCode {
	code := protocol.CodeOf(err)
	if errors.As(err, new(badInput)) || code == protocol.CodeValidation ||
		code == protocol.CodeTooLarge || code == protocol.CodeImageNotFound {
		return exitBadInput
	}
	return exitFailed
}

// report tells the user why a command failed, and returns the exit code.
func (a *app) report(command *cobra.Command, err error) int {
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	a.note("%v", explain(err))
	if command.Name() == "exec" || command.Name() == "shell" { // its low codes belong to the command that it runs
		return exitExecRefused
	}
	return int(failureCode(err))
}

func explain(err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, store.ErrUnavailable) {
		return fmt.Errorf("%w; start a server with `spaces serve`, or set AGENT_SPACES_BASE_URL", err)
	}
	return err
}
