package vault

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// authorityLabel is the associated data of the authority's record. That of a secret has line breaks.
const authorityLabel = "authority"

// Authority returns the certificate authority that signs for secrets' hosts, and makes it at first need.
// All services on one store share it. A service with no store has its own, in memory.
func (v *Vault) Authority(ctx context.Context) (*egress.Authority, error) {
	if cached := v.authority.Load(); cached != nil {
		return cached, nil
	}
	authority, err := v.loadAuthority(ctx)
	if err != nil {
		return nil, err
	}
	v.authority.CompareAndSwap(nil, authority)
	return v.authority.Load(), nil
}

func (v *Vault) loadAuthority(ctx context.Context) (*egress.Authority, error) {
	if v.store == nil {
		return egress.NewAuthority()
	}
	record, err := v.authorityRecord(ctx)
	if err != nil {
		return nil, err
	}
	marshaled, err := v.decrypt(record, []byte(authorityLabel))
	if errors.Is(err, errAltered) {
		err = protocol.Errorf(protocol.CodeInternal, "cannot decrypt the certificate authority: %v; the operator must "+
			"restore the database, or delete all secrets with: spaces secrets reset %s", err, record.Fingerprint)
	}
	if err != nil {
		return nil, err
	}
	return egress.ParseAuthority(marshaled)
}

// authorityRecord returns the stored authority, whose fingerprint is that of the database's one encryption key.
// If there is none it makes one. Of several processes that do so at once, the first decides.
func (v *Vault) authorityRecord(ctx context.Context) (store.Encrypted, error) {
	record, err := v.store.GetAuthority(ctx)
	if !errors.Is(err, store.ErrNotFound) {
		return record, err
	}
	key, err := v.firstKey(v.store)
	if err != nil {
		return record, err
	}
	authority, err := egress.NewAuthority()
	if err != nil {
		return record, err
	}
	if err := v.store.CreateAuthority(ctx, key.encrypt(authority.Marshal(), []byte(authorityLabel))); err != nil {
		return record, err
	}
	return v.store.GetAuthority(ctx)
}

// CheckKey says which encryption key is missing, if the store has anything that this vault cannot decrypt.
func (v *Vault) CheckKey(ctx context.Context) error {
	record, err := v.store.GetAuthority(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err == nil {
		_, err = v.keyWith(record.Fingerprint)
	}
	return err
}
