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
	// pollInterval is how often a repeat looks for another server's answer.
	pollInterval = 100 * time.Millisecond
)

// atMostOnce answers a POST that has an idempotency key. The key is claimed in
// the store before the handler runs, so no crash can make it run twice.
func (s *server) atMostOnce(c *call, keys []string) reply {
	request, err := s.identify(c, keys)
	if err != nil {
		return c.replyTo(nil, err)
	}
	if s.Member != nil {
		if err := s.Member.CheckLease(); err != nil { // or it would wait for its turn until the database is back
			return c.replyTo(nil, err)
		}
	}
	leave, err := s.turns.Lock(c.request.Context(), [2]string{request.KeyID, request.IdempotencyKey})
	if err != nil {
		return c.replyTo(nil, err)
	}
	defer func() {
		if c.unwritten == nil {
			leave()
			return
		}
		// The turn lasts until the record is right, so that no repeat is misled by it.
		go func() {
			defer leave()
			life := context.Background() // closing the store ends it
			if s.Member != nil {
				life = s.Member.Context()
			}
			_ = store.RetryWhileUnavailable(life, c.unwritten) // if this fails a repeat learns less
		}()
	}()
	for diedBefore := ""; ; {
		holder, claimed, err := s.Store.ClaimRequest(c.ctx, request, time.Now())
		switch {
		case err != nil:
			s.owe(c, err, func() error { return s.Store.ReleaseRequest(c.ctx, request) })
			return c.replyTo(nil, err)
		case claimed:
			c.claim = &holder
			return s.keep(c, c.recovering(func() reply { return c.replyTo(c.route.handle(c)) }))
		case holder.Fingerprint != request.Fingerprint:
			return c.replyTo(nil, protocol.Errorf(protocol.CodeConflict,
				"this %s was used for another request; give each request a key of its own", headerIdempotencyKey))
		case holder.Status != 0:
			return c.replay(holder)
		case holder.OwnerID == s.OwnerID || holder.OwnerID == diedBefore:
			// It is this call's turn, so no other call here is at work on it.
			return s.salvage(c, holder)
		case !s.ownerAlive(holder.OwnerID):
			diedBefore = holder.OwnerID // Read once more, for an answer given at the last moment.
			continue
		}
		// Only its owner knows whether the first request is still at work.
		answered, err := s.passOn(c, func(*call) (string, error) {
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

// owe has a write repeated after the call, if err says that the database was away.
func (s *server) owe(c *call, err error, write func() error) {
	if errors.Is(err, store.ErrUnavailable) {
		c.unwritten = write
	}
}

func (s *server) identify(c *call, keys []string) (store.Request, error) {
	key := keys[0]
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if len(keys) > 1 || key == "" || len(key) > maxIdempotencyKeyBytes || strings.ContainsFunc(key, unprintable) {
		return store.Request{}, protocol.Invalid(headerIdempotencyKey, "must be given once, as 1 to %d printable ASCII characters", maxIdempotencyKeyBytes)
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

// noteRun ties the call's claim to its run, for a repeat after a crash. If that
// fails the claim still stands, and such a repeat merely learns less.
func (s *server) noteRun(c *call, run protocol.Run) {
	if c.claim == nil {
		return
	}
	c.claim.SpaceID, c.claim.RunID = run.SpaceID, run.ID
	if err := s.Store.UpdateRequest(c.ctx, *c.claim); err != nil {
		c.fault = fmt.Errorf("note the run under its idempotency key: %w", err)
	}
}

// keep stores the first answer, or frees the key if that only says "later" and nothing was done.
func (s *server) keep(c *call, first reply) reply {
	write := func() error { return s.Store.UpdateRequest(c.ctx, *c.claim) }
	later := first.status == http.StatusTooManyRequests || first.status == http.StatusServiceUnavailable
	if later && !c.mayHaveActed() {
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
		c.fault = fmt.Errorf("keep the answer under its idempotency key: %w", err)
		s.owe(c, err, write)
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
		c.nameRun(first.SpaceID, first.RunID)
	}
	if first.Status >= http.StatusBadRequest || c.accepted() != mediaEvents {
		return reply{first.Status, json.RawMessage(first.Body)}
	}
	var answer struct{ Data protocol.Run }
	if err := json.Unmarshal([]byte(first.Body), &answer); err != nil {
		return c.replyTo(nil, err)
	}
	return c.retell(answer.Data)
}

// salvage answers for a request that began and was never answered.
func (s *server) salvage(c *call, first store.Request) reply {
	c.response.Header().Set(headerReplayed, "true")
	if first.RunID == "" {
		return c.replyTo(nil, protocol.Errorf(protocol.CodeConflict,
			"the server stopped during the first request with this %s, which may have taken effect; nothing was repeated, so check, then use a new key",
			headerIdempotencyKey))
	}
	run, err := s.Service.Runs(c.caller).Get(c.ctx, first.SpaceID, first.RunID)
	if err != nil {
		return c.replyTo(nil, err)
	}
	if run.Status == protocol.RunRunning && first.OwnerID == s.OwnerID {
		return c.replyTo(nil, protocol.Errorf(protocol.CodeUnavailable, "the end of run %s is being recorded; try again", run.ID))
	}
	if run.Status == protocol.RunRunning {
		run.Status = protocol.RunError // Its owner is dead, and has not been swept up yet.
	}
	c.nameRun(run.SpaceID, run.ID)
	return c.retell(run)
}

// retell answers with a run that has ended or waits. Its pieces of output are not kept.
func (c *call) retell(run protocol.Run) reply {
	if c.accepted() == mediaEvents {
		c.beginStream()
		for _, event := range run.Events {
			c.stream.send("event", event)
		}
	}
	return c.replyTo(run, nil)
}
