package space

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// checkSecrets refuses a secret that the caller's key does not have. prefix precedes the field that an error names.
func (s *Service) checkSecrets(ctx context.Context, caller Caller, prefix string, granted map[string]string) error {
	for _, variable := range slices.Sorted(maps.Keys(granted)) {
		_, err := s.secrets.Get(ctx, caller.KeyID, granted[variable])
		if errors.Is(err, store.ErrNotFound) {
			return protocol.Invalid(prefix+"secrets."+variable,
				"secret %q not found; store it under this API key, with `spaces secrets set` or PUT /v1/secrets/{name}",
				granted[variable])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// secretsOf returns the secrets that a space was granted, as they are now, by name. One that has been deleted is
// left out. Nothing is cached, so a change applies at once, whichever process made it.
func (s *Service) secretsOf(ctx context.Context, record *store.Space) (secrets []egress.Secret, err error) {
	for _, name := range slices.Compact(slices.Sorted(maps.Values(record.Secrets))) {
		secret, err := s.secrets.Get(ctx, record.KeyID, name)
		if err == nil {
			secrets = append(secrets, secret)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return secrets, nil
}

// withSecretHosts adds to a live space's description where its secrets go, if they can be read.
func (s *Service) withSecretHosts(ctx context.Context, record *store.Space, view protocol.Space) protocol.Space {
	if len(record.Secrets) == 0 || record.DestroyedAt != nil {
		return view
	}
	view.SecretHosts, view.SecretHeaders = map[string][]string{}, map[string]string{}
	secrets, _ := s.secretsOf(ctx, record) // a space must be described even so, and its requests report the cause
	for _, secret := range secrets {
		for variable, name := range record.Secrets {
			if name != secret.Name {
				continue
			}
			view.SecretHosts[variable] = secret.Hosts
			if secret.Header != "" {
				view.SecretHeaders[variable] = secret.HeaderName()
			}
		}
	}
	return view
}
