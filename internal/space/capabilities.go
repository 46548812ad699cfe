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

// Capabilities is one caller's view of the tools that spaces can be granted.
type Capabilities struct {
	registry *capability.Registry
	caller   Caller
}

// Capabilities returns those that the caller sees.
func (s *Service) Capabilities(caller Caller) Capabilities {
	return Capabilities{s.capabilities, caller}
}

// Get returns the named ones with their declarations, or with no names
// all that the caller sees. It starts their MCP servers, and one that is down
// comes with an Error. An unknown name is a NOT_FOUND that lists the known ones.
func (c Capabilities) Get(ctx context.Context, names ...string) ([]protocol.Capability, error) {
	known, err := c.registry.Names(ctx, c.caller.KeyID, c.caller.Admin)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return c.describe(ctx, known), nil
	}
	found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(known, name) })
	described := c.describe(ctx, found)
	for i, name := range names {
		if i == len(described) || described[i].Name != name {
			return nil, protocol.Errorf(protocol.CodeNotFound, "%s", noSuchCapability(name, known))
		}
	}
	return described, nil
}

// List returns a page of those that the caller sees, by name.
func (c Capabilities) List(ctx context.Context, query Query) (page []protocol.Capability, hasMore bool, err error) {
	names, err := c.registry.Names(ctx, c.caller.KeyID, c.caller.Admin)
	names, hasMore = PageOf(names, query)
	return c.describe(ctx, names), hasMore, err
}

func (c Capabilities) describe(ctx context.Context, names []string) []protocol.Capability {
	described := []protocol.Capability{}
	for i, listing := range c.registry.Listings(ctx, c.caller.KeyID, names) {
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

// checkGrants refuses a capability that the caller's key does not have. prefix precedes the field that an error names.
func (c Capabilities) checkGrants(ctx context.Context, prefix string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	known, err := c.registry.Names(ctx, c.caller.KeyID, false)
	if err != nil {
		return err
	}
	for i, name := range names {
		if !slices.Contains(known, name) {
			return protocol.Invalid(fmt.Sprintf("%scapabilities[%d]", prefix, i), "%s", noSuchCapability(name, known))
		}
	}
	c.registry.Prestart(names)
	return nil
}

// Serve hands a program the calls of a capability of the caller's
// key, until ctx ends, the service closes, or with capability.ErrReplaced.
func (c Capabilities) Serve(ctx context.Context, offer protocol.CapabilityOffer, program capability.Program) error {
	return c.registry.Serve(ctx, c.caller.KeyID, offer, program)
}

// Answer ends a call that Serve handed over. It works while the service closes, so that runs can finish.
func (c Capabilities) Answer(name, callID string, answer protocol.ToolAnswer) error {
	return c.registry.Answer(c.caller.KeyID, name, callID, answer)
}

// Locate returns the replica that a program of the caller's offers a capability through, or "" if no other does.
func (c Capabilities) Locate(ctx context.Context, name string) (replicaID string, err error) {
	return c.registry.Locate(ctx, c.caller.KeyID, name)
}

// CallForPeer carries out a call that another replica has checked, of a capability that is offered here.
func (c Capabilities) CallForPeer(ctx context.Context, call capability.PeerCall) (json.RawMessage, error) {
	return c.registry.CallForPeer(ctx, call)
}
