package docker

import (
	"context"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

var _ sandbox.Survivors = (*backend)(nil)

func (b *backend) Running(ctx context.Context) (ids []string, err error) {
	found, err := b.list(ctx, b.ownFilter())
	for _, c := range found {
		if c.kept() && c.running {
			ids = append(ids, c.labels[idLabel])
		}
	}
	return ids, err
}
