package egress

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

// A roundTripper is a function as an http.RoundTripper.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// exchange sends a request to a connection's host. If that is a host of secrets, the request gets their values,
// and the response and any error lose them. Every request that can hold a value passes here.
func (g *Gate) exchange(conn *trackedConn, original *http.Request, send roundTripper) (*http.Response, error) {
	if !conn.intercepted {
		return send(original)
	}
	ctx := original.Context()
	secrets, err := g.readSecrets(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, g.refuseSecrets(conn.target, err)
	}
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(secret Secret) bool {
		return !policy.HostsCover(secret.Hosts, conn.host, conn.port)
	})
	sent := secrets
	if _, vouched := g.dialer.config.Hosts[conn.host]; original.URL.Scheme != "https" && !vouched {
		sent = nil
	}
	var hide *redactor
	request := original.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error { // it runs before the caller's own
			hide.header(http.Header(header))
			return nil
		},
	}))
	request.Trailer = original.Trailer // which is filled in at the end of the body
	injected, err := inject(request, sent)
	if err != nil {
		return nil, g.refuseSecrets(conn.target, err)
	}
	hide = newRedactor(secrets, injected.credentials)
	acceptOnlyGzip(request.Header)
	declineH2C(request.Header)
	for _, name := range injected.used {
		g.space.Audit(protocol.AuditEntry{
			Kind: protocol.AuditSecret, Outcome: protocol.OutcomeAllowed, Action: "send",
			Target: conn.String(), Secret: name,
		})
	}
	response, err := send(request)
	if err != nil {
		return nil, errors.New(hide.text(withoutAddresses(err).Error())) // it may quote the server
	}
	response.Request = original
	if err := redactResponse(response, hide); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, nil
}

// refuseSecrets audits why a request to a host of secrets was not sent, and returns that.
func (g *Gate) refuseSecrets(to target, why error) error {
	g.space.Audit(protocol.AuditEntry{
		Kind: protocol.AuditSecret, Outcome: protocol.OutcomeDenied, Action: "send",
		Target: to.String(), Reason: why.Error(),
	})
	return why
}

// acceptOnlyGzip keeps the response in an encoding that can be searched. A part of a gzip stream cannot be.
func acceptOnlyGzip(header http.Header) {
	accepted := strings.ToLower(strings.Join(header.Values("Accept-Encoding"), ","))
	switch {
	case strings.Contains(accepted, "gzip") && header.Get("Range") == "":
		header.Set("Accept-Encoding", "gzip")
	case accepted != "":
		header.Set("Accept-Encoding", "identity")
	}
}

// declineH2C keeps a connection from turning into HTTP/2, whose requests and replies would pass unread.
func declineH2C(header http.Header) {
	if strings.Contains(strings.ToLower(header.Get("Upgrade")), "h2") {
		header.Del("Upgrade")
		header.Del("Connection")
	}
}

// redactResponse redacts the head, the trailers and a text body, which is then uncompressed and of unknown length.
func redactResponse(response *http.Response, hide *redactor) error {
	text := isText(response.Header.Get("Content-Type"))
	response.Status = hide.text(response.Status)
	hide.header(response.Header)
	hide.header(response.Trailer)
	if response.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	raw := response.Body
	body := &redactedBody{response: response, hide: hide, reader: raw, Closer: raw}
	empty := response.Body == http.NoBody || response.ContentLength == 0 || response.Request.Method == http.MethodHead
	if response.Body != http.NoBody {
		response.Body = body
	}
	if !text || empty || response.StatusCode == http.StatusNotModified {
		return nil
	}
	encoding := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ","))
	ahead := &readAhead{body: raw, buffer: newPipeBuffer()}
	body.reader, body.Closer = ahead, ahead
	switch encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		if response.StatusCode == http.StatusPartialContent {
			return errors.New("the reply is a range of gzipped text, which cannot be searched for secrets")
		}
		body.reader = gunzip(body.reader)
		response.Header.Del("Content-Encoding")
	default:
		return fmt.Errorf("the reply is text in the encoding %.80q, which cannot be searched for secrets", encoding)
	}
	body.reader = &redactingReader{redactor: hide, in: body.reader}
	response.Header.Del("Content-Length")
	response.ContentLength, response.TransferEncoding = -1, []string{"chunked"}
	return nil
}

// isText reports whether a body of this Content-Type is redacted. One with no type is.
func isText(contentType string) bool {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	kind, subtype, _ := strings.Cut(strings.TrimSpace(mediaType), "/")
	if strings.HasPrefix(subtype, "grpc") || strings.HasPrefix(subtype, "connect+") {
		return false // its messages carry their lengths, even when they are JSON
	}
	endings := []string{
		"json", "jsonl", "jsonlines", "json-seq", "xml", "script", "yaml", "toml", "urlencoded", "graphql",
	}
	return kind == "" || kind == "text" || kind == "message" ||
		slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(subtype, ending) })
}

// gunzip reads nothing until it is read, so the response's head does not wait for its body.
func gunzip(compressed io.Reader) io.Reader {
	return lazyReader(sync.OnceValues(func() (io.Reader, error) { return gzip.NewReader(compressed) }))
}

type lazyReader func() (io.Reader, error)

func (open lazyReader) Read(p []byte) (int, error) {
	reader, err := open()
	if err != nil {
		return 0, err
	}
	return reader.Read(p)
}

// A redactedBody redacts its response's trailers, which arrive with its end, and its own errors.
type redactedBody struct {
	io.Closer
	reader   io.Reader
	response *http.Response
	hide     *redactor
}

func (b *redactedBody) Read(p []byte) (int, error) {
	n, err := b.reader.Read(p)
	if errors.Is(err, io.EOF) {
		b.hide.header(b.response.Trailer)
	} else if err != nil {
		err = errors.New(b.hide.text(withoutAddresses(err).Error()))
	}
	return n, err
}
