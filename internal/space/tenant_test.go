package space_test

import (
	"context"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// coldBackend declares no warm starts, and notes each sandbox's tenant.
type coldBackend struct {
	sandbox.Backend
	tenants chan string
}

func (b coldBackend) Traits() sandbox.Traits {
	traits := b.Backend.Traits()
	traits.WarmStarts = false
	return traits
}

func (b coldBackend) Start(ctx context.Context, id string, spec sandbox.Spec) (sandbox.Sandbox, error) {
	b.tenants <- spec.Tenant
	return b.Backend.Start(ctx, id, spec)
}

func TestKeysShareNoDiskEvenWithWarmStartsOff(t *testing.T) {
	backend := coldBackend{nativetest.Backend(t), make(chan string, 3)}
	service, _ := sandboxtest.NewService(t, space.Options{Backend: backend})
	for _, caller := range []space.Caller{alice, bob, alice} {
		_, err := service.Scratch(t.Context(), caller, protocol.SpaceOptions{})
		must(t, err)
	}
	first, second, third := <-backend.tenants, <-backend.tenants, <-backend.tenants
	if first == second || first != third {
		t.Errorf("the tenants are %q, %q and %q", first, second, third)
	}
}
