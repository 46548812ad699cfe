package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

var errTakenOver = errors.New("someone else answered first")

func (s *remoteSpace) Run(
	ctx context.Context, message protocol.Message, observer space.Observer,
) (protocol.Run, error) {
	var stream client.Observer
	if observer.Output != nil {
		stream.Output = func(piece protocol.Output) error {
			observer.Output(piece)
			return nil
		}
	}
	return s.follow(ctx, message, stream, observer.Approve)
}

// follow streams a run to its end, and answers each approval. observer.Started is called at the start and after
// each answer. If it stops following it cancels the run, which the server would otherwise go on with or keep waiting.
func (s *remoteSpace) follow(
	ctx context.Context, message protocol.Message, observer client.Observer, approve space.Approver,
) (protocol.Run, error) {
	if approve == nil {
		approve = host.Deny
	}
	run, err := readStream(ctx, observer, func(ctx context.Context, observer client.Observer) (protocol.Run, error) {
		return s.api.StreamRun(ctx, s.id, message, observer)
	})
	runID := run.ID
	for err == nil && run.PendingApproval != nil {
		answer := approve(ctx, *run.PendingApproval)
		run, err = readStream(ctx, observer, func(ctx context.Context, observer client.Observer) (protocol.Run, error) {
			return s.api.StreamResumeRun(ctx, s.id, runID, answer, observer)
		})
		if protocol.CodeOf(err) == protocol.CodeConflict { // the run is theirs now, so it is not cancelled
			return protocol.Run{}, fmt.Errorf("%w: %w", errTakenOver, err)
		}
	}
	if err == nil {
		return run, nil
	}
	if runID != "" {
		ctx, cancel := host.CleanupContext(ctx)
		defer cancel()
		if _, err := s.api.CancelRun(ctx, s.id, runID); err != nil {
			s.note("warning: clean-up failed: cancel %s: %v", runID, err)
		}
	}
	return protocol.Run{}, err
}

// readStream reads one event stream of a run. When ctx ends it disconnects, but not
// before the run's id is known, since that is needed to cancel the run.
func readStream(
	ctx context.Context, observer client.Observer, open func(context.Context, client.Observer) (protocol.Run, error),
) (protocol.Run, error) {
	if ctx.Err() != nil {
		return protocol.Run{}, context.Cause(ctx)
	}
	streamCtx, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	unwatch := func() bool { return false }
	defer func() { unwatch() }()
	return open(streamCtx, client.Observer{Output: observer.Output, Started: func(runID string) error {
		unwatch = context.AfterFunc(ctx, disconnect)
		if observer.Started == nil {
			return nil
		}
		return observer.Started(runID)
	}})
}
