package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/agent/chat"
	"github.com/agent-spaces/spaces/internal/agent/chat/terminal"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/protocol"
)

// latestChat is the value of --resume with no id.
const latestChat = "latest"

func (a *app) chatCommand() *cobra.Command {
	c := &chatRun{app: a}
	command := &cobra.Command{
		Use:   "chat [flags] [--resume [ID]]",
		Short: "Talk to an agent that works in one lasting space",
		Long: `Talk to an agent that writes and runs code in one lasting space.

You are asked about approvals, and about the first connection to each host.
Ctrl-C cancels a turn. At the prompt, quit, exit, Ctrl-D or Ctrl-C leaves.
The conversation and its files stay until you remove them with: spaces chat rm

Piped input is a request per line, and what cannot be asked is denied.`,
		Example: `  spaces chat --copy sales.csv
  spaces chat --resume
  echo 'list the files in the home directory' | spaces chat`,
		Args: argsBetween(0, 1),
	}
	command.Flags().StringVar(&c.resume, "resume", "", "reopen the conversation with this `id`, or the latest")
	command.Flags().Lookup("resume").NoOptDefVal = latestChat
	a.addModelFlags(command.Flags(), &c.choice)
	c.flags = addRunnerFlags(command.Flags(),
		"`duration` allowed to each cell, and to each command for which the model gives none (default: the policy's)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 1 {
			if c.resume != latestChat {
				return badInputf(
					"chat reads its requests from the prompt or from stdin, not from arguments; usage: %s",
					command.UseLine())
			}
			c.resume = args[0]
		}
		ctx, signals := relaySignals(command.Context())
		return orSignalExit(ctx, c.run(ctx, signals))
	}
	command.AddCommand(a.chatListCommand(), a.chatRemoveCommand())
	return command
}

// A chatRun is one use of the chat command.
type chatRun struct {
	*app
	flags  *spaceFlags
	choice llm.Choice
	resume string

	chat chat.Chat
	// terminal is nil for piped input.
	terminal *terminal.Terminal
}

func (c *chatRun) run(ctx context.Context, signals *signalRelay) (err error) {
	dir, err := datadir.Open(c.config.DataDir)
	if err != nil {
		return err
	}
	c.chat.Conversation, err = c.openConversation(dir)
	if err != nil {
		return err
	}
	defer c.chat.Conversation.Close()
	c.choice.Tools = true
	c.chat.Model, err = llm.Open(ctx, c.choice)
	if err != nil {
		return badInput{err}
	}
	c.chat.Screen, c.chat.Asker = c.newScreen(), chat.NewAsker(nil, describeApproval)
	if c.canPrompt() {
		// Keys are echoed where they are typed, wherever stdout and stderr lead.
		echo := c.stderr
		if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			defer tty.Close()
			echo = tty
		}
		c.terminal = terminal.NewTerminal(c.stdin, echo, c.chat.Screen)
		c.chat.Asker = chat.NewAsker(c.terminal.Ask, describeApproval)
	}
	return c.withSpace(ctx, func() error {
		err := c.promptLoop(ctx, signals)
		if c.chat.Conversation.Stored() {
			c.note("to go on with this conversation: spaces chat --resume %s", c.chat.Conversation.ID)
		}
		return err
	})
}

func (c *chatRun) newScreen() *terminal.Screen {
	const defaultWidth, maxWidth = 80, 120
	out, descriptor := c.stdout, syscall.Stdout
	if c.json {
		out, descriptor = c.stderr, syscall.Stderr
	}
	return &terminal.Screen{
		Out: pipeWriter{out}, Notes: c.stderr,
		Color: term.IsTerminal(descriptor) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
		Width: func() int {
			if columns, _, err := term.GetSize(descriptor); err == nil && columns > 0 {
				return min(columns, maxWidth)
			}
			return defaultWidth
		},
	}
}

// promptLoop answers requests until the user leaves. At a terminal a failed turn is no failure of the command.
func (c *chatRun) promptLoop(ctx context.Context, signals *signalRelay) (err error) {
	next := pipedRequests(ctx, c.stdin)
	if c.terminal != nil {
		c.note("chatting with %s; Ctrl-C cancels a turn, and quit leaves", c.chat.Model.Name())
		defer c.terminal.Open(c.chat.Conversation.Requests())()
		var stop func()
		ctx, stop = c.routeSignals(ctx, signals)
		defer stop()
		next = func() (string, error) { return c.terminal.ReadRequest(ctx) }
	}
	defer func() { c.noteCleanup(c.chat.Close()) }()
	if earlier := c.chat.Conversation.Requests(); len(earlier) > 0 {
		c.note("resumed %s, whose last request was: %s", c.chat.Conversation.ID, abbreviate(earlier[len(earlier)-1]))
	}
	var failed error
	for {
		request, err := next()
		request = strings.TrimSpace(request)
		word := strings.ToLower(request)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case word == "quit", word == "exit", errors.Is(err, io.EOF), errors.Is(err, terminal.ErrInterrupted):
			return failed
		case err != nil:
			return err
		case request == "":
			continue
		}
		outcome, err := c.chat.Turn(ctx, request)
		if err != nil {
			c.chat.Screen.Note("%v", err)
		}
		if err != nil && c.terminal == nil {
			failed = exitCode(exitFailed)
		}
		err = c.chat.Screen.Err()
		if err == nil && c.json {
			err = c.printJSON(outcome)
		}
		if err != nil {
			return err
		}
	}
}

// routeSignals has Ctrl-C cancel the turn, if there is one. Any other signal
// ends the context, so that the terminal is restored on the way out.
func (c *chatRun) routeSignals(ctx context.Context, signals *signalRelay) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGQUIT)
	signals.forwarding.Store(true)
	go func() {
		for ctx.Err() == nil {
			select {
			case received := <-signals.forwarded:
				if received != syscall.SIGINT || !c.chat.Interrupt() {
					cancel(signalExitCode(received))
				}
			case <-quit:
				cancel(signalExitCode(syscall.SIGQUIT))
			case <-ctx.Done():
			}
		}
		signal.Stop(quit)
		signals.forwarding.Store(false)
	}()
	return ctx, func() { cancel(nil) }
}

// pipedRequests returns a function that gives each line of input, and then io.EOF.
func pipedRequests(ctx context.Context, input io.Reader) func() (string, error) {
	var lines *bufio.Scanner
	return func() (string, error) {
		if lines == nil {
			lines = bufio.NewScanner(cancellable(ctx, input))
			lines.Buffer(nil, protocol.MaxCommandBytes)
		}
		switch {
		case lines.Scan():
			return strings.ToValidUTF8(strings.TrimPrefix(lines.Text(), "\ufeff"), "\ufffd"), nil
		case errors.Is(lines.Err(), bufio.ErrTooLong):
			return "", badInputf("a request is over %d MiB; give the data as a file with --copy",
				protocol.MaxCommandBytes>>20)
		case lines.Err() != nil:
			return "", fmt.Errorf("read a request: %w", lines.Err())
		}
		return "", io.EOF
	}
}
