package host_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func script(text string) host.Command {
	return host.Command{Command: space.Command{Argv: []string{"sh", "-c", text}}}
}

// start runs a command in the background, with a stdin that stays open.
func start(t *testing.T, target host.Space, command host.Command) (io.Writer, *bufio.Scanner, <-chan protocol.Event) {
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	t.Cleanup(func() { must(t, input.Close(), output.Close()) })
	command.Stdin, command.Stdout = stdin, stdout
	ended := make(chan protocol.Event, 1)
	go func() {
		event, err := target.Exec(t.Context(), command)
		if err != nil {
			event.Error = err.Error()
		}
		_ = stdout.Close()
		ended <- event
	}()
	return input, bufio.NewScanner(output), ended
}

func TestExecKeepsItsStreamsApartAndExact(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		data := make([]byte, 3<<20)
		_, _ = rand.Read(data)
		var stdout, stderr bytes.Buffer
		command := script(`cat; printf "$V\377" >&2; exit 7`)
		command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(data), &stdout, &stderr
		command.Env = map[string]string{"V": "set"}
		event, err := create(t, spaces, `{}`).Exec(t.Context(), command)
		if err != nil || event.ExitCode != 7 || !bytes.Equal(stdout.Bytes(), data) || stderr.String() != "set\xff" {
			t.Errorf("exit code %d, %v, with %d bytes and %q", event.ExitCode, err, stdout.Len(), &stderr)
		}
	})
}

func TestExecAnswersEachLineAndEndsWithItsInputOpen(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		input, lines, ended := start(t, create(t, spaces, `{}`), script(`read a; echo $a; read b; echo $b; exit 3`))
		for _, word := range []string{"one", "two"} {
			_, err := io.WriteString(input, word+"\n")
			must(t, err)
			if !lines.Scan() || lines.Text() != word {
				t.Fatalf("got %q, want %q", lines.Text(), word)
			}
		}
		if event := <-ended; event.ExitCode != 3 || event.Error != "" {
			t.Errorf("got %+v", event)
		}
	})
}

func TestASignalOvertakesUnreadInput(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		target := create(t, spaces, `{}`)
		for _, c := range []struct {
			trap   string
			signal syscall.Signal
			code   int
		}{
			{"trap 'exit 8' INT;", syscall.SIGINT, 8},
			{"trap 'exit 9' TERM;", syscall.SIGTERM, 9},
			{"", syscall.SIGHUP, 129},
		} {
			signals := make(chan syscall.Signal, 1)
			command := script(c.trap + "echo ready; sleep 25 >/dev/null 2>&1 & wait")
			command.Signals = signals
			input, lines, ended := start(t, target, command)
			go input.Write(make([]byte, 32<<20)) //nolint:errcheck // it ends with the test
			lines.Scan()
			signals <- c.signal
			if event := <-ended; event.ExitCode != c.code || event.Error != "" {
				t.Errorf("%v: got %+v", c.signal, event)
			}
		}
	})
}

func TestExecNeverTakesPartOfItsInputForAll(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		target, broken := create(t, spaces, `{}`), errors.New("the disk broke")
		command := script("cat >/dev/null && touch whole")
		command.Stdin = io.MultiReader(strings.NewReader("part"), iotest.ErrReader(broken))
		if _, err := target.Exec(t.Context(), command); !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
		if lastEvent(t, target, "test -e whole", space.Observer{}).Success {
			t.Error("the command saw the end of its input")
		}
	})
}

func TestExecReadsNoInputUntilItIsApproved(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		target, input := create(t, spaces, asksAboutTee), strings.NewReader("all of it")
		var stdout bytes.Buffer
		command := script("tee")
		command.Stdin, command.Stdout = input, &stdout
		_, err := target.Exec(t.Context(), command)
		wantCode(t, err, protocol.CodePolicyDenied)

		command.Approve = func(ctx context.Context, pending protocol.PendingApproval) protocol.Approval {
			if int64(input.Len()) != input.Size() {
				t.Error("the input was read before the answer")
			}
			return approve(ctx, pending)
		}
		if event, err := target.Exec(t.Context(), command); err != nil || stdout.String() != "all of it" {
			t.Errorf("got %q, %+v, %v", &stdout, event, err)
		}
	})
}

func TestAScriptFromAPipeRunsAtATerminalUnderRules(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		keyboard, _ := io.Pipe()
		defer keyboard.Close()
		command := script("echo 'exit 3' >setup; cat setup | sh")
		command.Stdin, command.Interactive = keyboard, true
		if event, err := create(t, spaces, asksAboutTee).Exec(t.Context(), command); err != nil || event.ExitCode != 3 {
			t.Errorf("got %+v, %v", event, err)
		}
	})
}

func TestExecTimesOut(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		command := script("cat")
		command.Timeout = 200 * time.Millisecond
		_, _, ended := start(t, create(t, spaces, `{}`), command)
		if event := <-ended; !event.TimedOut || event.ExitCode != 124 || event.Error != "" {
			t.Errorf("got %+v", event)
		}
	})
}
