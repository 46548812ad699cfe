package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAProcessIsFedFollowedAndDeleted(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	process, err := c.StartProcess(ctx, space.ID, protocol.ProcessOptions{Command: "cat"})
	must(t, err, c.WriteProcess(ctx, space.ID, process.ID, protocol.ProcessInput{Data: "ab"}))
	var output string
	ended, err := c.FollowProcess(ctx, space.ID, process.ID, 0, func(piece protocol.ProcessOutput) error {
		output += piece.Output
		_, err := c.SignalProcess(ctx, space.ID, process.ID, "SIGTERM")
		return err
	})
	rest, readErr := c.ReadProcess(ctx, space.ID, process.ID, 1)
	must(t, err, readErr)
	if output != "ab" || *ended.ExitCode != 143 || rest.Output != "b" {
		t.Errorf("followed %q to %+v, and read %+v", output, ended, rest)
	}
	listed := 0
	for _, err := range c.ListProcesses(ctx, space.ID) {
		must(t, err)
		listed++
	}
	deleted, err := c.DeleteProcess(ctx, space.ID, process.ID)
	if err != nil || deleted.ID != process.ID || listed != 1 {
		t.Errorf("listed %d, and deleted %+v, %v", listed, deleted, err)
	}
	_, err = c.GetProcess(ctx, space.ID, process.ID)
	wantCode(t, err, protocol.CodeProcessNotFound)
	_, err = c.Attach(ctx, space.ID, process.ID, 0)
	wantCode(t, err, protocol.CodeProcessNotFound)
}

func TestAWaitTimesOutAndStderrIsReadApart(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	process, err := c.StartProcess(ctx, space.ID,
		protocol.ProcessOptions{Command: "echo out; echo err >&2; cat", SeparateStderr: true})
	must(t, err)
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := c.WaitProcess(brief, space.ID, process.ID); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	var followed string
	_, err = c.FollowProcessStderr(ctx, space.ID, process.ID, 0, func(piece protocol.ProcessOutput) error {
		followed += piece.Output
		return c.WriteProcess(ctx, space.ID, process.ID, protocol.ProcessInput{Close: true})
	})
	ended, waitErr := c.WaitProcess(ctx, space.ID, process.ID)
	rest, readErr := c.ReadProcessStderr(ctx, space.ID, process.ID, 1)
	must(t, err, waitErr, readErr)
	if followed != "err\n" || rest.Output != "rr\n" || *ended.ExitCode != 0 || ended.OutputBytes != 4 {
		t.Errorf("followed %q to %+v, and read %+v", followed, ended, rest)
	}
}

func TestASessionKeepsItsStateUntilItIsStopped(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	_, err := c.ExecInSession(ctx, space.ID, "main", "cd /tmp")
	event, execErr := c.ExecInSession(ctx, space.ID, "main", "pwd")
	sessions, listErr := c.ListSessions(ctx, space.ID)
	must(t, err, execErr, listErr, c.StopSession(ctx, space.ID, "main"))
	if event.Stdout != "/tmp\n" || len(sessions) != 1 || sessions[0].Name != "main" {
		t.Errorf("got %+v, and listed %+v", event, sessions)
	}
	wantCode(t, c.StopSession(ctx, space.ID, "main"), protocol.CodeNotFound)
}

func TestAnAttachmentCarriesInputOutputAndHowItEnded(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	const size = 3 << 20
	for _, test := range []struct {
		options     protocol.ProcessOptions
		input, want string
	}{
		{protocol.ProcessOptions{Command: "wc -c; exit 4"}, strings.Repeat("x", size), "3145728\n"},
		{protocol.ProcessOptions{Command: "cat; stty size; exit 4", PTY: true}, "", "10 20\r\n"},
	} {
		process, err := c.StartProcess(ctx, space.ID, test.options)
		must(t, err)
		attached, err := c.Attach(ctx, space.ID, process.ID, 0)
		must(t, err)
		if test.options.PTY {
			must(t, attached.Resize(ctx, protocol.TerminalSize{Cols: 20, Rows: 10}))
		}
		must(t, attached.Write(ctx, []byte(test.input)), attached.CloseInput(ctx))
		var output []byte
		code, err := attached.Follow(ctx, func(data []byte, _ int64) error {
			output = append(output, data...)
			return nil
		})
		if err != nil || code != 4 || string(output) != test.want {
			t.Errorf("%s: got %q, %d, %v", test.options.Command, output, code, err)
		}
		_ = attached.Close()
	}

	process, err := c.StartProcess(ctx, space.ID, protocol.ProcessOptions{Command: "echo ready; read"})
	must(t, err)
	attached, err := c.Attach(ctx, space.ID, process.ID, 0)
	must(t, err)
	defer attached.Close()
	_, err = c.FollowProcess(ctx, space.ID, process.ID, 0,
		func(protocol.ProcessOutput) error { return c.DestroySpace(ctx, space.ID) })
	wantCode(t, err, protocol.CodeSpaceNotFound)
	_, err = attached.Follow(ctx, func([]byte, int64) error { return nil })
	wantCode(t, err, protocol.CodeSpaceNotFound)
}
