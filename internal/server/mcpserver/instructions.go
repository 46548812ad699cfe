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
	// maxInstructionBytes is within the 2,048 characters that Claude Code keeps, of these and of a tool's description.
	maxInstructionBytes = 2048
	// minSignatureBytes is what secrets leave for the imports of capabilities.
	minSignatureBytes = 200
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

// instructions fit in maxInstructionBytes. They give Python's signatures as far as there is room.
func (p SpaceProvider) instructions(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	findSecrets, findCapabilities := lookUp(ctx, p.Secrets), lookUp(ctx, p.Capabilities)
	secrets, capabilities := findSecrets(), findCapabilities()
	text, room := aboutSpaces, maxInstructionBytes-len(aboutSpaces)
	if len(capabilities) > 0 {
		room -= len(aboutCapabilities) + minSignatureBytes
	}
	if len(secrets) > 0 {
		text += "\n" + tool.DescribeSecretsWithin(secrets, room-len("\n\n\n")) + "\n"
	}
	if len(capabilities) == 0 {
		return text
	}
	text += "\n" + aboutCapabilities
	const fence = "\n```python\n%s```\n"
	room = maxInstructionBytes - len(text) - len(fence)
	if signatures := module.Brief(capabilities, "python", room); len(signatures) <= room { // its imports may not fit
		text += fmt.Sprintf(fence, signatures)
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
