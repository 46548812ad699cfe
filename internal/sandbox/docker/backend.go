package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
)

// installationFile, in the data directory, holds the id that labels its containers, volumes and snapshots.
const installationFile = "docker-installation"

type backend struct {
	api          *client.Client
	dir          datadir.Dir
	owner        *datadir.Owner
	installation string
	engine       engine
	guest        guestProgram
	images       *images
	cleanup      cleanupQueue
	// copying is held while an image is copied.
	copying sync.Mutex
	// writesThrough is set once gVisor has been seen to write to a container's own files.
	writesThrough atomic.Bool
}

// Open connects to the engine, and removes what dead owners left in it.
func Open(ctx context.Context, options Options) (_ sandbox.Backend, err error) {
	b := &backend{dir: options.Dir, owner: options.Owner}
	if b.api, err = connect(ctx, options.Host); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = b.api.Close()
		}
	}()
	if b.engine, err = inspectEngine(ctx, b.api, options.Runtime); err != nil {
		return nil, err
	}
	if b.installation, err = b.dir.ID(installationFile); err != nil {
		return nil, fmt.Errorf("read the data directory's id for Docker: %w", err)
	}
	if b.guest, err = loadGuest(options.GuestPath, b.engine.architecture, b.installation); err != nil {
		return nil, err
	}
	b.images = newImages(b.api, b.dir, b.installation, options.Progress)
	return b, b.Sweep(ctx)
}

func randomName() string { return strings.ToLower(rand.Text()[:16]) }

func (b *backend) Traits() sandbox.Traits { return b.engine.traits }

func (b *backend) Images() sandbox.Images { return b.images }

func (b *backend) Kept(ctx context.Context) ([]string, error) {
	if err := b.cleanup.waitAll(ctx); err != nil {
		return nil, err
	}
	found, err := b.list(ctx, b.ownFilter())
	var ids []string
	for _, c := range found {
		if c.kept() {
			ids = append(ids, c.labels[idLabel])
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// Remove leaves the work, which takes the engine a while, to the background.
// If that fails, Close says so and Kept lists the id again.
func (b *backend) Remove(_ context.Context, id string) error {
	b.cleanup.add(id, func(ctx context.Context) error {
		found, err := b.keptContainers(ctx, id)
		for _, c := range found {
			err = errors.Join(err, b.removeContainer(ctx, c))
		}
		return err
	})
	return nil
}

func (b *backend) Close() error { return errors.Join(b.cleanup.drain(), b.api.Close()) }
