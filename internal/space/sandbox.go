package space

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

// guest returns the space's guest, and starts or thaws its sandbox if need be.
// That one mechanism covers a pause, the death of a guest and a restart of the server.
func (sp *space) guest(ctx context.Context) (*guestclient.Client, error) {
	box, err := sp.enter(ctx, starting)
	if errors.Is(err, errNoTransition) { // it is running
		return box.Guest(), nil
	}
	if err != nil {
		return nil, err
	}
	defer sp.settle()
	sp.thaw()
	if err := sp.wake(ctx); err != nil {
		return nil, err
	}
	return sp.box.Guest(), nil
}

// inCluster says that a closed connection tells little: the sandbox may
// run on, may have been evicted, or may be gone with its files.
func (sp *space) inCluster() bool { return sp.service.traits.Cluster != "" }

// The rest of this file is the steps that changes are made of. Only the change in progress may call them.

// wake connects to the sandbox, or starts it, unless it is connected.
func (sp *space) wake(ctx context.Context) error {
	if sandbox.Connected(sp.box) {
		return nil
	}
	if sp.inCluster() && sp.hasFiles {
		if _, err := sp.inspect(ctx); err != nil {
			return causeOr(sp.life, err)
		}
	}
	return sp.connect(ctx)
}

// connect is wake for a space with no connection, once any cluster has been asked about it.
func (sp *space) connect(ctx context.Context) error {
	if err := context.Cause(sp.life); err != nil {
		return err
	}
	if sp.inCluster() && sp.hasFiles {
		if err := sp.disconnect(); err != nil { // the sandbox may be running still
			return err
		}
	}
	spec, err := sp.spec(sp.settings.Load())
	if err != nil {
		return err
	}
	return sp.restart(ctx, spec)
}

// spec returns what the sandbox would start from. A refusal is no fault of the request, since the space exists.
func (sp *space) spec(with *settings) (sandbox.Spec, error) {
	spec, err := sp.service.specOf(with.record, with.policy)
	if err != nil {
		return spec, protocol.Errorf(protocol.CodeConflict,
			"space %s cannot start until the server is set up as it was: %v", sp.id, err)
	}
	return spec, nil
}

// restart stops any sandbox, and starts one on the kept files.
func (sp *space) restart(ctx context.Context, spec sandbox.Spec) error {
	if !sp.hasFiles && !sp.kind.recorded {
		return sp.explain(guestclient.ErrGone) // new, empty files must not pass for the old
	}
	if !sp.hasFiles {
		return protocol.Errorf(protocol.CodeConflict, "the files of space %s are not here; "+
			"start the server with the --data-dir and --backend that made it, or destroy the space", sp.id)
	}
	if err := sp.stop(); err != nil {
		return err
	}
	ctx, cancel := sp.within(ctx)
	defer cancel(nil)
	box, err := sp.service.backend.Start(ctx, sp.id, spec)
	if err != nil {
		sp.setSandbox(nil)
		return causeOr(ctx, err)
	}
	sp.setSandbox(box)
	return nil
}

func (sp *space) stop() error {
	if sp.box == nil {
		return nil
	}
	if err := sandbox.Stop(sp.box); err != nil {
		return fmt.Errorf("stop the sandbox of %s: %w", sp.id, err)
	}
	sp.setSandbox(nil)
	return nil
}

// disconnect closes the connection, and leaves the sandbox running.
func (sp *space) disconnect() error {
	if sp.box == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), runEndTimeout)
	defer cancel()
	if err := sp.box.Detach(ctx); err != nil {
		return fmt.Errorf("let go of the sandbox of %s: %w", sp.id, err)
	}
	sp.box = nil
	sp.pause.Store(nil) // the record is left for whoever connects next
	return nil
}

// stopKeepingFiles disconnects instead where the files would end with the sandbox.
func (sp *space) stopKeepingFiles() error {
	if sp.hasFiles && sp.service.traits.Ephemeral {
		return sp.disconnect()
	}
	return sp.stop()
}

// setSandbox takes nil for a sandbox that has stopped.
func (sp *space) setSandbox(box sandbox.Sandbox) {
	if box != nil {
		box.Guest().Serve(sp.handlers())
	}
	sp.box = box
	sp.setPause(nil)
	sp.resetIdle()
	sp.awake.Store(box != nil)
	sp.publishAwake()
}

// publishAwake lets other replicas list the space's status. If it fails, reconcile tries again.
func (sp *space) publishAwake() {
	awake := sp.awake.Load()
	if !sp.kind.recorded || !sp.hasFiles || awake == sp.leasedAwake || sp.life.Err() != nil {
		return
	}
	if sp.service.leaser.SetAwake(sp.life, sp.id, awake) == nil {
		sp.leasedAwake = awake
	} else {
		sp.needsReconcile.Store(true)
	}
}
