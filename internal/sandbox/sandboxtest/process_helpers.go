package sandboxtest

import (
	"context"
	"errors"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A process is one that a test started in its subject.
type process struct {
	subject
	processID string
}

func (s subject) spawn(command string) process {
	s.Helper()
	return s.spawnWith(protocol.ProcessOptions{Command: command})
}

func (s subject) spawnWith(options protocol.ProcessOptions) process {
	s.Helper()
	started, err := s.space().Processes().Start(s.Context(), options, nil)
	must(s, err)
	return process{s, started.ID}
}

func (s subject) trySpawn(options protocol.ProcessOptions) error {
	return errorOf(s.space().Processes().Start(s.Context(), options, nil))
}

func errorOf[T any](_ T, err error) error { return err }

// expectError checks an error's code, and that its message holds phrase.
func (s subject) expectError(err error, code protocol.Code, phrase string) {
	s.Helper()
	apiErr, ok := errors.AsType[*protocol.Error](err)
	if !ok || apiErr.Code != code || !strings.Contains(apiErr.Message, phrase) {
		s.Errorf("got %#v, want %s that says %q", err, code, phrase)
	}
}

func (p process) get() protocol.Process {
	p.Helper()
	got, err := p.space().Processes().Get(p.Context(), p.processID)
	must(p, err)
	return got
}

func (p process) readFrom(offset int64) protocol.ProcessOutput {
	p.Helper()
	piece, err := p.space().Processes().Read(p.Context(), p.processID, offset)
	must(p, err)
	return piece
}

// waitForOutput waits until the output holds text.
func (p process) waitForOutput(text string) {
	p.Helper()
	eventually(p, "the process prints "+text, func() bool {
		piece := p.readFrom(0)
		if piece.ExitCode != nil && !strings.Contains(piece.Output, text) {
			p.Fatalf("it ended with %d and %q, want %q", *piece.ExitCode, piece.Output, text)
		}
		return strings.Contains(piece.Output, text)
	})
}

func (p process) input(input protocol.ProcessInput) error {
	return errorOf(p.space().Processes().Write(p.Context(), p.processID, input))
}

func (p process) send(text string) {
	p.Helper()
	must(p, p.input(protocol.ProcessInput{Data: text}))
}

func (p process) signal(name string) error {
	return errorOf(p.space().Processes().Signal(p.Context(), p.processID, name))
}

func (p process) remove() protocol.Process {
	p.Helper()
	ended, err := p.space().Processes().Delete(p.Context(), p.processID)
	must(p, err)
	return ended
}

func (p process) follow(follower space.Follower) (protocol.Process, error) {
	ctx, cancel := context.WithTimeout(p.Context(), waitTimeout)
	defer cancel()
	return p.space().Processes().Follow(ctx, p.processID, 0, follower)
}

// followInBackground returns once a reader follows. The channel tells how that ended.
func (p process) followInBackground(output func(protocol.ProcessOutput) error) <-chan error {
	p.Helper()
	started, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- errorOf(p.follow(space.Follower{Started: func() { close(started) }, Output: output})) }()
	select {
	case <-started:
	case err := <-ended:
		p.Fatalf("it could not be followed: %v", err)
	}
	return ended
}

// expectExit follows to the end, checks the exit code, and returns the output.
func (p process) expectExit(code int) string {
	p.Helper()
	var output strings.Builder
	ended, err := p.follow(space.Follower{Output: func(piece protocol.ProcessOutput) error {
		output.WriteString(piece.Output)
		return nil
	}})
	must(p, err)
	if ended.Status != protocol.ProcessExited || *ended.ExitCode != code || ended.EndedAt.Before(ended.StartedAt) {
		p.Errorf("%.200s: got %+v with code %d, want %d; it printed %.500q",
			ended.Command, ended, *ended.ExitCode, code, &output)
	}
	return output.String()
}

func (p process) expectExitWith(code int, want string) {
	p.Helper()
	if got := p.expectExit(code); got != want {
		p.Errorf("it printed %.500q, want %.500q", got, want)
	}
}
