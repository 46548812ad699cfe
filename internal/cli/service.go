package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A service makes spaces and works in them, in this process or on a server.
// Its methods may run at once.
type service interface {
	CreateSpace(ctx context.Context, options protocol.SpaceOptions) (protocol.Space, error)
	GetSpace(ctx context.Context, id string) (protocol.Space, error)
	DestroySpace(ctx context.Context, id string) error
	// Exec connects a command's streams. Its event holds no output.
	Exec(ctx context.Context, id string, command space.Command) (protocol.Event, error)
	// OpenTerminal starts a process on a pty, and attaches to it until release.
	OpenTerminal(ctx context.Context, id string, options protocol.ProcessOptions) (_ attachment, release func(), _ error)
	// Run denies what needs approval, as RunOnce does.
	Run(ctx context.Context, id string, message protocol.Message) (protocol.Run, error)
	RunOnce(ctx context.Context, message protocol.OneShot) (protocol.Run, error)
	GetCapability(ctx context.Context, name string) (protocol.Capability, error)
	OfferCapability(ctx context.Context, offer protocol.CapabilityOffer, answer func(protocol.ToolCall) protocol.ToolAnswer) (withdraw func(), _ error)
	ReadTar(ctx context.Context, id, path string) (io.ReadCloser, error)
	WriteTar(ctx context.Context, id, path string, archive io.Reader) error
	Close() error
}

// cleanupTime bounds the tidying up that goes on after a cancellation.
const cleanupTime = 30 * time.Second

func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
}

// withService calls work with the service that the flags choose. A local one
// keeps poolSize sandboxes ready.
func (a *app) withService(ctx context.Context, flags *spaceFlags, poolSize int, work func(service) error) error {
	if err := a.readFlags(flags); err != nil {
		return err
	}
	spaces, err := a.openService(ctx, flags, poolSize)
	if err != nil {
		return err
	}
	defer func() { a.noteCleanup(spaces.Close()) }()
	return work(spaces)
}

// readFlags checks the flags, and completes them from the settings.
func (a *app) readFlags(flags *spaceFlags) error {
	flags.options.Image = a.config.Image
	if err := flags.check(); err != nil {
		return err
	}
	return a.loadPolicy(&flags.policy, flags.remote)
}

func (a *app) openService(ctx context.Context, flags *spaceFlags, poolSize int) (service, error) {
	if !flags.remote {
		asked := config.Volumes{}
		for _, volume := range flags.options.Volumes {
			if known, ok := a.config.Volumes[volume.Name]; ok {
				asked[volume.Name] = known
			}
		}
		if err := asked.Check(); err != nil {
			return nil, err
		}
		return a.openLocal(ctx, engine.Options{Service: space.Options{PoolSize: poolSize, Rules: space.Rules{Mounts: flags.mounts, AskHost: flags.askHost}}})
	}
	server, err := a.openRemote()
	if err == nil && flags.spaceID != "" { // the space was made without --env
		server.env = flags.options.Env
	}
	return server, err
}

// noteCleanup reports a failure that should not hide the result of the work itself.
func (a *app) noteCleanup(err error) {
	if err != nil {
		a.note("warning: clean-up failed: %v", err)
	}
}

// inSpace calls work in the space that --space names, or else in a new one
// that it destroys afterwards. It does --copy before, and fills out after.
func (a *app) inSpace(ctx context.Context, spaces service, flags *spaceFlags, options protocol.SpaceOptions, out string, work func(protocol.Space) error) error {
	var target protocol.Space
	var err error
	if flags.spaceID != "" {
		target, err = spaces.GetSpace(ctx, flags.spaceID)
	} else if target, err = spaces.CreateSpace(ctx, options); err == nil {
		defer a.discard(ctx, spaces, target.ID)
	}
	if err != nil {
		return err
	}
	if err := a.copyIn(ctx, spaces, target.ID, flags); err != nil {
		return err
	}
	err = work(target)
	// The files of work that failed are often the ones most wanted.
	if out == "" || ctx.Err() != nil {
		return err
	}
	copyErr := a.copyOut(ctx, spaces, target, ".", out, flags)
	if copyErr != nil && errors.As(err, new(exitCode)) {
		return copyErr
	}
	return errors.Join(err, copyErr)
}

func (a *app) discard(ctx context.Context, spaces service, id string) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if err := spaces.DestroySpace(ctx, id); err != nil {
		a.noteCleanup(fmt.Errorf("destroy %s: %w", id, err))
	}
}
