package tool

import (
	"context"
	"strings"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

// A Result is the outcome of a call. All of it comes from the space, and is untrusted.
type Result struct {
	// Text is never empty.
	Text   string
	Failed bool
	// Code is that of the service's error, where it refused the call.
	Code   protocol.Code
	Images []Image
	// File is what send_file has for the user.
	File *File
	// Ports are those that a background command came to listen on.
	Ports []int
	// BlockedHosts are those that the network policy refused during the call.
	BlockedHosts []string
}

const cancelled = "The call was cancelled. It may have run in part."

func failure(ctx context.Context, err error) Result {
	if ctx.Err() != nil {
		return Result{Text: cancelled, Failed: true}
	}
	text := err.Error()
	if protocol.CodeOf(err) == protocol.CodePolicyDenied && !strings.Contains(text, "denied by the policy") {
		text = "denied by the policy: " + text
	}
	return Result{Text: "Error: " + text, Failed: true, Code: protocol.CodeOf(err)}
}

// joinLines joins those of parts that are not empty.
func joinLines(parts ...string) string {
	var lines []string
	for _, part := range parts {
		part = strings.TrimRight(part, "\n")
		if part != "" {
			lines = append(lines, part)
		}
	}
	return strings.Join(lines, "\n")
}

// Clip shortens text to limit bytes, and keeps its start and its end.
func Clip(text string, limit int) string { return termtext.Clip(text, limit) }
