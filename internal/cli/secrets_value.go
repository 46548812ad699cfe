package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/config/textfile"
	"github.com/agent-spaces/spaces/protocol"
)

// maxTerminalLine is where Linux silently cuts a line that is typed in canonical mode.
const maxTerminalLine = 4095

// readSecretValue reads a value from stdin, less a byte order mark and final line endings, or else prompts for it.
func (a *app) readSecretValue(ctx context.Context, name string) (string, error) {
	if term.IsTerminal(int(a.stdin.Fd())) {
		return a.promptSecretValue(ctx, name)
	}
	// What is cut off here is over the limit all the same.
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(cancellable(ctx, a.stdin)), 2*protocol.MaxSecretBytes))
	if err != nil {
		return "", fmt.Errorf("read the value from stdin: %w", err)
	}
	value := strings.TrimRight(string(text), "\r\n")
	if value == "" {
		return "", badInputf("stdin holds no value; pipe one in, or run this at a terminal")
	}
	return value, nil
}

func (a *app) promptSecretValue(ctx context.Context, name string) (string, error) {
	terminal := int(a.stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(a.stderr, "Value of %s (not shown): ", name)
	defer fmt.Fprintln(a.stderr)
	var typed []byte
	done := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(terminal)
		done <- err
	}()
	select {
	case <-ctx.Done():
		_ = term.Restore(terminal, state) // the read cannot be cancelled, and would leave echo off
		return "", context.Cause(ctx)
	case err := <-done:
		if len(typed) >= maxTerminalLine {
			err = badInputf("a terminal may have cut off a value so long; pipe it in instead")
		}
		return string(typed), err
	}
}
