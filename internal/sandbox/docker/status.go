package docker

import (
	"context"

	"github.com/containerd/errdefs"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// CheckHealthy keeps no watch on the engine. Each call finds out for itself.
func (b *backend) CheckHealthy() error { return nil }

func (b *backend) Inspect(ctx context.Context, id string) (sandbox.Status, error) {
	kept, err := b.keptContainers(ctx, id)
	if err != nil {
		return sandbox.Status{}, err
	}
	for _, c := range kept {
		if !c.running {
			continue
		}
		found, err := b.inspect(ctx, c)
		if err != nil && !errdefs.IsNotFound(err) {
			return sandbox.Status{}, err
		}
		if err == nil && mayHaveProcesses(found) {
			return sandbox.Status{Running: true}, nil
		}
	}
	return sandbox.Status{}, nil
}
