package space

import (
	"cmp"
	"encoding/json"
	"slices"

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
