package rest

import (
	"cmp"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// maxExtension is ten years, in seconds.
const maxExtension = 315360000

type extension struct {
	Duration int64 `json:"duration" minimum:"1" maximum:"315360000" doc:"Seconds to add to expiresAt."`
}

type destroyedSpace struct {
	ID          string               `json:"id"`
	Status      protocol.SpaceStatus `json:"status" enum:"destroyed"`
	DestroyedAt *time.Time           `json:"destroyedAt" nullable:"false"`
}

// inSpace makes a handler of one that needs the live space which the path names.
func (s *server) inSpace(handle func(*call, space.Space) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		sp, err := s.Service.Space(c.ctx, c.caller, c.spaceID())
		if err != nil {
			return nil, err
		}
		return handle(c, sp)
	}
}

// inSpaceWith is inSpace for a handler that takes a JSON body, which is decoded first.
func inSpaceWith[Body any](s *server, handle func(*call, space.Space, Body) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		var body Body
		if err := c.decode(&body); err != nil {
			return nil, err
		}
		sp, err := s.Service.Space(c.ctx, c.caller, c.spaceID())
		if err == nil {
			return handle(c, sp, body)
		}
		// A fault in the body is reported first, as the space's own methods would find it.
		if body, ok := any(body).(interface{ Validate() error }); ok {
			err = cmp.Or(body.Validate(), err)
		}
		return nil, err
	}
}

// infoOf answers with a space that has just been made.
func infoOf(made space.Space, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return made.Info(), nil
}

func (s *server) createSpace(c *call) (any, error) {
	var options protocol.SpaceOptions
	if err := c.decode(&options); err != nil {
		return nil, err
	}
	return infoOf(s.Service.Create(c.ctx, c.caller, options))
}

func (s *server) listSpaces(c *call) (any, error) {
	spaces, hasMore, err := s.Service.List(c.ctx, c.caller, c.page())
	c.hasMore = &hasMore
	return spaces, err
}

func (s *server) listAudit(c *call) (any, error) {
	entries, hasMore, err := s.Service.Runs(c.caller).ListAudit(c.ctx,
		c.spaceID(), protocol.AuditKind(c.query.text("kind")), c.page())
	c.hasMore = &hasMore
	return entries, err
}

func (c *call) page() space.Query {
	return space.Query{
		Limit: c.query.integer("limit"), Offset: c.query.integer("offset"),
		Status: c.query.text("status"), Metadata: c.query.family("metadata"),
	}
}

func (s *server) getSpace(c *call) (any, error) {
	return s.Service.Get(c.ctx, c.caller, c.spaceID())
}

func getUsage(c *call, sp space.Space) (any, error) {
	return sp.Usage(c.ctx)
}

func updateSpace(c *call, sp space.Space, update protocol.SpaceUpdate) (any, error) {
	return sp.Update(c.ctx, update)
}

func (s *server) destroySpace(c *call) (any, error) {
	gone, err := s.Service.Destroy(c.ctx, c.caller, c.spaceID())
	return destroyedSpace{gone.ID, gone.Status, gone.DestroyedAt}, err
}

func extendSpace(c *call, sp space.Space, request extension) (any, error) {
	if request.Duration < 1 || request.Duration > maxExtension {
		return nil, protocol.Invalid("duration", "must be from 1 to %d seconds, not %d", maxExtension, request.Duration)
	}
	return sp.Extend(c.ctx, time.Duration(request.Duration)*time.Second)
}
