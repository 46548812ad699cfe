// Package auth says who makes a request, and ends all that an API key does once the key is revoked.
package auth

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// A Caller is who asks. It sees only its own key's spaces, unless it is an admin.
type Caller struct {
	KeyID string
	Admin bool
}

// Sees reports whether the caller may use what belongs to a key.
func (c Caller) Sees(keyID string) bool { return c.Admin || c.KeyID == keyID }

// pollInterval is how often the store is read, since any process may revoke a key.
const pollInterval = 500 * time.Millisecond

// ErrRevoked is the cause with which a key's context ends.
var ErrRevoked = protocol.Errorf(protocol.CodeUnauthorized,
	"the API key has been revoked; make another with: spaces keys create NAME")

// Keys gives each API key a context that ends when the key is revoked. Requests,
// tasks, MCP sessions, previews and a space's calls to the host all end with it.
// The zero value knows of no revocation.
type Keys struct {
	store *store.Store
	// contexts maps each key that has been used or revoked to its *keyContext.
	contexts sync.Map
}

type keyContext struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (k *Keys) lookUp(keyID string) *keyContext {
	known, ok := k.contexts.Load(keyID)
	if !ok {
		ctx, cancel := context.WithCancelCause(context.Background())
		known, _ = k.contexts.LoadOrStore(keyID, &keyContext{ctx, cancel})
	}
	return known.(*keyContext)
}

// Context returns a context that ends when a key is revoked, and at no other time.
func (k *Keys) Context(keyID string) context.Context { return k.lookUp(keyID).ctx }

// UntilRevoked returns a copy of ctx that also ends when a key is revoked.
func (k *Keys) UntilRevoked(ctx context.Context, keyID string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := k.onRevoke(keyID, cancel)
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Alias makes the revocation of the stored key with this secret, if there is one, that of alias too.
// Watch must have been called.
func (k *Keys) Alias(ctx context.Context, alias, secret string) error {
	id, err := k.store.KeyIDOfSecret(ctx, strings.TrimSpace(secret))
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err == nil {
		k.onRevoke(id, k.lookUp(alias).cancel)
	}
	return err
}

// onRevoke calls cancel before it returns if the key is revoked already, so that nothing starts in between.
func (k *Keys) onRevoke(keyID string, cancel context.CancelCauseFunc) (stop func() bool) {
	key := k.Context(keyID)
	if key.Err() != nil {
		cancel(ErrRevoked)
	}
	return context.AfterFunc(key, func() { cancel(ErrRevoked) })
}

// Watch reads the keys that a store has revoked. It returns the loop that polls for more until ctx ends.
func (k *Keys) Watch(ctx context.Context, database *store.Store, log *slog.Logger) (poll func()) {
	k.store = database
	known := 0
	read := func() {
		revoked, err := database.RevokedKeysIfMore(ctx, known)
		if err != nil {
			// No key can be revoked while the database is away, and a replica that alone has lost it is evicted.
			if !errors.Is(err, store.ErrUnavailable) && ctx.Err() == nil {
				log.Error("cannot look for revoked keys", "error", err)
			}
			return
		}
		for _, id := range revoked {
			k.lookUp(id).cancel(ErrRevoked)
		}
		known = max(known, len(revoked))
	}
	read()
	return func() {
		for ticks := time.Tick(pollInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				read()
			}
		}
	}
}
