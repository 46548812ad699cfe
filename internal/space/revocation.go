package space

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// revocationInterval is how often the store is polled, since any process may revoke a key.
const revocationInterval = 500 * time.Millisecond

// ErrRevoked is the cause with which a KeyContext ends.
var ErrRevoked = protocol.Errorf(protocol.CodeUnauthorized, "the API key has been revoked; make another with: spaces keys create NAME")

// keyContexts maps each key that has been used or revoked to its *keyContext.
type keyContexts struct{ byID sync.Map }

type keyContext struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (k *keyContexts) of(keyID string) *keyContext {
	known, ok := k.byID.Load(keyID)
	if !ok {
		ctx, cancel := context.WithCancelCause(context.Background())
		known, _ = k.byID.LoadOrStore(keyID, &keyContext{ctx, cancel})
	}
	return known.(*keyContext)
}

// KeyContext returns a context that ends when a key is revoked, and at no other time.
func (s *Service) KeyContext(keyID string) context.Context { return s.keys.of(keyID).ctx }

// WithKey returns a copy of ctx that also ends when a key is revoked.
func (s *Service) WithKey(ctx context.Context, keyID string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := s.onRevoke(keyID, cancel)
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// AliasKey makes the revocation of the stored key with this secret, if there is one, that of alias too.
func (s *Service) AliasKey(alias, secret string) error {
	id, err := s.store.KeyIDOfSecret(s.life, strings.TrimSpace(secret))
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err == nil {
		s.onRevoke(id, s.keys.of(alias).cancel)
	}
	return err
}

// onRevoke calls cancel before it returns if the key is revoked already, so that nothing starts in between.
func (s *Service) onRevoke(keyID string, cancel context.CancelCauseFunc) (stop func() bool) {
	key := s.KeyContext(keyID)
	if key.Err() != nil {
		cancel(ErrRevoked)
	}
	return context.AfterFunc(key, func() { cancel(ErrRevoked) })
}

// watchRevocations reads the revoked keys, and then polls for more until the service has closed.
func (s *Service) watchRevocations() {
	seen := s.readRevocations(0)
	// Not repeat, which stops while a cluster cannot be reached.
	s.background.Go(func() {
		for ticks := time.Tick(revocationInterval); ; {
			select {
			case <-s.life.Done():
				return
			case <-ticks:
				seen = s.readRevocations(seen)
			}
		}
	})
}

// readRevocations returns how many revoked keys are now known.
func (s *Service) readRevocations(seen int) int {
	revoked, err := s.store.RevokedKeysIfMore(s.life, seen)
	if err != nil {
		// No key can be revoked while the database is away, and a replica that alone has lost it is evicted.
		if !errors.Is(err, store.ErrUnavailable) && s.life.Err() == nil {
			s.log.Error("cannot look for revoked keys", "error", err)
		}
		return seen
	}
	for _, id := range revoked {
		s.keys.of(id).cancel(ErrRevoked)
	}
	return max(seen, len(revoked))
}

// checkKey keeps what still runs in a revoked key's space from acting outside it.
func (sp *space) checkKey() error {
	if sp.service.KeyContext(sp.keyID).Err() != nil {
		return protocol.Errorf(protocol.CodeForbidden, "this space's API key has been revoked, so it has no network and no capabilities; fork it with an admin key")
	}
	return nil
}
