package client

import (
	"context"
	"iter"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

func spacePath(id string) string { return "/spaces" + segment(id) }

// CreateSpace makes a space, which lasts until it expires or is destroyed.
func (c *Client) CreateSpace(ctx context.Context, options protocol.SpaceOptions) (protocol.Space, error) {
	return call[protocol.Space](ctx, c, request{method: http.MethodPost, path: "/spaces", payload: options})
}

// GetSpace returns a space as it is now.
func (c *Client) GetSpace(ctx context.Context, id string) (protocol.Space, error) {
	return call[protocol.Space](ctx, c, request{method: http.MethodGet, path: spacePath(id)})
}

// A SpaceFilter selects the spaces that match all the fields it gives.
type SpaceFilter struct {
	Status   protocol.SpaceStatus
	Metadata map[string]string
}

// ListSpaces yields the key's spaces, newest first, fetching pages as it goes.
// An error ends the sequence. Destroying spaces shifts the later pages, so
// collect the ids before doing that.
func (c *Client) ListSpaces(ctx context.Context, filter SpaceFilter) iter.Seq2[protocol.Space, error] {
	query := url.Values{}
	if filter.Status != "" {
		query.Set("status", string(filter.Status))
	}
	for key, value := range filter.Metadata {
		query.Set("metadata."+key, value)
	}
	return list(ctx, c, "/spaces", query, func(space protocol.Space) string { return space.ID })
}

// An AuditFilter selects the entries that match all the fields it gives.
type AuditFilter struct {
	Kind    protocol.AuditKind
	Outcome protocol.Outcome
}

// ListAudit yields a space's audit log, newest first, fetching pages as it
// goes. An error ends the sequence.
func (c *Client) ListAudit(ctx context.Context, id string, filter AuditFilter) iter.Seq2[protocol.AuditEntry, error] {
	query := url.Values{}
	if filter.Kind != "" {
		query.Set("kind", string(filter.Kind))
	}
	if filter.Outcome != "" {
		query.Set("status", string(filter.Outcome))
	}
	// No two entries of a space have the same time.
	return list(ctx, c, spacePath(id)+"/audit", query,
		func(entry protocol.AuditEntry) string { return entry.Timestamp.String() })
}

// UpdateSpace changes the fields that update gives.
func (c *Client) UpdateSpace(ctx context.Context, id string, update protocol.SpaceUpdate) (protocol.Space, error) {
	return call[protocol.Space](ctx, c, request{method: http.MethodPatch, path: spacePath(id), payload: update})
}

// ExtendSpace postpones a space's expiry by a duration, rounded up to seconds.
func (c *Client) ExtendSpace(ctx context.Context, id string, by time.Duration) (protocol.Space, error) {
	payload := map[string]int64{"duration": int64(math.Ceil(by.Seconds()))}
	return call[protocol.Space](ctx, c, request{
		method: http.MethodPost, path: spacePath(id) + "/extend", payload: payload,
	})
}

// SpaceUsage returns what a space takes up now, without waking it.
func (c *Client) SpaceUsage(ctx context.Context, id string) (protocol.SpaceUsage, error) {
	return call[protocol.SpaceUsage](ctx, c, request{method: http.MethodGet, path: spacePath(id) + "/usage"})
}

// DestroySpace ends a space's processes and deletes its files. It may be repeated.
func (c *Client) DestroySpace(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: spacePath(id)})
	return err
}
