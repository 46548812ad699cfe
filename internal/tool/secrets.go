package tool

import (
	"context"
	_ "embed" // for the text
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxSecretsBytes bounds the text in a prompt.
	maxSecretsBytes = 1600
	// maxHostsBytes keeps one secret with many hosts from taking the room of all.
	maxHostsBytes = 400
)

//go:embed secrets.md
var aboutSecrets string

// A Secret is what a model may know of one that its space is granted.
type Secret struct {
	Variable string
	Hosts    []string
	// Header is the name of the header that is set on each request to Hosts, if any.
	Header string
}

// SecretsOf returns the secrets of a space that exists. It leaves out those that have been deleted.
func SecretsOf(space protocol.Space) (secrets []Secret) {
	for _, variable := range slices.Sorted(maps.Keys(space.SecretHosts)) {
		secrets = append(secrets, Secret{variable, space.SecretHosts[variable], space.SecretHeaders[variable]})
	}
	return secrets
}

// FindSecrets returns the secrets that a new space would have. grants is as in protocol.SpaceOptions.
func FindSecrets(ctx context.Context, spaces host.Host, grants map[string]string) (secrets []Secret, _ error) {
	if len(grants) == 0 {
		return nil, nil
	}
	known, err := spaces.Secrets(ctx)
	if err != nil {
		return nil, err
	}
	for _, variable := range slices.Sorted(maps.Keys(grants)) {
		i := slices.IndexFunc(known, func(s protocol.Secret) bool { return s.Name == grants[variable] })
		if i < 0 {
			return nil, protocol.Invalid("secrets."+variable,
				"this key has no secret %q; store it with PUT /v1/secrets/{name}", grants[variable])
		}
		header, _, _ := strings.Cut(known[i].Header, ":")
		secrets = append(secrets, Secret{variable, known[i].Hosts, header})
	}
	return secrets, nil
}

// DescribeSecrets tells a model how to use its secrets, and returns nothing if it has none.
func DescribeSecrets(secrets []Secret) string { return DescribeSecretsWithin(secrets, maxSecretsBytes) }

// DescribeSecretsWithin is DescribeSecrets in at most limit bytes, which must leave room for the introduction.
func DescribeSecretsWithin(secrets []Secret, limit int) string {
	if len(secrets) == 0 {
		return ""
	}
	var lines []string
	for _, secret := range secrets {
		line := "- $" + secret.Variable + " for " + joinWithin(secret.Hosts, ", ", maxHostsBytes)
		if secret.Header != "" {
			line += "; the header " + secret.Header + " is set for you"
		}
		lines = append(lines, line)
	}
	return aboutSecrets + joinWithin(lines, "\n", limit-len(aboutSecrets))
}

// joinWithin joins the first items that fit whole in limit bytes, and counts the rest.
func joinWithin(items []string, separator string, limit int) string {
	if whole := strings.Join(items, separator); len(whole) <= limit {
		return whole
	}
	const roomForCount = 20
	text, count := "", 0
	for len(text)+len(items[count])+len(separator)+roomForCount <= limit {
		text += items[count] + separator
		count++
	}
	return fmt.Sprintf("%s(and %d more)", text, len(items)-count)
}
