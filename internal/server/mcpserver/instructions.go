package mcpserver

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/internal/capability/module"
	"github.com/agent-spaces/spaces/protocol"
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
func (p SpaceProvider) instructions(ctx context.Context) string {
	if p.Capabilities == nil {
		return aboutSpaces
	}
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	described := make(chan []protocol.Capability, 1)
	go func() { described <- p.Capabilities(ctx) }()
	select {
	case granted := <-described:
		if len(granted) > 0 {
			return aboutSpaces + "\n" + fmt.Sprintf(aboutCapabilities,
				module.Brief(granted, "python", maxSignatureBytes))
		}
	case <-time.After(describeTimeout + describeGrace):
	}
	return aboutSpaces
}
