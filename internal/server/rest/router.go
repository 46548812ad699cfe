package rest

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

// find returns the route for a request, and sets the request's path values.
//
// http.ServeMux will not do: it answers a path that holds ".." or "//" with a
// redirect, which would turn a file path into a request for another resource.
func (s *server) find(w http.ResponseWriter, r *http.Request) (*route, error) {
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	path := r.URL.EscapedPath()
	var allowed []string
	for i := range s.routes {
		route := &s.routes[i]
		if !match(route.pattern, path, func(string, string) {}) {
			continue
		}
		if route.method == method || route.method == anyMethod {
			match(route.pattern, path, r.SetPathValue)
			return route, nil
		}
		allowed = append(allowed, route.method)
	}
	if allowed == nil {
		return nil, protocol.Errorf(protocol.CodeNotFound, "no route is at %.200q; see /v1/docs", r.URL.Path)
	}
	slices.Sort(allowed)
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return nil, protocol.Errorf(protocol.CodeMethodNotAllowed,
		"%.20s is not allowed here; use %s", r.Method, strings.Join(allowed, " or "))
}

// match compares an escaped path with a pattern, where {name} is one segment
// and {name...} is the rest. Only a {path...} may be empty. A last slash makes no difference.
func match(pattern, path string, found func(name, value string)) bool {
	for pattern != "" {
		var want, segment string
		want, pattern, _ = strings.Cut(pattern, "/")
		if name, ok := strings.CutSuffix(want, "...}"); ok {
			found(name[1:], unescape(path))
			return path != "" || name == "{path"
		}
		segment, path, _ = strings.Cut(path, "/")
		if strings.HasPrefix(want, "{") && segment != "" {
			found(strings.Trim(want, "{}"), unescape(segment))
		} else if segment != want {
			return false
		}
	}
	return path == ""
}

// unescape cannot fail on what URL.EscapedPath returns.
func unescape(escaped string) string {
	text, _ := url.PathUnescape(escaped)
	return text
}
