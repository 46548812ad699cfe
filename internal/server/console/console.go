// Package console serves the web console: static pages that poll the HTTP API as any other client may, so the
// server keeps nothing for them but a session. They are plain ES modules, embedded as they are. Their small
// renderer changes only the nodes that differ and parses no markup, so text from a space cannot become HTML.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed assets
var files embed.FS

const assetsPath = "/console/assets/"

// pagePolicy lets the console load and reach nothing but this server. Trusted
// Types make the browser refuse innerHTML and its kin, should one ever slip in.
const pagePolicy = "default-src 'none'; script-src 'self'; " +
	"style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// framePolicy is for the page that shows the HTML and SVG that a space made. It
// has an origin of its own, even when opened alone, and loads nothing but its
// script. Tables and plots need their inline styles.
const framePolicy = "sandbox allow-scripts; default-src 'none'; " +
	"script-src 'self'; style-src 'unsafe-inline'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

// mediaTypes does not come from package mime, where the machine's own tables can change it.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the console's page at / and its files under /console/assets/.
// None of them is secret, so it needs no key.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, assetsPath)
	if r.URL.Path == "/" {
		name = "index.html"
	}
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", mediaTypes[path.Ext(name)])
	if name == "frame.html" {
		header.Set("Content-Security-Policy", framePolicy)
	} else {
		header.Set("Content-Security-Policy", pagePolicy)
	}
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	// The modules of two versions must never mix, so each is checked on every load.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
