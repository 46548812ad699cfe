package space

import (
	"cmp"
	"context"

	"github.com/agent-spaces/spaces/protocol"
)

// RunOnce is Run in a fresh space that ends with the run. If there is a store,
// the run can be read and cancelled by its SpaceID.
func (s *Service) RunOnce(
	ctx context.Context, caller Caller, request protocol.OneShot, observer Observer,
) (protocol.Run, error) {
	if err := request.Validate(); err != nil {
		return protocol.Run{}, err
	}
	planned, err := s.plan(ctx, caller, "space.", *cmp.Or(request.Space, &protocol.SpaceOptions{}), oneShot)
	if err != nil {
		return protocol.Run{}, err
	}
	if err := checkTimeouts(planned.policy, request.Message); err != nil {
		return protocol.Run{}, err
	}
	done, err := s.admit()
	if err != nil {
		return protocol.Run{}, err
	}
	defer done()
	defer s.pool.DeferRefill()()
	sp, err := planned.fromPool(ctx)
	if err != nil {
		return protocol.Run{}, err
	}
	defer func() {
		releaseImage := s.images.Retain(sp.record().ImageID)
		sp.end(spaceEnded(sp.id, "ended with its run"))
		s.pool.Retire(func() {
			defer releaseImage()
			sp.close()
		})
	}()
	return sp.startRun(ctx, request.ID, request.Message, observer)
}
