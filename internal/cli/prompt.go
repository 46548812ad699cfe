package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

// canPrompt reports whether stdin is a terminal that this process may read. Piped
// input belongs to the command, and must never be taken for an answer.
func (a *app) canPrompt() bool {
	return term.IsTerminal(int(a.stdin.Fd())) && commandInput(a.stdin) != nil
}

// ask prompts the user for an approval. Anything but a yes denies.
func (a *app) ask(ctx context.Context, keyboard io.Reader, pending protocol.PendingApproval) protocol.Approval {
	screen := a.stderr
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil { // stderr may lead to a file
		defer terminal.Close()
		screen = terminal
	}
	fmt.Fprintf(screen, "spaces: %s\nAllow it? [y/N] ", describeApproval(pending))
	answer := protocol.Approval{OperationID: pending.OperationID, Decision: protocol.Denied, Reason: "the user said no"}
	typed := make(chan string, 1)
	go func() { typed <- readLine(keyboard) }()
	select {
	case line := <-typed:
		if word := strings.ToLower(strings.TrimSpace(line)); word == "y" || word == "yes" {
			answer.Decision, answer.Reason = protocol.Approved, ""
		}
	case <-ctx.Done():
		fmt.Fprintln(screen)
	}
	return answer
}

// readLine reads no further than the line's end, since the rest is the command's.
func readLine(in io.Reader) string {
	var line []byte
	next := make([]byte, 1)
	for {
		if _, err := io.ReadFull(in, next); err != nil || next[0] == '\n' || next[0] == '\r' {
			return string(line)
		}
		line = append(line, next[0])
	}
}

func describeApproval(pending protocol.PendingApproval) string {
	return termtext.Details(pending.Reason, pending.Details)
}
