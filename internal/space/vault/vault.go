// Package vault keeps each API key's secrets, and the certificate authority that signs for their hosts.
//
// Both are in the store, encrypted with AES-GCM under a key that is not: it is in a variable, or else in a file of
// the data directory. A database has one such key. A process that lacks it can list and delete secrets, and
// otherwise says which key is missing. It never makes a second one.
package vault

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Options configure New.
type Options struct {
	// Key is the text of the encryption key. If it is empty, KeyFile has that.
	Key string
	// Local holds secrets that are stored nowhere, and that every caller has. Each is named env:VARIABLE,
	// which no stored secret can be.
	Local []egress.Secret
	// OpenStore, if set, lets a vault with no store read the secrets of one. It is called only when a stored
	// secret is wanted, and returns nil if there is no database.
	OpenStore func(context.Context) (*store.Store, error)
}

// A Vault holds secrets. Each belongs to one API key, and no other sees it, not even an admin's.
// Its methods may run at once.
type Vault struct {
	options   Options
	dir       datadir.Dir
	store     *store.Store
	key       atomic.Pointer[encryptionKey]
	authority atomic.Pointer[egress.Authority]

	// mu guards opened, which is what OpenStore gave.
	mu     sync.Mutex
	opened *store.Store
}

// New returns a vault, and does no I/O. With no store, only List, Get, Authority and Close may be called.
func New(records *store.Store, dir datadir.Dir, options Options) *Vault {
	return &Vault{options: options, dir: dir, store: records}
}

// Close closes the store that OpenStore gave, if it gave one.
func (v *Vault) Close() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.options.OpenStore = nil
	if v.opened == nil {
		return nil
	}
	return v.opened.Close()
}

// readable returns the store to read secrets from, or nil.
func (v *Vault) readable(ctx context.Context) (_ *store.Store, err error) {
	if v.store != nil {
		return v.store, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.opened == nil && v.options.OpenStore != nil {
		v.opened, err = v.options.OpenStore(ctx)
	}
	return v.opened, err
}

// Check checks a secret's value, hosts and header. Its error is a *protocol.Error that never holds the value.
func Check(secret egress.Secret) error {
	options := protocol.SecretOptions{Value: secret.Value, Hosts: secret.Hosts, Header: secret.Header}
	if err := options.Validate(); err != nil {
		return err
	}
	return policy.CheckSecretHosts("hosts", secret.Hosts)
}

// Put stores a secret of the caller's, or replaces the one with that name.
func (v *Vault) Put(
	ctx context.Context, caller auth.Caller, name string, options protocol.SecretOptions,
) (protocol.Secret, error) {
	if err := protocol.CheckSecretName("name", name); err != nil {
		return protocol.Secret{}, err
	}
	if err := Check(egress.Secret{Value: options.Value, Hosts: options.Hosts, Header: options.Header}); err != nil {
		return protocol.Secret{}, err
	}
	authority, err := v.authorityRecord(ctx)
	if err != nil {
		return protocol.Secret{}, err
	}
	// The key is read anew: one that is left only in memory would strand the secret at the next start.
	key, err := v.keyWith(authority.Fingerprint)
	if err != nil {
		return protocol.Secret{}, err
	}
	secret := protocol.Secret{Name: name, Hosts: options.Hosts, Header: options.Header, UpdatedAt: store.Now()}
	encrypted := key.encrypt([]byte(options.Value), associatedData(caller.KeyID, secret))
	secret, err = v.store.PutSecret(ctx, caller.KeyID,
		store.Secret{Secret: secret, Encrypted: encrypted}, protocol.MaxSecretsPerKey)
	if errors.Is(err, store.ErrTooMany) {
		// It is not AT_CAPACITY, which the SDKs wait out.
		err = protocol.Errorf(protocol.CodeConflict,
			"this key has reached the limit of %d secrets; delete one first", protocol.MaxSecretsPerKey)
	}
	return secret, err
}

// associatedData binds a value to its record, so that whoever can write to the database
// cannot give it to another key or send it to another host. No part holds a line break.
func associatedData(keyID string, secret protocol.Secret) []byte {
	return []byte(strings.Join(append([]string{keyID, secret.Name, secret.Header}, secret.Hosts...), "\n"))
}

// Get returns one of a key's secrets as it is now, or store.ErrNotFound.
func (v *Vault) Get(ctx context.Context, keyID, name string) (egress.Secret, error) {
	for _, local := range v.options.Local {
		if local.Name == name {
			return local, nil
		}
	}
	records, err := v.readable(ctx)
	if err != nil {
		return egress.Secret{}, err
	}
	if records == nil {
		return egress.Secret{}, store.ErrNotFound
	}
	record, err := records.GetSecret(ctx, keyID, name)
	if err != nil {
		return egress.Secret{}, err
	}
	value, err := v.decrypt(record.Encrypted, associatedData(keyID, record.Secret))
	if errors.Is(err, errAltered) {
		err = protocol.Errorf(protocol.CodeInternal, "cannot decrypt the secret %q: %v; set it again", name, err)
	}
	if err != nil {
		return egress.Secret{}, err
	}
	return egress.Secret{Name: name, Value: string(value), Header: record.Header, Hosts: record.Hosts}, nil
}

// List returns the secrets that the caller can grant, by name. It needs no encryption key.
func (v *Vault) List(ctx context.Context, caller auth.Caller) ([]protocol.Secret, error) {
	secrets := []protocol.Secret{}
	records, err := v.readable(ctx)
	if records != nil {
		secrets, err = records.ListSecrets(ctx, caller.KeyID)
	}
	if err != nil {
		return nil, err
	}
	for _, local := range v.options.Local {
		secrets = append(secrets, protocol.Secret{Name: local.Name, Hosts: local.Hosts, Header: local.Header})
	}
	slices.SortFunc(secrets, func(a, b protocol.Secret) int { return strings.Compare(a.Name, b.Name) })
	return secrets, nil
}

// Delete deletes one of the caller's secrets. It needs no encryption key.
func (v *Vault) Delete(ctx context.Context, caller auth.Caller, name string) error {
	if err := protocol.CheckSecretName("name", name); err != nil {
		return err
	}
	err := v.store.DeleteSecret(ctx, caller.KeyID, name)
	if errors.Is(err, store.ErrNotFound) {
		return protocol.Errorf(protocol.CodeNotFound, "secret %q not found; check the name and the API key", name)
	}
	return err
}
