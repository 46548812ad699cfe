package preview

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
)

// A Relay is a reverse proxy to a port, under a path of the API's origin. It keeps the program from acting as
// that origin.
type Relay struct {
	Space space.Space
	Port  int
	// Prefix is the escaped path, with no last slash, that stands for the port's root.
	Prefix       string
	StallTimeout time.Duration
}

// Serve proxies one request. After an error, the caller sends the response if nothing has been sent, and
// otherwise aborts the connection.
func (p Relay) Serve(w http.ResponseWriter, r *http.Request) (Sent, error) {
	conn, err := p.Space.Ports().Dial(r.Context(), p.Port)
	if err != nil {
		return Sent{}, err
	}
	// The prefix is stripped by its number of segments, since the request may have escaped it in another way.
	depth, path := strings.Count(p.Prefix, "/")+1, "/"
	if segments := strings.SplitN(rawPath(r), "/", depth+1); len(segments) > depth {
		path += segments[depth]
	}
	headers := sharedOrigin{prefix: p.Prefix, programHost: programHost(p.Port)}
	return exchange{conn: conn, port: p.Port, path: path, headers: headers, stallTimeout: p.StallTimeout}.run(w, r)
}

// programHost is the Host that a program sees. Development servers refuse others.
func programHost(port int) string { return fmt.Sprint(localhost, ":", port) }

// rawPath is the path as it was sent. URL.EscapedPath escapes some paths anew.
func rawPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return "/" + strings.TrimPrefix(r.URL.EscapedPath(), "/")
}
