package space

import (
	"context"
	"errors"
	"maps"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/space/placement"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Get describes a space, even a destroyed one.
func (s *Service) Get(ctx context.Context, caller Caller, id string) (protocol.Space, error) {
	if sp := s.spaces.find(caller, id); sp != nil {
		return Space{sp, caller}.Info(), nil
	}
	record, err := s.findRecord(ctx, caller, id)
	if err != nil {
		return protocol.Space{}, err
	}
	describe, err := s.describer(ctx)
	if err != nil {
		return protocol.Space{}, err
	}
	return s.withSecretHosts(ctx, &record, describe(record)), nil
}

// List returns a page of recorded spaces, newest first. It holds destroyed
// ones only when the query asks for that status.
func (s *Service) List(
	ctx context.Context, caller Caller, query Query,
) (page []protocol.Space, hasMore bool, err error) {
	limit, err := checkQuery(query,
		protocol.SpaceCreating, protocol.SpaceReady, protocol.SpaceRunning,
		protocol.SpacePaused, protocol.SpaceDestroyed)
	if err != nil {
		return nil, false, err
	}
	describe, err := s.describer(ctx)
	if err != nil {
		return nil, false, err
	}
	which := store.SpaceFilter{
		KeyID: caller.KeyID, AllKeys: caller.Admin, Destroyed: query.Status == string(protocol.SpaceDestroyed),
	}
	page = []protocol.Space{}
	skip := query.Offset
	err = s.history.EachSpace(ctx, which, func(record store.Space) bool {
		view := describe(record)
		switch {
		case !query.matches(view):
		case skip > 0:
			skip--
		case len(page) == limit:
			hasMore = true
		default:
			page = append(page, view)
		}
		return !hasMore
	})
	return page, hasMore, err
}

func (s *Service) findRecord(ctx context.Context, caller Caller, id string) (store.Space, error) {
	record, err := s.history.GetSpace(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.Sees(record.KeyID) {
		return store.Space{}, spaceNotFound(id)
	}
	return record, err
}

// describer returns a function that describes any recorded space, wherever it is held, and calls no store.
func (s *Service) describer(ctx context.Context) (func(store.Space) protocol.Space, error) {
	statusOf, err := s.leaser.Statuses(ctx)
	return func(record store.Space) protocol.Space {
		if record.DestroyedAt != nil {
			return describeRecord(record)
		}
		if sp := s.spaces.get(record.ID); sp != nil {
			return sp.describe(record)
		}
		status := statusOf(record)
		isFrozen := record.Frozen && status == protocol.SpaceReady
		return s.rules.describeLive(record, s.rules.policyOf(record, s.log), status, isFrozen)
	}, err
}

func (sp *space) describe(record store.Space) protocol.Space {
	if record.DestroyedAt != nil {
		return describeRecord(record)
	}
	status := placement.Status(sp.awake.Load(), sp.busy.Load() > 0)
	return sp.service.rules.describeLive(record, sp.policy(), status, sp.isFrozen())
}

// describeLive adds to a record what holds only while the space lives.
func (r *Rules) describeLive(
	record store.Space, rules *policy.Policy, status protocol.SpaceStatus, isFrozen bool,
) protocol.Space {
	view := describeRecord(record)
	if isFrozen {
		status, view.Frozen = protocol.SpacePaused, true
	}
	view.Status, view.Volumes, view.MaxTimeout = status, r.volumesOf(record, rules), rules.MaxTimeout().Milliseconds()
	return view
}

// describeRecord takes the space to be destroyed.
func describeRecord(record store.Space) protocol.Space {
	view := protocol.Space{
		ID: record.ID, Name: record.Name, Description: record.Description, Status: protocol.SpaceDestroyed,
		Policy: record.Policy, PolicyOverrides: record.PolicyOverrides, Image: record.Image, Limits: record.Limits,
		User: record.User, Sudo: record.Sudo, Workdir: record.Workdir, Secrets: maps.Clone(record.Secrets),
		Volumes: record.Volumes, Capabilities: append([]string{}, record.Capabilities...),
		Metadata: make(map[string]any, len(record.Metadata)), Interruption: record.Interruption,
		CreatedAt: record.CreatedAt, ExpiresAt: record.ExpiresAt, DestroyedAt: record.DestroyedAt,
	}
	maps.Copy(view.Metadata, record.Metadata)
	return view
}
