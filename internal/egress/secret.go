package egress

import (
	"crypto/sha256"
	"encoding/hex"
)

// A Secret is a value that the host adds to a space's requests to certain hosts.
type Secret struct {
	Name, Value string
	// Header, such as "Authorization: Bearer {}", is set on every such request, with the value in place of {}.
	Header string
	// Hosts are written as in allowedDomains.
	Hosts []string
}

// Placeholder returns what a space holds in place of a secret's value. It depends on the name alone, so one that
// was saved in a file still works in a fork, from a snapshot, and after the value is replaced. It is no
// credential, since only the secrets that a space was granted are replaced. It needs no escaping anywhere.
func Placeholder(name string) string {
	sum := sha256.Sum256([]byte(name))
	return "spaces_secret_" + hex.EncodeToString(sum[:12])
}
