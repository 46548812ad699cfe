package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/protocol"
)

// Exec runs the command as a run of one shell operation, which the server judges and records like any other.
// The run's event stream brings the output, and a relay takes the input and the signals.
func (s *remoteSpace) Exec(ctx context.Context, command host.Command) (protocol.Event, error) {
	for _, word := range command.Argv {
		if !utf8.ValidString(word) {
			return protocol.Event{}, fmt.Errorf("argument %q is not UTF-8, so it cannot be sent to a server", word)
		}
	}
	operation := protocol.Operation{
		Type: protocol.OpShell,
		// No exec or env goes before the words, since the policy would judge that too.
		Command: shellrule.Join(command.Argv),
		Env:     command.Env,
		User:    command.User,
		// A run cannot have no timeout. The nearest is the most that the policy allows.
		Timeout: cmp.Or((command.Timeout + time.Millisecond - 1).Milliseconds(), s.info.MaxTimeout),
	}
	// The policy reads a script that a shell takes from stdin, so that must be in the operation.
	if command.Stdin != nil && !command.Interactive && policy.RunsInput(operation.Command, operation.Env) {
		if killed, err := s.inlineScript(ctx, &command, &operation); killed != 0 || err != nil {
			return protocol.Event{Type: protocol.EventType(protocol.OpShell), ExitCode: killed}, err
		}
	}
	// With open input such a command would go by the rule for a terminal, though its script is not what is typed.
	if command.Interactive && policy.RunsOtherInput(operation.Command, operation.Env) {
		command.Stdin = nil
	}
	operation.OpenStdin = command.Stdin != nil

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := newRelay(ctx, s, command, fail)
	defer r.stop()
	message := protocol.Message{Operations: []protocol.Operation{operation}}
	run, err := s.follow(ctx, message, client.Observer{Started: r.started, Output: outputTo(command)}, command.Approve)
	if errors.Is(err, errTakenOver) {
		r.abandon()
	}
	if err != nil {
		return protocol.Event{}, cmp.Or(context.Cause(ctx), err)
	}
	return outcomeOf(run)
}

func outputTo(command host.Command) func(protocol.Output) error {
	return func(piece protocol.Output) (err error) {
		data, out := []byte(piece.Data), command.Stdout
		if piece.Stream == "stderr" {
			out = command.Stderr
		}
		if piece.DataBase64 != "" {
			data, err = base64.StdEncoding.DecodeString(piece.DataBase64)
		}
		if err == nil && out != nil {
			_, err = out.Write(data)
		}
		return err
	}
}

// outcomeOf returns what a local Exec would, for the run of one command.
func outcomeOf(run protocol.Run) (protocol.Event, error) {
	events := slices.DeleteFunc(run.Events, func(event protocol.Event) bool {
		return event.Type == protocol.EventApprovalRequired
	})
	for _, event := range events {
		if event.Type == protocol.EventPolicyDenied {
			return event, &protocol.Error{
				Code: protocol.CodePolicyDenied, Message: strings.TrimSuffix(event.Reason+"; "+event.Suggestion, "; "),
				Details: map[string]any{"rule": event.Rule, "reason": event.Reason, "suggestion": event.Suggestion},
			}
		}
		if reason := cmp.Or(event.Error, event.Message); reason != "" {
			return event, errors.New(reason)
		}
	}
	if run.Status != protocol.RunCompleted || len(events) == 0 {
		return protocol.Event{}, fmt.Errorf("run %s ended as %s", run.ID, run.Status)
	}
	return events[0], nil
}

// maxInlineScript is how much of a shell's input travels inside the operation.
const maxInlineScript = 1 << 20

// inlineScript reads the command's input to its end, and moves it into the operation. What is too long or is not
// text stays the command's, to be streamed. If a signal comes meanwhile, it returns the exit code for that.
func (s *remoteSpace) inlineScript(
	ctx context.Context, command *host.Command, operation *protocol.Operation,
) (exitCode int, _ error) {
	const hintAfter = 2 * time.Second
	hint := time.AfterFunc(hintAfter, func() {
		s.note("waiting for the end of standard input; give </dev/null if there is none")
	})
	defer hint.Stop()
	var head []byte
	read := make(chan error, 1)
	go func() { // a read of stdin cannot be cancelled
		var err error
		head, err = io.ReadAll(io.LimitReader(command.Stdin, maxInlineScript))
		read <- err
	}()
	select {
	case signal := <-command.Signals:
		return 128 + int(signal), nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	case err := <-read:
		if err != nil {
			return 0, fmt.Errorf("send standard input: %w", err)
		}
	}
	if len(head) < maxInlineScript && utf8.Valid(head) {
		operation.Stdin, command.Stdin = string(head), nil
	} else {
		command.Stdin = io.MultiReader(bytes.NewReader(head), command.Stdin)
	}
	return 0, nil
}
