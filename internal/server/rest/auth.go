package rest

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// AdminKeyID owns what Options.AdminKey makes. It is stored, so it never
// changes, and no key in the store can have it.
const AdminKeyID = "key_environment"

// optionsKey stands for Options.AdminKey, which has no record.
var optionsKey = store.Key{ID: AdminKeyID, Name: "admin", Admin: true}

// access says who may use a route. Its zero value asks for a key.
type access int

const (
	keyHolders access = iota
	admins
	anyone
)

// authorize sets the call's caller, and watches its key. A path under /v1 that leads nowhere needs a key too.
func (s *server) authorize(c *call) error {
	needs := anyone
	if c.route != nil {
		needs = c.route.access
	} else if strings.HasPrefix(c.request.URL.Path, "/v1/") {
		needs = keyHolders
	}
	if needs == anyone {
		return nil
	}
	key, err := s.authenticate(c)
	if err != nil {
		return err
	}
	c.caller = callerOf(key)
	s.closeOnRevocation(c)
	if needs == admins && !c.caller.Admin {
		return protocol.Errorf(protocol.CodeForbidden, "this route needs an admin key")
	}
	return nil
}

// authenticate takes an API key, or else a session of the console. A route that
// passes requests on takes no session: what answers there is not the console's to trust.
func (s *server) authenticate(c *call) (store.Key, error) {
	header := c.request.Header
	if header.Get("Authorization") == "" && header.Get(headerConsoleToken) != "" && (c.route == nil || c.route.method != anyMethod) {
		c.fromConsole = true
		return s.keyOfSession(c, s.Store.GetPass)
	}
	return s.keyOfBearer(c.ctx, header)
}

func (s *server) keyOfBearer(ctx context.Context, header http.Header) (store.Key, error) {
	scheme, secret, _ := strings.Cut(header.Get("Authorization"), " ")
	if strings.TrimSpace(secret) == "" || !strings.EqualFold(scheme, "Bearer") {
		return store.Key{}, protocol.Errorf(protocol.CodeUnauthorized, `send an API key in the header "Authorization: Bearer KEY"`)
	}
	return s.keyOfSecret(ctx, secret)
}

func (s *server) keyOfSecret(ctx context.Context, secret string) (store.Key, error) {
	secret = strings.TrimSpace(secret)
	// Hashes are of one length, so the time that comparing takes tells nothing.
	given, admin := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(strings.TrimSpace(s.AdminKey)))
	if secret != "" && subtle.ConstantTimeCompare(given[:], admin[:]) == 1 && !s.adminKeyRevoked() {
		return optionsKey, nil
	}
	key, err := s.Store.Authenticate(ctx, secret)
	if errors.Is(err, store.ErrNotFound) {
		err = protocol.Errorf(protocol.CodeUnauthorized, "the API key is unknown or revoked; make one with: spaces keys create NAME")
	}
	return key, err
}

func callerOf(key store.Key) space.Caller { return space.Caller{KeyID: key.ID, Admin: key.Admin} }
