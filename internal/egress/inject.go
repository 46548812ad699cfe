package egress

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxPlaceholders keeps a short request from growing into a huge one.
const maxPlaceholders = 32

var errTooManyPlaceholders = fmt.Errorf("the request holds over %d placeholders of secrets", maxPlaceholders)

// An injection is what was done to one request.
type injection struct {
	secrets      []Secret
	placeholders []string
	// used names the secrets whose values the request now holds.
	used []string
	// credentials pairs each Basic credential as it is now with what it was.
	credentials []replacement
	count       int
}

// inject puts the secrets' values in place of their placeholders, in a request's header values and query, and
// sets their headers. It touches nothing else. After an error the request must not be sent.
func inject(request *http.Request, secrets []Secret) (*injection, error) {
	in := &injection{secrets: secrets}
	for _, secret := range secrets {
		in.placeholders = append(in.placeholders, Placeholder(secret.Name))
	}
	request.URL.RawQuery = in.substitute(request.URL.RawQuery, escapeQuery)
	for _, values := range request.Header {
		for i, value := range values {
			values[i] = in.substituteHeader(value)
		}
	}
	if in.count > maxPlaceholders {
		return nil, errTooManyPlaceholders
	}
	for _, secret := range secrets {
		if _, template, ok := strings.Cut(secret.Header, ":"); ok {
			request.Header.Set(secret.HeaderName(), strings.ReplaceAll(strings.TrimSpace(template), "{}", secret.Value))
			in.used = append(in.used, secret.Name)
		}
	}
	slices.Sort(in.used)
	in.used = slices.Compact(in.used)
	return in, nil
}

func (in *injection) substituteHeader(value string) string {
	scheme, encoded, _ := strings.Cut(value, " ")
	encoded = strings.TrimSpace(encoded)
	credential, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return in.substitute(value, verbatim)
	}
	changed := in.substitute(string(credential), verbatim)
	if changed == string(credential) {
		return value
	}
	changed = base64.StdEncoding.EncodeToString([]byte(changed))
	in.credentials = append(in.credentials, replacement{changed, encoded})
	return scheme + " " + changed
}

// substitute makes one pass, so a value that holds another secret's placeholder stays as it is.
func (in *injection) substitute(text string, escape func(string) string) string {
	var pairs []string
	for i, secret := range in.secrets {
		if found := strings.Count(text, in.placeholders[i]); found > 0 {
			pairs = append(pairs, in.placeholders[i], escape(secret.Value))
			in.used = append(in.used, secret.Name)
			in.count += found
		}
	}
	if len(pairs) == 0 || in.count > maxPlaceholders {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func verbatim(value string) string { return value }

// escapeQuery writes a space as %20, since only some servers read + as one.
func escapeQuery(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }
