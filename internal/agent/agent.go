// Package agent holds what the built-in agents share: the little that they
// need of spaces, and the means to fit text into a prompt.
package agent

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// Spaces makes spaces and runs operations in them, in this process or on a
// server. Its methods may run at once.
type Spaces interface {
	CreateSpace(ctx context.Context, options protocol.SpaceOptions) (protocol.Space, error)
	// Run denies what needs approval.
	Run(ctx context.Context, id string, message protocol.Message) (protocol.Run, error)
	DestroySpace(ctx context.Context, id string) error
}

// Scratch returns a caller's view of a service, in which spaces leave no record
// and end with the process.
func Scratch(service *space.Service, caller space.Caller) Spaces { return scratch{service, caller} }

type scratch struct {
	service *space.Service
	caller  space.Caller
}

func (s scratch) CreateSpace(ctx context.Context, options protocol.SpaceOptions) (protocol.Space, error) {
	return s.service.Scratch(ctx, s.caller, options)
}

func (s scratch) Run(ctx context.Context, id string, message protocol.Message) (protocol.Run, error) {
	return s.service.Run(ctx, s.caller, id, message, space.Observer{})
}

func (s scratch) DestroySpace(ctx context.Context, id string) error {
	_, err := s.service.Destroy(ctx, s.caller, id)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.CodeSpaceNotFound {
		return nil // it ended with its guest
	}
	return err
}
