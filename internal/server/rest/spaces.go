package rest

import (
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

func (s *server) createSpace(c *call) (any, error) {
	var options protocol.SpaceOptions
	if err := c.decode(&options); err != nil {
		return nil, err
	}
	return s.Service.Create(c.ctx, c.caller, options)
}

func (s *server) listSpaces(c *call) (any, error) {
	spaces, hasMore, err := s.Service.List(c.ctx, c.caller, c.page())
	c.hasMore = &hasMore
	return spaces, err
}

func (s *server) listAudit(c *call) (any, error) {
	entries, hasMore, err := s.Service.ListAudit(c.ctx, c.caller, c.spaceID(), protocol.AuditKind(c.query.text("kind")), c.page())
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

func (s *server) getUsage(c *call) (any, error) {
	return s.Service.Usage(c.ctx, c.caller, c.spaceID())
}

func (s *server) updateSpace(c *call) (any, error) {
	var update protocol.SpaceUpdate
	if err := c.decode(&update); err != nil {
		return nil, err
	}
	return s.Service.Update(c.ctx, c.caller, c.spaceID(), update)
}

func (s *server) destroySpace(c *call) (any, error) {
	gone, err := s.Service.Destroy(c.ctx, c.caller, c.spaceID())
	return destroyedSpace{gone.ID, gone.Status, gone.DestroyedAt}, err
}

func (s *server) extendSpace(c *call) (any, error) {
	var request extension
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if request.Duration < 1 || request.Duration > maxExtension {
		return nil, protocol.Invalid("duration", "must be from 1 to %d seconds, not %d", maxExtension, request.Duration)
	}
	return s.Service.Extend(c.ctx, c.caller, c.spaceID(), time.Duration(request.Duration)*time.Second)
}
