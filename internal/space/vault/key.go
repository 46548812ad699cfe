package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// KeyFile is in the data directory, and holds the encryption key unless config.SecretsKeyVariable does.
const KeyFile = "secrets.key"

const (
	minKeyLength     = 32
	aesKeyBytes      = 32
	fingerprintBytes = 8
)

// An encryptionKey is derived from the text of the file or the variable, so that either can stand in for the other.
type encryptionKey struct {
	aead        cipher.AEAD
	fingerprint string
}

func deriveKey(text string) (*encryptionKey, error) {
	if len(text) < minKeyLength {
		return nil, fmt.Errorf("has fewer than %d characters", minKeyLength)
	}
	derived, err := hkdf.Key(sha256.New, []byte(text), nil, "agent-spaces secrets", aesKeyBytes+fingerprintBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[:aesKeyBytes])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &encryptionKey{aead, hex.EncodeToString(derived[aesKeyBytes:])}, err
}

func (k *encryptionKey) encrypt(plaintext, associated []byte) store.Encrypted {
	return store.Encrypted{Fingerprint: k.fingerprint, Ciphertext: k.aead.Seal(nil, nil, plaintext, associated)}
}

// readKey returns this process's key. Its error completes a sentence that starts with keySource.
func (v *Vault) readKey() (*encryptionKey, error) {
	if v.options.Key != "" {
		return deriveKey(v.options.Key)
	}
	text, err := os.ReadFile(v.dir.Path(KeyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoKey
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be read (%w)", errors.Unwrap(err)) // callers are told no path of the host
	}
	return deriveKey(strings.TrimSpace(string(text)))
}

var errNoKey = errors.New("is missing")

func (v *Vault) keySource() string {
	if v.options.Key != "" {
		return config.SecretsKeyVariable
	}
	return config.SecretsKeyVariable + " is not set, and the file " + KeyFile + " in the data directory"
}

// keyWith reads the key that has a fingerprint, or says that it is missing.
func (v *Vault) keyWith(fingerprint string) (*encryptionKey, error) {
	key, err := v.readKey()
	if err == nil && key.fingerprint != fingerprint {
		err = errors.New("holds the key " + key.fingerprint)
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInternal,
			"stored secrets need the encryption key %s, but %s %v; the operator must restore that key, "+
				"or delete all secrets with: spaces secrets reset %[1]s", fingerprint, v.keySource(), err)
	}
	return key, nil
}

// firstKey returns the key for a database that has nothing encrypted yet, and makes the file if need be.
func (v *Vault) firstKey(records *store.Store) (*encryptionKey, error) {
	key, err := v.readKey()
	if errors.Is(err, errNoKey) {
		if records.Shared() { // no other replica would have the file, and a pod's goes with it
			return nil, protocol.Errorf(protocol.CodeInternal,
				"secrets on PostgreSQL need an encryption key; the operator must give every replica the same %s, "+
					"such as the output of: openssl rand -base64 32", config.SecretsKeyVariable)
		}
		if err := v.dir.CreateFile(KeyFile, []byte(rand.Text()+rand.Text()+"\n")); err != nil {
			return nil, fmt.Errorf("make the encryption key: %w", err)
		}
		key, err = v.readKey()
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInternal,
			"secrets need an encryption key, but %s %v; the operator can make one with: openssl rand -base64 32",
			v.keySource(), err)
	}
	return key, nil
}

// decrypt keeps the key for the next call. A key that was missing is looked for again.
func (v *Vault) decrypt(encrypted store.Encrypted, associated []byte) (_ []byte, err error) {
	key := v.key.Load()
	if key == nil || key.fingerprint != encrypted.Fingerprint {
		if key, err = v.keyWith(encrypted.Fingerprint); err != nil {
			return nil, err
		}
		v.key.Store(key)
	}
	plaintext, err := key.aead.Open(nil, nil, encrypted.Ciphertext, associated)
	if err != nil {
		return nil, errAltered
	}
	return plaintext, nil
}

var errAltered = errors.New("the record has been altered")
