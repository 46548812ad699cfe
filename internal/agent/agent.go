// Package agent holds what the built-in agents share: the reuse of a space, and the means to fit text and
// capabilities into a prompt. Agents reach spaces through package host.
package agent

import (
	"context"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

// Reuse returns a host whose Create always returns target, and on which Destroy leaves target as it is.
// So code that wants a fresh space for each step can be made to work in one.
func Reuse(spaces host.Host, target host.Space) host.Host { return reusingHost{spaces, target} }

type reusingHost struct {
	host.Host
	target host.Space
}

func (h reusingHost) Create(context.Context, protocol.SpaceOptions) (host.Space, error) {
	return borrowedSpace{h.target}, nil
}

type borrowedSpace struct{ host.Space }

func (borrowedSpace) Destroy(context.Context) error { return nil }
