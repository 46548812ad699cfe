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

// AdminKeyID is the key id of Options.AdminKey. It is stored as the owner of spaces, so it must never change,
// and no key in the store can have it.
const AdminKeyID = "key_environment"

// environmentKey stands for Options.AdminKey, which has no record.
var environmentKey = store.Key{ID: AdminKeyID, Name: "admin", Admin: true}

// access says who may use a route. Its zero value asks for a key.
type access int

const (
	accessAnyKey access = iota
	accessAdmin
	accessPublic
)

// authorize sets the call's caller, and watches its key for revocation. An unknown path under /v1 needs a key
// too.
func (s *server) authorize(c *call) error {
	needs := accessPublic
	if c.route != nil {
		needs = c.route.access
	} else if strings.HasPrefix(c.request.URL.Path, "/v1/") {
		needs = accessAnyKey
	}
	if needs == accessPublic {
		return nil
	}
	key, err := s.authenticate(c)
	if err != nil {
		return err
	}
	c.caller = callerOf(key)
	s.closeOnRevocation(c)
	if needs == accessAdmin && !c.caller.Admin {
		return protocol.Errorf(protocol.CodeForbidden, "this route needs an admin key")
	}
	return nil
}

// authenticate accepts an API key, or else a console session. A proxying route (anyMethod) accepts no session:
// its response comes from a space, and must not be served with the console's authority.
func (s *server) authenticate(c *call) (store.Key, error) {
	header := c.request.Header
	if header.Get("Authorization") == "" && header.Get(headerConsoleToken) != "" &&
		(c.route == nil || c.route.method != anyMethod) {
		c.fromConsole = true
		return s.keyOfSession(c, s.Store.GetPass)
	}
	return s.keyOfBearer(c.ctx, header)
}

func (s *server) keyOfBearer(ctx context.Context, header http.Header) (store.Key, error) {
	scheme, secret, _ := strings.Cut(header.Get("Authorization"), " ")
	if strings.TrimSpace(secret) == "" || !strings.EqualFold(scheme, "Bearer") {
		return store.Key{}, protocol.Errorf(protocol.CodeUnauthorized,
			`send an API key in the header "Authorization: Bearer KEY"`)
	}
	return s.keyOfSecret(ctx, secret)
}

func (s *server) keyOfSecret(ctx context.Context, secret string) (store.Key, error) {
	secret = strings.TrimSpace(secret)
	// Comparing hashes, which have a fixed length, keeps the admin key's length from leaking through timing.
	given, admin := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(strings.TrimSpace(s.AdminKey)))
	if secret != "" && subtle.ConstantTimeCompare(given[:], admin[:]) == 1 && !s.adminKeyRevoked() {
		return environmentKey, nil
	}
	key, err := s.Store.Authenticate(ctx, secret)
	if errors.Is(err, store.ErrNotFound) {
		err = protocol.Errorf(protocol.CodeUnauthorized,
			"the API key is unknown or revoked; make one with: spaces keys create NAME")
	}
	return key, err
}

func callerOf(key store.Key) space.Caller { return space.Caller{KeyID: key.ID, Admin: key.Admin} }
