package preview

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
)

// A Relay serves a port under a path of an origin that the space must not act for.
type Relay struct {
	Space space.Space
	Port  int
	// Prefix is the escaped path, with no last slash, that stands for the port's root.
	Prefix       string
	StallTimeout time.Duration
}

// Serve passes on one request. After an error, the caller answers if nothing
// has been sent, and otherwise breaks the connection.
func (p Relay) Serve(w http.ResponseWriter, r *http.Request) (Sent, error) {
	conn, err := p.Space.Ports().Dial(r.Context(), p.Port)
	if err != nil {
		return Sent{}, err
	}
	// The prefix is counted off, since the request may have escaped it in another way.
	depth, path := strings.Count(p.Prefix, "/")+1, "/"
	if segments := strings.SplitN(rawPath(r), "/", depth+1); len(segments) > depth {
		path += segments[depth]
	}
	site := sharedOrigin{prefix: p.Prefix, inner: innerHost(p.Port)}
	return exchange{conn: conn, port: p.Port, path: path, site: site, patience: p.StallTimeout}.run(w, r)
}

// innerHost is the Host that a program sees. Development servers refuse others.
func innerHost(port int) string { return fmt.Sprint(localhost, ":", port) }

// rawPath is the path as it was sent. URL.EscapedPath escapes some paths anew.
func rawPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return "/" + strings.TrimPrefix(r.URL.EscapedPath(), "/")
}
