package store

import (
	"encoding/base32"
	"strings"

	"github.com/google/uuid"
)

// NewID returns a unique id that starts with prefix. Ids sort by age, so a new
// one lands at the end of an index however large that has grown.
func NewID(prefix string) string {
	id := uuid.Must(uuid.NewV7()) // fails only if crypto/rand does, which cannot
	return prefix + strings.ToLower(base32.HexEncoding.WithPadding(base32.NoPadding).EncodeToString(id[:]))
}
