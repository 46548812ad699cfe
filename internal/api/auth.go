package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// AdminKeyID owns what Options.AdminKey makes. It is stored, so it never
// changes, and no key in the store can have it.
const AdminKeyID = "key_environment"

// access says who may use a route. Its zero value asks for a key.
type access int

const (
	keyHolders access = iota
	admins
	anyone
)

// authorize sets the call's caller. A path under /v1 that leads nowhere needs a key too.
func (s *server) authorize(c *call) (err error) {
	needs := anyone
	if c.route != nil {
		needs = c.route.access
	} else if strings.HasPrefix(c.request.URL.Path, "/v1/") {
		needs = keyHolders
	}
	if needs == anyone {
		return nil
	}
	if c.caller, err = s.authenticate(c); err != nil {
		return err
	}
	if needs == admins && !c.caller.Admin {
		return protocol.Errorf(protocol.CodeForbidden, "this route needs an admin key")
	}
	return nil
}

func (s *server) authenticate(c *call) (space.Caller, error) {
	scheme, secret, _ := strings.Cut(c.request.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); secret == "" || !strings.EqualFold(scheme, "Bearer") {
		return space.Caller{}, protocol.Errorf(protocol.CodeUnauthorized, `send an API key in the header "Authorization: Bearer KEY"`)
	}
	// Hashes are of one length, so the time that comparing takes tells nothing.
	given, admin := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(strings.TrimSpace(s.AdminKey)))
	if subtle.ConstantTimeCompare(given[:], admin[:]) == 1 {
		return space.Caller{KeyID: AdminKeyID, Admin: true}, nil
	}
	key, err := s.Store.Authenticate(c.ctx, secret)
	if errors.Is(err, store.ErrNotFound) {
		err = protocol.Errorf(protocol.CodeUnauthorized, "the API key is unknown or revoked; make one with: spaces keys create NAME")
	}
	return space.Caller{KeyID: key.ID, Admin: key.Admin}, err
}
