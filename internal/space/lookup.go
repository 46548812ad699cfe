package space

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	defaultPageSize = 20
	// MaxPageSize is the most that a Query's Limit may be.
	MaxPageSize = 1000
)

// A Query selects a page of a list.
type Query struct {
	// Limit defaults to 20.
	Limit, Offset int
	Status        string
	// Metadata selects spaces that have all these values. A value that is not a
	// string is compared in its JSON form.
	Metadata map[string]string
}

// checkQuery returns the size of the page.
func checkQuery[Status ~string](query Query, statuses ...Status) (int, error) {
	switch {
	case query.Limit < 0 || query.Limit > MaxPageSize:
		return 0, protocol.Invalid("limit", "must be from 1 to %d, not %d", MaxPageSize, query.Limit)
	case query.Offset < 0:
		return 0, protocol.Invalid("offset", "must be at least 0, not %d", query.Offset)
	case query.Status != "" && !slices.Contains(statuses, Status(query.Status)):
		return 0, protocol.Invalid("status", "must be one of %q, not %.80q", statuses, query.Status)
	}
	return cmp.Or(query.Limit, defaultPageSize), nil
}

// PageOf returns the part of a whole list that a valid query selects.
func PageOf[T any](items []T, query Query) (page []T, hasMore bool) {
	items = items[min(query.Offset, len(items)):]
	page = items[:min(cmp.Or(query.Limit, defaultPageSize), len(items))]
	return page, len(page) < len(items)
}

func (q Query) matches(view protocol.Space) bool {
	for key, want := range q.Metadata {
		value, present := view.Metadata[key]
		text, isText := value.(string)
		if !isText {
			encoded, _ := json.Marshal(value) // it was decoded from JSON
			text = string(encoded)
		}
		if !present || text != want {
			return false
		}
	}
	return q.Status == "" || q.Status == string(view.Status)
}

// Get returns a space, even a destroyed one.
func (s *Service) Get(ctx context.Context, caller Caller, id string) (protocol.Space, error) {
	if sp := s.held(caller, id); sp != nil {
		return sp.view(), nil
	}
	record, err := s.recorded(ctx, caller, id)
	if err != nil {
		return protocol.Space{}, err
	}
	view, err := s.viewer(ctx)
	if err != nil {
		return protocol.Space{}, err
	}
	return view(record), nil
}

// List returns a page of recorded spaces, newest first. It holds destroyed
// ones only when the query asks for that status.
func (s *Service) List(ctx context.Context, caller Caller, query Query) (page []protocol.Space, hasMore bool, err error) {
	limit, err := checkQuery(query, protocol.SpaceCreating, protocol.SpaceReady, protocol.SpaceRunning, protocol.SpacePaused, protocol.SpaceDestroyed)
	if err != nil {
		return nil, false, err
	}
	page = []protocol.Space{}
	if s.store == nil {
		return page, false, nil
	}
	filter := store.SpaceFilter{KeyID: caller.KeyID, AllKeys: caller.Admin, Destroyed: query.Status == string(protocol.SpaceDestroyed)}
	viewAny, err := s.viewer(ctx)
	if err != nil {
		return nil, false, err
	}
	skip := query.Offset
	err = s.store.EachSpace(ctx, filter, func(record store.Space) bool {
		view := viewAny(record)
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

// held returns the caller's live space, or nil.
func (s *Service) held(caller Caller, id string) *space {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sp := s.spaces[id]; sp != nil && caller.sees(sp.keyID) {
		return sp
	}
	return nil
}

func (s *Service) recorded(ctx context.Context, caller Caller, id string) (store.Space, error) {
	if s.store == nil {
		return store.Space{}, spaceNotFound(id)
	}
	record, err := s.store.GetSpace(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.sees(record.KeyID) {
		return store.Space{}, spaceNotFound(id)
	}
	return record, err
}

// usable returns the caller's space, or says why it cannot be used.
func (s *Service) usable(ctx context.Context, caller Caller, id string) (*space, error) {
	sp := s.held(caller, id)
	if sp != nil && sp.expired() && !sp.slides() { // one that slides may have processes, which expire asks for
		return nil, spaceEnded(id, "has expired")
	}
	if sp != nil {
		return sp, nil
	}
	record, err := s.recorded(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if record.DestroyedAt != nil {
		return nil, endOf(record)
	}
	return nil, s.whyNotHeld(ctx, id)
}

// whyNotHeld explains a live space that this service does not hold. Among replicas, Locate has come first.
func (s *Service) whyNotHeld(ctx context.Context, id string) error {
	if s.member == nil {
		return heldElsewhere("space", id)
	}
	lease, err := s.store.GetLease(ctx, id)
	if err == nil && lease.Site != s.site && !s.member.Alive(lease.HolderID) {
		return errStranded
	}
	return protocol.Errorf(protocol.CodeUnavailable, "space %s is moving to another replica; try again", id)
}

// endOf says how a destroyed space came to its end.
func endOf(record store.Space) error {
	if lost := record.Interruption; lost != nil && lost.FilesLost {
		return spaceEnded(record.ID, "was lost with its files ("+lost.Reason+")")
	}
	if record.ExpiresAt != nil && !record.DestroyedAt.Before(*record.ExpiresAt) {
		return spaceEnded(record.ID, "has expired")
	}
	return spaceEnded(record.ID, "was destroyed")
}

func heldElsewhere(noun, id string) error {
	return protocol.Errorf(protocol.CodeConflict, "%s %s is in the charge of another process on this database; send the request there", noun, id)
}
