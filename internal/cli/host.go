package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/protocol"
)

// withHost calls work with the host that the flags choose.
func (a *app) withHost(ctx context.Context, flags *spaceFlags, work func(host.Host) error) error {
	if err := a.readFlags(flags); err != nil {
		return err
	}
	spaces, closeHost, err := a.openHost(ctx, flags)
	if err != nil {
		return err
	}
	defer closeHost()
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

// openHost returns the host that the flags choose, once it is known to have their secrets.
func (a *app) openHost(ctx context.Context, flags *spaceFlags) (_ host.Host, closeHost func(), _ error) {
	spaces, closeHost, err := a.chooseHost(ctx, flags)
	if err != nil {
		return nil, nil, err
	}
	if err := flags.checkSecretNames(ctx, spaces); err != nil {
		closeHost()
		return nil, nil, err
	}
	return spaces, closeHost, nil
}

// chooseHost is where --remote and --space choose between this process and a server.
func (a *app) chooseHost(ctx context.Context, flags *spaceFlags) (_ host.Host, closeHost func(), _ error) {
	if flags.remote {
		server, err := a.newClient()
		if err != nil {
			return nil, nil, err
		}
		return a.remoteHost(server), func() {}, nil
	}
	e, err := a.startEngineFor(ctx, flags)
	if err != nil {
		return nil, nil, err
	}
	spaces := local.OnEngine(e, localUser)
	return spaces, func() { a.noteCleanup(spaces.Close()) }, nil
}

// noteCleanup reports a failure that should not hide the result of the work itself.
func (a *app) noteCleanup(err error) {
	if err != nil {
		a.note("warning: clean-up failed: %v", err)
	}
}

// openSpace returns the space that --space names, or else a new one, which release destroys.
func (a *app) openSpace(
	ctx context.Context, spaces host.Host, flags *spaceFlags, options protocol.SpaceOptions,
) (target host.Space, release func(), err error) {
	if flags.spaceID != "" {
		target, err = spaces.Find(ctx, flags.spaceID)
		return target, func() {}, err
	}
	target, err = spaces.Create(ctx, options)
	return target, func() { a.discard(ctx, target) }, err
}

// inSpace calls work in the space that the flags describe, between --copy and --out.
func (a *app) inSpace(ctx context.Context, spaces host.Host, flags *spaceFlags, work func(host.Space) error) error {
	target, release, err := a.openSpace(ctx, spaces, flags, flags.merge(nil))
	if err != nil {
		return err
	}
	defer release()
	return a.withFiles(ctx, target, flags, flags.out, func() error { return work(target) })
}

// withFiles does each --copy, calls work, and copies the workspace to out unless that is empty.
func (a *app) withFiles(
	ctx context.Context, target host.Space, flags *spaceFlags, out string, work func() error,
) error {
	if err := a.copyIn(ctx, target, flags); err != nil {
		return err
	}
	err := work()
	// The files of work that failed are often the ones most wanted.
	if out == "" || ctx.Err() != nil {
		return err
	}
	copyErr := a.copyOut(ctx, target, ".", out, flags)
	if copyErr != nil && errors.As(err, new(exitCode)) {
		return copyErr
	}
	return errors.Join(err, copyErr)
}

func (a *app) discard(ctx context.Context, target host.Space) {
	if err := host.Discard(ctx, target); err != nil {
		a.noteCleanup(fmt.Errorf("destroy %s: %w", target.Info().ID, err))
	}
}
