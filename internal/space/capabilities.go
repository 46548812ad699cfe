package space

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/protocol"
)

// Capabilities returns the named ones with their declarations, or with no names
// all that the caller sees. It starts their MCP servers, and one that is down
// comes with an Error. An unknown name is a NOT_FOUND that lists the known ones.
func (s *Service) Capabilities(ctx context.Context, caller Caller, names ...string) ([]protocol.Capability, error) {
	known, err := s.capabilities.Names(ctx, caller.KeyID, caller.Admin)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return s.describe(ctx, caller, known), nil
	}
	found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(known, name) })
	described := s.describe(ctx, caller, found)
	for i, name := range names {
		if i == len(described) || described[i].Name != name {
			return nil, protocol.Errorf(protocol.CodeNotFound, "%s", noSuchCapability(name, known))
		}
	}
	return described, nil
}

// ListCapabilities returns a page of those that the caller sees, by name.
func (s *Service) ListCapabilities(ctx context.Context, caller Caller, query Query) (page []protocol.Capability, hasMore bool, err error) {
	names, err := s.capabilities.Names(ctx, caller.KeyID, caller.Admin)
	names, hasMore = PageOf(names, query)
	return s.describe(ctx, caller, names), hasMore, err
}

func (s *Service) describe(ctx context.Context, caller Caller, names []string) []protocol.Capability {
	described := []protocol.Capability{}
	for i, listing := range s.capabilities.Listings(ctx, caller.KeyID, names) {
		if listing != nil { // or its program has just left
			one := listing.WithDeclarations()
			one.Name = names[i]
			described = append(described, one)
		}
	}
	return described
}

func noSuchCapability(name string, known []string) string {
	return fmt.Sprintf("there is no capability %.80q; the known ones are %s", name, strings.Join(known, ", "))
}

// admitGrants refuses a capability that the caller's key does not have. place precedes the field that an error names.
func (s *Service) admitGrants(ctx context.Context, place string, caller Caller, names []string) error {
	if len(names) == 0 {
		return nil
	}
	known, err := s.capabilities.Names(ctx, caller.KeyID, false)
	if err != nil {
		return err
	}
	for i, name := range names {
		if !slices.Contains(known, name) {
			return protocol.Invalid(fmt.Sprintf("%scapabilities[%d]", place, i), "%s", noSuchCapability(name, known))
		}
	}
	s.capabilities.Prestart(names)
	return nil
}

// ServeCapability hands a program the calls of a capability of the caller's
// key, until ctx ends, the service closes, or with capability.ErrReplaced.
func (s *Service) ServeCapability(ctx context.Context, caller Caller, offer protocol.CapabilityOffer, program capability.Program) error {
	return s.capabilities.Serve(ctx, caller.KeyID, offer, program)
}

// AnswerCall ends a call that ServeCapability handed over. It works while the service closes, so that runs can finish.
func (s *Service) AnswerCall(caller Caller, name, callID string, answer protocol.ToolAnswer) error {
	return s.capabilities.Answer(caller.KeyID, name, callID, answer)
}

// LocateOffer returns the replica that a program of the caller's offers a capability through, or "" if no other does.
func (s *Service) LocateOffer(ctx context.Context, caller Caller, name string) (replicaID string, err error) {
	return s.capabilities.Locate(ctx, caller.KeyID, name)
}

// CallForPeer carries out a call that another replica has checked, of a capability that is offered here.
func (s *Service) CallForPeer(ctx context.Context, call capability.PeerCall) (json.RawMessage, error) {
	return s.capabilities.CallForPeer(ctx, call)
}
