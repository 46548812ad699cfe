package docker

import (
	"context"

	"github.com/containerd/errdefs"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

var _ sandbox.Survivors = (*backend)(nil)

func (b *backend) Running(ctx context.Context) (ids []string, err error) {
	all, err := b.list(ctx, b.ownFilter())
	for _, c := range all {
		if !c.kept() || !c.running {
			continue
		}
		found, err := b.inspect(ctx, c)
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, err
		}
		if err == nil && mayHaveProcesses(found) {
			ids = append(ids, c.labels[idLabel])
		}
	}
	return ids, err
}
