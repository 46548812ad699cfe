package rest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	maxIdempotencyKeyBytes = 255
	// pollInterval is how often a retry looks for the reply that another server is working on.
	pollInterval = 100 * time.Millisecond
)

// serveIdempotent serves a POST that has an idempotency key. The key is claimed in the store before the handler
// runs, so the handler runs at most once, even across a crash. A retry gets the stored reply.
func (s *server) serveIdempotent(c *call, keys []string) reply {
	request, err := s.idempotencyRecord(c, keys)
	if err != nil {
		return c.replyTo(nil, err)
	}
	if s.Member != nil {
		if err := s.Member.CheckLease(); err != nil { // or it would wait for the lock until the database is back
			return c.replyTo(nil, err)
		}
	}
	unlock, err := s.keyLocks.Lock(c.request.Context(), [2]string{request.KeyID, request.IdempotencyKey})
	if err != nil {
		return c.replyTo(nil, err)
	}
	defer func() {
		if c.retryWrite == nil {
			unlock()
			return
		}
		// The lock is held until the write succeeds, so that no retry reads a stale record.
		go func() {
			defer unlock()
			ctx := context.Background() // closing the store ends it
			if s.Member != nil {
				ctx = s.Member.Context()
			}
			_ = store.RetryWhileUnavailable(ctx, c.retryWrite) // on failure, a retry is told that it was unanswered
		}()
	}()
	deadOwner := ""
	for {
		holder, claimed, err := s.Store.ClaimRequest(c.ctx, request, time.Now())
		switch {
		case err != nil:
			s.retryIfUnavailable(c, err, func() error { return s.Store.ReleaseRequest(c.ctx, request) })
			return c.replyTo(nil, err)
		case claimed:
			c.claim = &holder
			return s.storeReply(c, c.recoverPanic(func() reply { return c.replyTo(c.route.handle(c)) }))
		case holder.Fingerprint != request.Fingerprint:
			return c.replyTo(nil, protocol.Errorf(protocol.CodeConflict,
				"this %s was used for another request; give each request a key of its own", headerIdempotencyKey))
		case holder.Status != 0:
			return c.replay(holder)
		case holder.OwnerID == s.OwnerID || holder.OwnerID == deadOwner:
			// This call holds the key's lock, so no other call in this process is serving the request.
			return s.replayUnanswered(c, holder)
		case !s.ownerAlive(holder.OwnerID):
			deadOwner = holder.OwnerID // Read once more, for an answer given at the last moment.
			continue
		}
		// Only its owner knows whether the first request is still at work.
		answered, err := s.forward(c, func(*call) (string, error) {
			if !s.ownerAlive(holder.OwnerID) {
				return "", nil
			}
			return holder.OwnerID, nil
		})
		if answered || err != nil {
			return c.replyTo(nil, err)
		}
		select {
		case <-c.request.Context().Done():
			return c.replyTo(nil, context.Canceled)
		case <-time.After(pollInterval):
		}
	}
}

func (s *server) ownerAlive(id string) bool { return replica.OwnerAlive(s.Member, s.Dir, id) }

// retryIfUnavailable has a write retried after the call, if err says that the database was unavailable.
func (s *server) retryIfUnavailable(c *call, err error, write func() error) {
	if errors.Is(err, store.ErrUnavailable) {
		c.retryWrite = write
	}
}

func (s *server) idempotencyRecord(c *call, keys []string) (store.Request, error) {
	key := keys[0]
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if len(keys) > 1 || key == "" || len(key) > maxIdempotencyKeyBytes || strings.ContainsFunc(key, unprintable) {
		return store.Request{}, protocol.Invalid(headerIdempotencyKey,
			"must be given once, as 1 to %d printable ASCII characters", maxIdempotencyKeyBytes)
	}
	body, err := c.readBody()
	if err != nil {
		return store.Request{}, err
	}
	// Accept is left out, so that a broken stream can be asked for again as JSON.
	sum := sha256.New()
	fmt.Fprintf(sum, "%s?%s\n", c.request.URL.EscapedPath(), c.request.URL.RawQuery)
	sum.Write(body)
	return store.Request{
		KeyID: c.caller.KeyID, IdempotencyKey: key, OwnerID: s.OwnerID, Fingerprint: hex.EncodeToString(sum.Sum(nil)),
	}, nil
}

