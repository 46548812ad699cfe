package policy

import (
	"fmt"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/agent-spaces/spaces/protocol"
)

// CheckSecretHosts checks the hosts that a secret may be sent to. They are written as in allowedDomains, but
// none may match hosts that anyone can have. Its error is a *protocol.Error that names the host, under field.
func CheckSecretHosts(field string, hosts []string) error {
	for i, text := range hosts {
		place := fmt.Sprintf("%s[%d]", field, i)
		rule, err := parseAllowedDomain(text)
		switch {
		case len(text) > maxRuleBytes:
			return protocol.Invalid(place, "is over the limit of %d bytes", maxRuleBytes)
		case err != nil && strings.ContainsAny(text, "/@?#"):
			return protocol.Invalid(place, "%v", err) // a URL is not quoted, since it may hold the secret
		case rule.host == "*":
			return protocol.Invalid(place, "%q matches every host; name the hosts that the secret is for", text)
		case err != nil:
			return protocol.Invalid(place, "%q: %s", text, strings.TrimSuffix(err.Error(), ", or * for all"))
		case coversPublicSuffix(rule.host):
			return protocol.Invalid(place,
				"%q matches hosts that anyone can register; name the hosts that the secret is for", text)
		}
	}
	return nil
}

// coversPublicSuffix reports whether a pattern is like *.com, *.co.uk or *.github.io.
func coversPublicSuffix(pattern string) bool {
	domain, isWildcard := strings.CutPrefix(pattern, "*.")
	if !isWildcard {
		return false
	}
	suffix, icann := publicsuffix.PublicSuffix("x." + domain)
	// A top-level domain that the list lacks, such as internal, is its own suffix, and is not public.
	listed := icann || strings.Contains(suffix, ".")
	return listed && len(suffix) >= len(domain)
}
