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
	// describeTime bounds what a slow capability or sandbox adds to a host's start.
	describeTime = 5 * time.Second
	// lastWord is the time after that in which a place may give what it has learnt so far.
	lastWord = time.Second
)

var (
	//go:embed instructions.md
	aboutSpaces string
	//go:embed capabilities.md
	aboutCapabilities string
)

// instructions gives Python's signatures, since that is the language with a tool of its own.
func (p Place) instructions(ctx context.Context) string {
	if p.Capabilities == nil {
		return aboutSpaces
	}
	ctx, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	described := make(chan []protocol.Capability, 1)
	go func() { described <- p.Capabilities(ctx) }()
	select {
	case granted := <-described:
		if len(granted) > 0 {
			return aboutSpaces + "\n" + fmt.Sprintf(aboutCapabilities, module.Brief(granted, "python", maxSignatureBytes))
		}
	case <-time.After(describeTime + lastWord):
	}
	return aboutSpaces
}