// recordRunID stores the run's id with the idempotency key, so that a retry after a crash finds the run. If that
// fails the claim still stands, and such a retry is only told that the request may have taken effect.
func (s *server) recordRunID(c *call, run protocol.Run) {
	if c.claim == nil {
		return
	}
	c.claim.SpaceID, c.claim.RunID = run.SpaceID, run.ID
	if err := s.Store.UpdateRequest(c.ctx, *c.claim); err != nil {
		c.internalErr = fmt.Errorf("note the run under its idempotency key: %w", err)
	}
}

// storeReply stores the first reply for retries. If that is a 429 or 503 and nothing was done, it frees the key
// instead.
func (s *server) storeReply(c *call, first reply) reply {
	write := func() error { return s.Store.UpdateRequest(c.ctx, *c.claim) }
	retryable := first.status == http.StatusTooManyRequests || first.status == http.StatusServiceUnavailable
	if retryable && !c.mayHaveActed() {
		if c.claim.RunID == "" {
			write = func() error { return s.Store.ReleaseRequest(c.ctx, *c.claim) }
		}
	} else if body, err := encode(first.body); err == nil { // if not, sending it reports that
		c.claim.Status, c.claim.Body = first.status, string(body)
		if c.stream == nil {
			first.body = json.RawMessage(body)
		}
	}
	if err := write(); err != nil {
		c.internalErr = fmt.Errorf("keep the answer under its idempotency key: %w", err)
		s.retryIfUnavailable(c, err, write)
	}
	return first
}

// mayHaveActed reports whether a call that failed may still have taken effect. Only
// one on a process can: a run has its record, and a failed snapshot or fork leaves nothing.
func (c *call) mayHaveActed() bool {
	return c.interrupted && strings.Contains(c.route.pattern, "/processes")
}

func (c *call) replay(first store.Request) reply {
	c.response.Header().Set(headerReplayed, "true")
	if first.RunID != "" {
		c.setRunHeaders(first.SpaceID, first.RunID)
	}
	if first.Status >= http.StatusBadRequest || c.accepted() != mediaEvents {
		return reply{first.Status, json.RawMessage(first.Body)}
	}
	var answer struct{ Data protocol.Run }
	if err := json.Unmarshal([]byte(first.Body), &answer); err != nil {
		return c.replyTo(nil, err)
	}
	return c.replayRun(answer.Data)
}

// replayUnanswered serves the retry of a request that was claimed and never answered, as after a crash.
func (s *server) replayUnanswered(c *call, first store.Request) reply {
	c.response.Header().Set(headerReplayed, "true")
	if first.RunID == "" {
		return c.replyTo(nil, protocol.Errorf(protocol.CodeConflict,
			"the server stopped during the first request with this %s, which may have taken effect; "+
				"nothing was repeated, so check, then use a new key",
			headerIdempotencyKey))
	}
	run, err := s.Service.Runs(c.caller).Get(c.ctx, first.SpaceID, first.RunID)
	if err != nil {
		return c.replyTo(nil, err)
	}
	if run.Status == protocol.RunRunning && first.OwnerID == s.OwnerID {
		return c.replyTo(nil,
			protocol.Errorf(protocol.CodeUnavailable, "the end of run %s is being recorded; try again", run.ID))
	}
	if run.Status == protocol.RunRunning {
		run.Status = protocol.RunError // Its owner is dead, and has not been swept up yet.
	}
	c.setRunHeaders(run.SpaceID, run.ID)
	return c.replayRun(run)
}

// replayRun replies with a stored run. A stream gets its events but no output messages, which are not stored.
func (c *call) replayRun(run protocol.Run) reply {
	if c.accepted() == mediaEvents {
		c.beginStream()
		for _, event := range run.Events {
			c.stream.send("event", event)
		}
	}
	return c.replyTo(run, nil)
}
