package egress

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
)

// secretsPollInterval is how often a space's secrets are read while it has connections, since any process may
// change them. A new connection or request reads them too, so this serves only streams that are open already.
const secretsPollInterval = 500 * time.Millisecond

// A Secret is a value that the host adds to a space's requests to certain hosts.
type Secret struct {
	Name, Value string
	// Header, such as "Authorization: Bearer {}", is set on every such request, with the value in place of {}.
	Header string
	// Hosts are written as in allowedDomains.
	Hosts []string
}

// HeaderName returns the name of the header that the secret sets, if it sets one.
func (s Secret) HeaderName() string {
	name, _, _ := strings.Cut(s.Header, ":")
	return strings.TrimSpace(name)
}

// Placeholder returns what a space holds in place of a secret's value. It depends on the name alone, so one that
// was saved in a file still works in a fork, from a snapshot, and after the value is replaced. It is no
// credential, since only the secrets that a space was granted are replaced. It needs no escaping anywhere.
func Placeholder(name string) string {
	sum := sha256.Sum256([]byte(name))
	return "spaces_secret_" + hex.EncodeToString(sum[:12])
}

// Rules returns the space's policy, with the hosts of its secrets allowed.
func (g *Gate) Rules() *policy.Policy { return g.space.Policy().WithHosts(g.secretHosts()) }

func (g *Gate) secretHosts() []string {
	if hosts := g.lastSecretHosts.Load(); hosts != nil {
		return *hosts
	}
	return nil
}

// readSecrets returns the space's secrets as they are now, and puts any change to their hosts into force.
func (g *Gate) readSecrets(ctx context.Context) ([]Secret, error) {
	if g.space.Secrets == nil {
		return nil, nil
	}
	secrets, err := g.space.Secrets(ctx)
	if err != nil {
		return nil, err
	}
	var hosts []string
	for _, secret := range secrets {
		hosts = append(hosts, secret.Hosts...)
	}
	if !slices.Equal(hosts, g.secretHosts()) {
		g.lastSecretHosts.Store(&hosts)
		g.Enforce()
	}
	return secrets, nil
}

// withUnreadSecrets adds to a denial that the secrets, which might have allowed the host, could not be read.
func withUnreadSecrets(denial policy.Decision, readErr error) policy.Decision {
	if readErr != nil {
		denial.Reason += ", and the space's secrets cannot be read: " + readErr.Error()
	}
	return denial
}

// pollSecrets reads the secrets until the space has no connection left.
func (g *Gate) pollSecrets() {
	for polling := true; polling; {
		time.Sleep(secretsPollInterval)
		g.mu.Lock()
		polling = len(g.conns) > 0
		g.polling = polling
		g.mu.Unlock()
		if polling {
			ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
			_, _ = g.readSecrets(ctx) // the next request reports a failure
			cancel()
		}
	}
}
