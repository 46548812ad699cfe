package space

import (
	"context"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
)

// leave lets go of a space as the service closes. One that lasts keeps its
// processes, where the sandbox can outlive the service. Any other stops.
func (sp *space) leave() error {
	box := sp.currentSandbox()
	canSurvive := sp.service.backend.Traits().Detachable
	// In a cluster every space stays as it is for the next replica, which may have it already.
	stays := sp.service.cluster != nil && sp.kind == lasting
	if !stays && (!canSurvive || sp.kind != lasting || !alive(box)) {
		return sp.stop()
	}
	ctx, cancel := context.WithTimeout(context.Background(), windDown)
	defer cancel()
	// The commands of runs that were cut short are being killed, and must not live on.
	for sp.busy.Load() > 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	if stays {
		sp.mu.Lock()
		defer sp.mu.Unlock()
		return sp.hangUpLocked()
	}
	if hasProcesses(ctx, box.Guest()) {
		if err := box.Detach(ctx); err != nil {
			sp.service.log.Error("cannot leave a space running", "space", sp.id, "error", err)
		}
	}
	return sp.stop()
}

// hasProcesses counts those that have ended too, whose output may be unread.
func hasProcesses(ctx context.Context, client *guestclient.Client) bool {
	if busy, err := client.Busy(ctx); busy || err != nil {
		return err == nil
	}
	all, err := client.Processes(ctx)
	return err == nil && len(all) > 0
}
