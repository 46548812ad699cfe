package llm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// maxReplyBytes bounds what is kept of a reply. A stream wraps each token in some hundred bytes more.
	maxReplyBytes  = 4 << 20
	maxStreamBytes = 64 << 20
	maxErrorBytes  = 64 << 10
)

var (
	errTooLong = errors.New("the reply is too long to be a model's")
	errStalled = errors.New("the server went silent")
)

// httpClient follows no redirect, which would take the key along.
var httpClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, OnProxyConnectResponse: checkTunnel, ForceAttemptHTTP2: true,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second,
	},
}

// checkTunnel keeps the status with which a proxy refuses a CONNECT. net/http would give only its text.
func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return &providerError{status: response.StatusCode, message: "from the proxy at " + proxy.Host, foreign: true}
}

// A transport carries one request for an SDK. Retries are ours, since an SDK
// makes none for an error inside a 200, and so is the parsing of errors,
// which each provider words in its own way.
type transport struct {
	// query is that of the base URL, which the SDKs drop.
	query  string
	onRead func()
}

func (t *transport) Do(request *http.Request) (*http.Response, error) {
	request.URL.RawQuery = t.query
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	response.Body = &watchedBody{ReadCloser: response.Body, onRead: t.onRead}
	if err := checkResponse(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// run sends the request once and reads the reply into the draft. An error that
// is not a *providerError is not worth a retry.
func (a *attempt) run(ctx context.Context) error {
	send := a.streamCompletion
	switch {
	case a.provider.api == messagesAPI:
		send = a.streamMessage
	case a.provider.api == responsesAPI, a.provider.api == eitherOpenAI && !a.uses(chatCompletions):
		send = a.streamResponse
	}
	a.pruneHistory()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(a.endpoint.Stall, func() { cancel(errStalled) })
	defer stall.Stop()
	err := send(ctx, &transport{query: a.address.RawQuery, onRead: func() { stall.Reset(a.endpoint.Stall) }})
	_, described := errors.AsType[*providerError](err)
	switch {
	case err == nil && a.stop == "":
		return &providerError{message: "the reply broke off before its end"}
	case err == nil, described, errors.Is(err, errTooLong):
		return err
	case errors.Is(context.Cause(ctx), errStalled):
		return fmt.Errorf("%w for %s", errStalled, a.endpoint.Stall)
	}
	return &providerError{message: withoutURL(err).Error(), cause: err}
}

// checkResponse returns a *providerError unless the response is a stream of events.
func checkResponse(response *http.Response) error {
	if response.StatusCode == http.StatusOK && strings.Contains(response.Header.Get("Content-Type"), "event-stream") {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	f := parseProviderError(body)
	f.retryAfter = cmp.Or(parseRetryAfter(response.Header), f.retryAfter)
	f.final = response.Header.Get("X-Should-Retry") == "false"
	switch {
	case response.StatusCode != http.StatusOK:
		f.status = response.StatusCode
	case len(body) > 0 && !bytes.Contains(body, []byte(`"error"`)):
		f.status, f.message = http.StatusOK, "the answer is not a stream of events"
	}
	return f
}

// A watchedBody calls onRead after each read, and ends a stream that goes on for too long.
type watchedBody struct {
	io.ReadCloser
	onRead func()
	size   int
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.onRead()
	w.size += n
	if w.size > maxStreamBytes {
		return n, errTooLong
	}
	return n, err
}
