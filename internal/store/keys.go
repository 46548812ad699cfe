package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	keyIDPrefix  = "key_"
	secretPrefix = "ask_"
	maxKeyName   = 128
)

// A Key is an API key, without its secret.
type Key struct {
	ID        string
	Name      string
	Admin     bool
	CreatedAt time.Time
	RevokedAt *time.Time
}

// CreateKey makes a key and returns its secret, of which only a hash is
// stored. A name that is invalid, or that a live key has, is a *protocol.Error.
func (s *Store) CreateKey(ctx context.Context, name string, admin bool) (key Key, secret string, err error) {
	if err := checkKeyName(name); err != nil {
		return Key{}, "", err
	}
	key = Key{ID: NewID(keyIDPrefix), Name: name, Admin: admin, CreatedAt: Now()}
	secret = secretPrefix + strings.ToLower(rand.Text())
	err = s.exec(ctx, "CreateKey", key.ID, name, hashSecret(secret), admin, key.CreatedAt.UnixMicro())
	if errors.Is(err, ErrNotFound) {
		err = protocol.Errorf(protocol.CodeConflict,
			"a key named %q exists; choose another name, or revoke that key first", name)
	}
	if err != nil {
		return Key{}, "", err
	}
	return key, secret, nil
}

func checkKeyName(name string) error {
	switch {
	case strings.TrimSpace(name) == "" || len(name) > maxKeyName:
		return protocol.Errorf(protocol.CodeValidation,
			"a key's name must have 1 to %d bytes, and not be blank", maxKeyName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return protocol.Errorf(protocol.CodeValidation, "key name %q must be printable text", name)
	case strings.HasPrefix(name, keyIDPrefix) && len(name) == len(NewID(keyIDPrefix)):
		return protocol.Errorf(protocol.CodeValidation,
			"key name %q could be taken for a key's id; choose another", name)
	}
	return nil
}

// Authenticate returns the key with this secret, or ErrNotFound if there is
// none or it is revoked.
func (s *Store) Authenticate(ctx context.Context, secret string) (Key, error) {
	return queryOne(ctx, s, scanKey, "KeyBySecret", hashSecret(secret))
}

// LiveKey returns the key with this id, or ErrNotFound if there is none or it is revoked.
func (s *Store) LiveKey(ctx context.Context, id string) (Key, error) {
	return queryOne(ctx, s, scanKey, "LiveKey", id)
}

// ListKeys returns all keys, revoked ones too, oldest first.
func (s *Store) ListKeys(ctx context.Context) ([]Key, error) {
	return queryAll(ctx, s, scanKey, "ListKeys")
}

// HasSeveralNonAdminKeys reports whether there is more than one live key that is not an admin's.
func (s *Store) HasSeveralNonAdminKeys(ctx context.Context) (bool, error) {
	_, err := queryOne(ctx, s, scanText, "SecondNonAdminKey")
	return err == nil, ignoreNotFound(err)
}

// RevokeKey revokes the key with this id, or the live key with this name, or
// returns ErrNotFound. It deletes the key's secrets, which nobody could manage any more.
func (s *Store) RevokeKey(ctx context.Context, idOrName string) (Key, error) {
	key, err := queryOne(ctx, s, scanKey, "RevokeKey", idOrName, Now().UnixMicro())
	if err != nil {
		return Key{}, err
	}
	return key, ignoreNotFound(s.exec(ctx, "DeleteSecretsOfRevokedKeys"))
}

// KeyIDOfSecret returns the id of the key with this secret, revoked or not, or ErrNotFound.
func (s *Store) KeyIDOfSecret(ctx context.Context, secret string) (string, error) {
	return queryOne(ctx, s, scanText, "KeyIDOfSecret", hashSecret(secret))
}

// RevokedKeysIfMore returns the ids of all revoked keys, or none unless there are
// more than known. A revocation is never undone or deleted, so the count shows every change.
func (s *Store) RevokedKeysIfMore(ctx context.Context, known int) ([]string, error) {
	return queryAll(ctx, s, scanText, "RevokedKeysIfMore", known)
}

// hashSecret needs no salt and no stretching: a secret holds 128 random bits.
func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func scanKey(r row) (Key, error) {
	var (
		key     Key
		created int64
		revoked sql.NullInt64
	)
	if err := r.Scan(&key.ID, &key.Name, &key.Admin, &created, &revoked); err != nil {
		return Key{}, err
	}
	key.CreatedAt, key.RevokedAt = timeOf(created), optionalTime(revoked)
	return key, nil
}
