package mcpserver

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/internal/capability/module"
	"github.com/agent-spaces/spaces/internal/tool"
)

const (
	maxSignatureBytes = 8 << 10
	// describeTimeout bounds what a slow capability or sandbox adds to a host's start.
	describeTimeout = 5 * time.Second
	// describeGrace is the further time in which a provider may return what it has found so far.
	describeGrace = time.Second
)

var (
	//go:embed instructions.md
	aboutSpaces string
	//go:embed capabilities.md
	aboutCapabilities string
)

// instructions gives Python's signatures, since that is the language with a tool of its own.
// They come last, since a host may keep only the start: Claude Code keeps 2,048 characters.
func (p SpaceProvider) instructions(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	secrets, capabilities := lookUp(ctx, p.Secrets), lookUp(ctx, p.Capabilities)
	text := aboutSpaces
	if granted := secrets(); len(granted) > 0 {
		text += "\n" + tool.DescribeSecrets(granted) + "\n"
	}
	if granted := capabilities(); len(granted) > 0 {
		text += "\n" + fmt.Sprintf(aboutCapabilities, module.Brief(granted, "python", maxSignatureBytes))
	}
	return text
}

// lookUp starts find, unless it is nil. wait returns its result, or nil if that does not come in time.
func lookUp[T any](ctx context.Context, find func(context.Context) []T) (wait func() []T) {
	if find == nil {
		return func() []T { return nil }
	}
	found, late := make(chan []T, 1), time.After(describeTimeout+describeGrace)
	go func() { found <- find(ctx) }()
	return func() []T {
		select {
		case result := <-found:
			return result
		case <-late:
		}
		select { // both may be ready, after a wait for another
		case result := <-found:
			return result
		default:
			return nil
		}
	}
}
