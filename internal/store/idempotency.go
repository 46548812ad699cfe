package store

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
)

// RequestRetention is how long an idempotency key stands for its request.
const RequestRetention = 24 * time.Hour

// A Request is the record of a request that came with an idempotency key.
type Request struct {
	KeyID          string
	IdempotencyKey string
	// Fingerprint tells a repeat from another request under the same key.
	Fingerprint string
	// OwnerID is the process that carries it out.
	OwnerID string
	// SpaceID and RunID name the run that it started, if any.
	SpaceID, RunID string
	// Status and Body are its answer. Status is zero until there is one.
	Status int
	Body   string
}

// ClaimRequest records a request that arrives at now, unless its key is taken.
// It returns the record that holds the key, and whether that is the new one.
func (s *Store) ClaimRequest(
	ctx context.Context, request Request, now time.Time,
) (holder Request, claimed bool, err error) {
	expired := now.Add(-RequestRetention).UnixMicro()
	for {
		err := s.transact(ctx, func(exec executor) error {
			err := exec("ClaimRequest", request.KeyID, request.IdempotencyKey,
				request.Fingerprint, request.OwnerID, now.UnixMicro(), expired)
			if err != nil {
				return err
			}
			// Each new record clears several old ones, so the table needs no sweeper.
			return ignoreNotFound(exec("PruneRequests", expired))
		})
		if !errors.Is(err, ErrNotFound) {
			return request, err == nil, err
		}
		err = s.reserveFor(ctx, quota.AnswerCopies, "AnswerBytes", request.KeyID, request.IdempotencyKey)
		if err != nil {
			return Request{}, false, err
		}
		holder, err := queryOne(ctx, s, scanRequest, "GetRequest", request.KeyID, request.IdempotencyKey)
		if !errors.Is(err, ErrNotFound) {
			return holder, false, err
		}
		// Its holder released the key between the two statements.
	}
}

// UpdateRequest stores the run and the answer of a claimed request.
func (s *Store) UpdateRequest(ctx context.Context, request Request) error {
	return s.exec(ctx, "UpdateRequest", request.KeyID, request.IdempotencyKey,
		request.SpaceID, request.RunID, request.Status, request.Body)
}

// ReleaseRequest frees the key of a claimed request that did nothing. It leaves any other record.
func (s *Store) ReleaseRequest(ctx context.Context, request Request) error {
	return s.exec(ctx, "ReleaseRequest", request.KeyID, request.IdempotencyKey, request.OwnerID)
}

func scanRequest(r row) (request Request, err error) {
	err = r.Scan(&request.KeyID, &request.IdempotencyKey, &request.Fingerprint, &request.OwnerID,
		&request.SpaceID, &request.RunID, &request.Status, &request.Body)
	return request, err
}
