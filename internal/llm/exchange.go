package llm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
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
var httpClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (m *model) newRequest(ctx context.Context, method, path string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, m.address.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "agent-spaces")
	name, value := "Authorization", "Bearer "+m.endpoint.APIKey
	if m.provider.messagesAPI {
		request.Header.Set("Anthropic-Version", messagesVersion)
		name, value = "X-Api-Key", m.endpoint.APIKey
	}
	if m.endpoint.APIKey != "" {
		request.Header.Set(name, value)
	}
	return request, nil
}

// run sends the request once and reads the reply into the draft. An error that
// is not a *failure would only come again.
func (a *attempt) run(ctx context.Context) error {
	path, build, read := "chat/completions", a.completionRequest, a.readCompletion
	if a.provider.messagesAPI {
		path, build, read = "v1/messages", a.messagesRequest, a.readMessage
	}
	body, err := json.Marshal(build())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(a.endpoint.Stall, func() { cancel(errStalled) })
	defer stall.Stop()
	request, err := a.newRequest(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		response.Body = &watchedBody{ReadCloser: response.Body, alive: func() { stall.Reset(a.endpoint.Stall) }}
		if err = checkResponse(response); err == nil {
			err = read(response)
		}
	}
	_, described := errors.AsType[*failure](err)
	switch {
	case err == nil && a.stop == "":
		return &failure{message: "the reply broke off before its end"}
	case err == nil, described, errors.Is(err, errTooLong):
		return err
	case errors.Is(context.Cause(ctx), errStalled):
		return fmt.Errorf("%w for %s", errStalled, a.endpoint.Stall)
	}
	return &failure{message: withoutURL(err).Error(), cause: err}
}

// checkResponse returns the failure in anything but a stream.
func checkResponse(response *http.Response) error {
	if response.StatusCode == http.StatusOK && strings.Contains(response.Header.Get("Content-Type"), "event-stream") {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	f := parseFailure(body)
	f.retryAfter = parseRetryAfter(response.Header)
	switch {
	case response.StatusCode != http.StatusOK:
		f.status = response.StatusCode
	case len(body) > 0 && !bytes.Contains(body, []byte(`"error"`)):
		f.status, f.message = http.StatusOK, "the answer is not a stream of events"
	}
	return f
}

// A watchedBody reports each sign of life, and ends a stream that goes on for too long.
type watchedBody struct {
	io.ReadCloser
	alive func()
	size  int
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.alive()
	if w.size += n; w.size > maxStreamBytes {
		return n, errTooLong
	}
	return n, err
}
