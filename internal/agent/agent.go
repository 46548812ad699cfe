// Package agent holds what the built-in agents share: the little that they
// need of spaces, and the means to fit text into a prompt.
package agent

import (
	"context"
	"time"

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
	GetCapability(ctx context.Context, name string) (protocol.Capability, error)
	// OfferCapability has answer carry out the offer's calls until withdraw. It must not block.
	OfferCapability(ctx context.Context, offer protocol.CapabilityOffer, answer func(protocol.ToolCall) protocol.ToolAnswer) (withdraw func(), _ error)
}

// Scratch returns a caller's view of a service, in which spaces leave no record
// and end with the process.
func Scratch(service *space.Service, caller space.Caller) Spaces { return scratch{service, caller} }

type scratch struct {
	service *space.Service
	caller  space.Caller
}

func (s scratch) CreateSpace(ctx context.Context, options protocol.SpaceOptions) (protocol.Space, error) {
	made, err := s.service.Scratch(ctx, s.caller, options)
	if err != nil {
		return protocol.Space{}, err
	}
	return made.Info(), nil
}

func (s scratch) Run(ctx context.Context, id string, message protocol.Message) (protocol.Run, error) {
	target, err := s.service.Space(ctx, s.caller, id)
	if err != nil {
		return protocol.Run{}, err
	}
	return target.Run(ctx, message, space.Observer{})
}

func (s scratch) DestroySpace(ctx context.Context, id string) error {
	_, err := s.service.Destroy(ctx, s.caller, id)
	if protocol.CodeOf(err) == protocol.CodeSpaceNotFound {
		return nil // it ended with its guest
	}
	return err
}

// Standing returns a view of spaces that hands out one that stands already, and leaves it there.
func Standing(spaces Spaces, target protocol.Space) Spaces { return standing{spaces, target} }

type standing struct {
	Spaces
	target protocol.Space
}

func (s standing) CreateSpace(context.Context, protocol.SpaceOptions) (protocol.Space, error) {
	return s.target, nil
}

func (standing) DestroySpace(context.Context, string) error { return nil }

// Discard destroys a space even if ctx has ended, and waits only so long.
func Discard(ctx context.Context, spaces Spaces, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	return spaces.DestroySpace(ctx, id)
}
