//go:build !linux

package native

import (
	"context"
	"runtime"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// Open fails: only Linux has the means.
func Open(context.Context, Options) (sandbox.Backend, error) {
	return nil, protocol.Errorf(protocol.CodeUnavailable,
		"the native backend needs Linux, and this is %s; use a server with --remote", runtime.GOOS)
}
