package store

import (
	"context"
	"database/sql/driver"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// Encrypted is a value that is encrypted under a key which the database does not hold.
type Encrypted struct {
	// Fingerprint names that key.
	Fingerprint string
	Ciphertext  []byte
}

// A Secret is what is recorded of a secret.
type Secret struct {
	protocol.Secret
	Encrypted
}

// CreateAuthority records the certificate authority, unless there is one. Every secret must have its fingerprint.
func (s *Store) CreateAuthority(ctx context.Context, authority Encrypted) error {
	err := s.exec(ctx, "CreateAuthority", authority.Fingerprint, base64Text(authority.Ciphertext))
	return ignoreNotFound(err)
}

// GetAuthority returns the certificate authority, or ErrNotFound.
func (s *Store) GetAuthority(ctx context.Context) (Encrypted, error) {
	return queryOne(ctx, s, func(r row) (Encrypted, error) { return scanEncrypted(r) }, "GetAuthority")
}

// DeleteEncrypted deletes the certificate authority and every key's secrets,
// or returns ErrNotFound if they do not have this fingerprint.
func (s *Store) DeleteEncrypted(ctx context.Context, fingerprint string) error {
	return s.exec(ctx, "DeleteAuthority", fingerprint)
}

// PutSecret records or replaces one of a key's secrets as of its UpdatedAt, and returns it with its
// CreatedAt. The error is ErrTooMany if the key has limit others.
func (s *Store) PutSecret(ctx context.Context, keyID string, secret Secret, limit int) (protocol.Secret, error) {
	secret.CreatedAt = secret.UpdatedAt
	if old, err := s.GetSecret(ctx, keyID, secret.Name); err == nil {
		secret.CreatedAt = old.CreatedAt
	}
	err := s.transact(ctx, func(exec executor) error {
		if err := exec("LockSecretsOfKeyOnPostgres", keyID); err != nil {
			return err
		}
		return exec("PutSecret", keyID, secret.Name, jsonText{secret.Hosts}, secret.Header,
			secret.UpdatedAt.UnixMicro(), secret.Fingerprint, padded{base64Text(secret.Ciphertext)}, limit)
	})
	if errors.Is(err, ErrNotFound) {
		err = ErrTooMany
	}
	return secret.Secret, err
}

// GetSecret returns one of a key's secrets, or ErrNotFound.
func (s *Store) GetSecret(ctx context.Context, keyID, name string) (Secret, error) {
	return queryOne(ctx, s, func(r row) (secret Secret, err error) {
		secret.Encrypted, err = scanEncrypted(r, secretColumns(&secret.Secret)...)
		return secret, err
	}, "GetSecret", keyID, name)
}

// ListSecrets returns a key's secrets, in no order.
func (s *Store) ListSecrets(ctx context.Context, keyID string) ([]protocol.Secret, error) {
	return queryAll(ctx, s, func(r row) (secret protocol.Secret, err error) {
		err = r.Scan(secretColumns(&secret)...)
		return secret, err
	}, "ListSecrets", keyID)
}

// DeleteSecret deletes one of a key's secrets, or returns ErrNotFound.
func (s *Store) DeleteSecret(ctx context.Context, keyID, name string) error {
	return s.exec(forRemoval(ctx), "DeleteSecret", keyID, name)
}

func secretColumns(secret *protocol.Secret) []any {
	return []any{
		&secret.Name, jsonText{&secret.Hosts}, &secret.Header,
		microsColumn{&secret.CreatedAt}, microsColumn{&secret.UpdatedAt},
	}
}

// A microsColumn scans a time.
type microsColumn struct{ into *time.Time }

func (m microsColumn) Scan(column any) error {
	micros, ok := column.(int64)
	if !ok {
		return errors.New("found no number in place of a time")
	}
	*m.into = timeOf(micros)
	return nil
}

// base64Text is bytes in a column of text, since the two databases share no type for bytes.
type base64Text []byte

func (b base64Text) Value() (driver.Value, error) { return base64.StdEncoding.EncodeToString(b), nil }

// scanEncrypted reads a row that ends in a fingerprint and a ciphertext.
func scanEncrypted(r row, first ...any) (encrypted Encrypted, err error) {
	var text string
	if err := r.Scan(append(first, &encrypted.Fingerprint, &text)...); err != nil {
		return Encrypted{}, err
	}
	encrypted.Ciphertext, err = base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	return encrypted, err
}
