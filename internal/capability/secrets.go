package capability

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/config"
)

// minSecretLength keeps values such as 1 and true from being hidden wherever they occur.
const minSecretLength = 6

// expandVariables fills each ${NAME} in a server's env and headers from this process's
// variables. Other MCP hosts also write ${env:NAME} and ${NAME:-default}.
func expandVariables(server config.MCPServer) (_ config.MCPServer, err error) {
	reference := regexp.MustCompile(`\$\{(?:env:)?(\w+)(:-[^}]*)?\}`)
	server.Env, server.Headers = maps.Clone(server.Env), maps.Clone(server.Headers)
	for _, values := range []map[string]string{server.Env, server.Headers} {
		for name, value := range values {
			values[name] = reference.ReplaceAllStringFunc(value, func(found string) string {
				parts := reference.FindStringSubmatch(found)
				value, set := os.LookupEnv(parts[1])
				if fallback, given := strings.CutPrefix(parts[2], ":-"); given {
					return cmp.Or(value, fallback)
				}
				if !set {
					err = fmt.Errorf("its configuration uses %s, which is not set", found)
				}
				return value
			})
		}
	}
	return server, err
}

// A redactor hides the values of a server's settings in its output.
type redactor struct {
	// all hides every value, and credentials only those whose names suggest a secret.
	all, credentials *strings.Replacer
}

func newRedactor(server config.MCPServer) redactor {
	server, _ = expandVariables(server) // what is not set cannot show
	credentialName := regexp.MustCompile(`(?i)key|token|secret|passw|credential|auth|cookie|_pat$|_dsn$`)
	var all, credentials []string
	for _, values := range []map[string]string{server.Env, server.Headers} {
		for name, value := range values {
			found := []string{value}
			_, token, ok := strings.Cut(value, " ")
			if ok && strings.HasSuffix(strings.ToLower(name), "authorization") {
				found = append(found, token)
			}
			all = append(all, found...)
			if credentialName.MatchString(name) {
				credentials = append(credentials, found...)
			}
			credentials = append(credentials, passwordIn(value))
		}
	}
	if endpoint, err := url.Parse(server.URL); err == nil { // hosted servers put keys in each part
		all = append(all, endpoint.RawQuery, endpoint.EscapedPath(), endpoint.User.Username(), passwordIn(server.URL))
	}
	return redactor{redactingReplacer(append(all, credentials...)), redactingReplacer(credentials)}
}

func passwordIn(address string) (password string) {
	if parsed, err := url.Parse(address); err == nil {
		password, _ = parsed.User.Password()
	}
	return password
}

func redactingReplacer(values []string) *strings.Replacer {
	slices.SortFunc(values, func(instance, b string) int { return cmp.Compare(len(b), len(instance)) })
	var pairs []string
	for _, value := range values {
		if len(value) >= minSecretLength {
			pairs = append(pairs, value, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...)
}

// inText is for errors and logs.
func (s redactor) inText(text string) string { return s.all.Replace(text) }

// inData is for results, which may rightly hold a setting such as a directory.
func (s redactor) inData(text string) string { return s.credentials.Replace(text) }

// inValue is inData for each string in a copy of decoded JSON.
func (s redactor) inValue(value any) any {
	switch value := value.(type) {
	case string:
		return s.inData(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = s.inValue(item)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(value))
		for name, member := range value {
			members[s.inData(name)] = s.inValue(member)
		}
		return members
	}
	return value
}
