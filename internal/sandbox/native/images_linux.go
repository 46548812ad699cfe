package native

import (
	"context"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// SKELETON: to be replaced.
type images struct{ sandbox.Images }

func (b *backend) Images() sandbox.Images { return images{} }

func (images) Resolve(_ context.Context, name string) (string, error) { return name, nil }

func (images) Snapshots(context.Context) ([]string, error) { return nil, nil }

func (s *instance) Snapshot(context.Context) (sandbox.Image, error) {
	return sandbox.Image{}, protocol.Errorf(protocol.CodeNotSupported, "no snapshots")
}
