package preview

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Lists of headers, in canonical form. A last dash stands for any ending.
var (
	// A program that checks Origin against X-Forwarded-Host would find them at odds.
	neverForwarded = []string{"Expect", "X-Forwarded-", "X-Real-Ip"}
	// These affect more than one origin or one response, or are instructions to a proxy in front of the server.
	neverReturned = []string{
		"Alt-Svc", "Clear-Site-Data", "Nel", "Report-To",
		"Reporting-Endpoints", "Set-Cookie2", "Strict-Transport-Security",
		"X-Accel-Redirect", "X-Accel-Expires", "X-Sendfile", "X-Lighttpd-Send-File", "X-Reproxy-Url",
	}
	// On the API's origin, these would be taken for the API's own.
	notReturnedOnAPI = []string{
		"Access-Control-", "Content-Location", "Idempotent-Replayed",
		"Link", "Refresh", "Service-Worker-Allowed", "Set-Cookie",
		"Www-Authenticate", "X-Request-Id", "X-Run-Id", "X-Space-Id", headerOutsideLocation,
	}
)

// headerOutsideLocation holds a Location that a client must not follow with its API key.
const headerOutsideLocation = "X-Outside-Location"

func drop(header http.Header, names []string) {
	for name := range header {
		// net/http keeps a name that ends in spaces as it came.
		canonical := http.CanonicalHeaderKey(strings.TrimSpace(name))
		if slices.ContainsFunc(names, func(listed string) bool {
			return canonical == listed || strings.HasSuffix(listed, "-") && strings.HasPrefix(canonical, listed)
		}) {
			delete(header, name)
		}
	}
}

// A headerPolicy filters and rewrites headers in both directions, for the origin on which a port is served.
type headerPolicy interface {
	toProgram(http.Header)
	// toClient also takes the escaped path that the program was asked for.
	toClient(header http.Header, path string)
}

// isProgramAddress reports whether an address is one by which a program knows itself.
func isProgramAddress(address *url.URL, programHost string) bool {
	return slices.Contains([]string{localhost, "127.0.0.1", "::1", "0.0.0.0"}, address.Hostname()) &&
		localhost+":"+address.Port() == programHost
}

// ownOrigin is the headerPolicy for a preview, which has an origin to itself.
type ownOrigin struct{ origin, programHost string }

// toProgram makes the preview's own pages look local. Another site's requests
// keep their Origin, so that the program can still refuse them.
func (o ownOrigin) toProgram(header http.Header) {
	for _, name := range []string{"Origin", "Referer"} {
		if rest, ok := strings.CutPrefix(header.Get(name), o.origin); ok && (rest == "" || rest[0] == '/') {
			header.Set(name, "http://"+o.programHost+rest)
		}
	}
}

func (o ownOrigin) toClient(header http.Header, _ string) {
	// With no-referrer, browsers would send the page's own forms with "Origin: null".
	header.Set("Referrer-Policy", "same-origin")
	// This keeps two previews from joining by document.domain.
	header.Set("Origin-Agent-Cluster", "?1")
	for i, cookie := range header["Set-Cookie"] {
		header["Set-Cookie"][i] = withoutDomain(cookie)
	}
	if location, err := url.Parse(header.Get("Location")); err == nil && isProgramAddress(location, o.programHost) {
		header.Set("Location", o.origin+fromPath(location))
	}
}

func withoutDomain(cookie string) string {
	parts := strings.Split(cookie, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, _, _ := strings.Cut(attribute, "=")
		return strings.EqualFold(strings.TrimSpace(name), "domain")
	})
	return strings.Join(append(parts[:1], attributes...), ";")
}

// fromPath returns an address without its scheme and host.
func fromPath(address *url.URL) string {
	rest := url.URL{RawQuery: address.RawQuery, Fragment: address.Fragment, RawFragment: address.RawFragment}
	return "/" + strings.TrimPrefix(address.EscapedPath(), "/") + rest.String()
}

// sharedOrigin is the headerPolicy for a port that is served under a prefix on the API's origin.
type sharedOrigin struct{ prefix, programHost string }

func (sharedOrigin) toProgram(header http.Header) {
	drop(header, []string{"Authorization", "Cookie", "X-Console-Token"})
}

func (s sharedOrigin) toClient(header http.Header, path string) {
	drop(header, notReturnedOnAPI)
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	location := header.Get("Location")
	header.Del("Location")
	if location == "" {
		return
	}
	if confined, ok := s.confine(location, path); ok {
		header.Set("Location", confined)
	} else {
		header.Set(headerOutsideLocation, location)
	}
}

// confine puts a redirect under the prefix. Clients follow one with their key,
// so any other would let a program call the API in their name.
func (s sharedOrigin) confine(location, path string) (string, bool) {
	base, err := url.Parse("http://" + s.programHost + path)
	if err != nil {
		return "", false
	}
	target, err := base.Parse(location)
	if err != nil || !isProgramAddress(target, s.programHost) {
		return "", false
	}
	// Escaped dots and backslashes survive parsing, and some clients resolve them.
	segments := strings.FieldsFunc(target.Path, func(r rune) bool { return r == '/' || r == '\\' })
	return s.prefix + fromPath(target), !slices.Contains(segments, "..")
}
