package catalog

import (
	"context"
	"time"

	"github.com/distribution/reference"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxPulls is how many run at once. Others wait their turn.
	maxPulls    = 4
	pullTimeout = time.Hour
)

// mayPull reports whether an image that is missing is one that the operator lets any key have.
func (c *Catalog) mayPull(name string) bool {
	return sandbox.MatchesImage(c.options.AllowImages, name) && !sandbox.IsOwnImage(name) && name != sandbox.HostImage
}

// resolveOrPull returns the id of a shared image, which it first pulls if that is missing and allowed.
// All who ask at a time share one pull, and it goes on if they leave, so that a caller's retry finds the image.
func (c *Catalog) resolveOrPull(ctx context.Context, images sandbox.Catalog, name string) (string, error) {
	id, err := images.Resolve(ctx, name)
	if protocol.CodeOf(err) != protocol.CodeImageNotFound || !c.mayPull(name) {
		return id, err
	}
	canonical, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", err
	}
	select {
	case pulled := <-c.pulls.DoChan(canonical.String(), func() (any, error) { return nil, c.pull(name) }):
		if pulled.Err != nil {
			return "", pulled.Err
		}
		return images.Resolve(ctx, name)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (c *Catalog) pull(name string) error {
	done, err := c.options.Spaces.Admit()
	if err != nil {
		return err
	}
	defer done()
	ctx, cancel := context.WithTimeout(c.options.Life, pullTimeout)
	defer cancel()
	if err := c.pullSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.pullSlots.Release(1)
	// An earlier pull may have ended since the caller looked.
	if _, err := c.shared(auth.Caller{}).Resolve(ctx, name); err == nil {
		return nil
	}
	c.options.Log.Info("pulling an image on its first use", "image", name)
	_, err = c.images.Pull(ctx, name, c.options.Progress)
	return err
}
