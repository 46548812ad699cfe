// Package client is the Go SDK for an Agent Spaces server.
//
// When the server refuses a request, the error is a *protocol.Error, which
// errors.As finds. An operation that fails is no error: its event says so.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// ErrNoAPIKey means that New found no key that may be sent to the server.
var ErrNoAPIKey = errors.New("no API key")

// Options say which server to use. Every field is optional.
type Options struct {
	// BaseURL defaults to $AGENT_SPACES_BASE_URL, then to the address of the
	// local server, then to http://127.0.0.1:3000.
	BaseURL string
	// APIKey defaults to $AGENT_SPACES_API_KEY, then to the key that the local
	// server saved. The saved key is never sent to another address.
	APIKey string
	// DataDir is the local server's data directory. It defaults to
	// $AGENT_SPACES_DATA_DIR, then to where `spaces serve` keeps it.
	DataDir string
	// HTTPClient should have no Timeout, since a run takes as long as its
	// commands do. Bound a call with its context. A timeout is not retried.
	HTTPClient *http.Client
	// RetryFor is how long a call may spend waiting between tries: 2 minutes by
	// default, and no retries if negative. A 429 is retried for all that time, and
	// a server that is down gets five tries. No retry carries anything out twice.
	RetryFor time.Duration
}

// A Client calls one server. Its methods may run at once.
type Client struct {
	baseURL  string
	apiKey   string
	http     *http.Client
	retryFor time.Duration
	// fileUser is set by FilesAs.
	fileUser protocol.User
}

// New returns a client. It makes no request.
func New(options Options) (*Client, error) {
	baseURL := strings.TrimSpace(cmp.Or(options.BaseURL, os.Getenv("AGENT_SPACES_BASE_URL")))
	apiKey := strings.TrimSpace(cmp.Or(options.APIKey, os.Getenv("AGENT_SPACES_API_KEY")))
	var local localServer
	if baseURL == "" || apiKey == "" {
		local = findLocalServer(options.DataDir)
	}
	base, err := parseBaseURL(cmp.Or(baseURL, local.url, "http://127.0.0.1:3000"))
	if err != nil {
		return nil, err
	}
	direct := apiKey == "" && local.isAt(base)
	if direct {
		base, apiKey = local.url, local.key
	}
	if apiKey == "" {
		return nil, fmt.Errorf("%w for %s; set AGENT_SPACES_API_KEY, or start a local server with: spaces serve",
			ErrNoAPIKey, base)
	}
	return &Client{
		baseURL: base, apiKey: apiKey, http: newHTTPClient(options.HTTPClient, direct),
		retryFor: cmp.Or(options.RetryFor, defaultRetryFor),
	}, nil
}

func parseBaseURL(text string) (string, error) {
	base, err := url.Parse(text)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" ||
		base.User != nil || base.RawQuery != "" || base.Fragment != "" {
		return "", errors.New("the base URL must look like http://127.0.0.1:3000 or https://spaces.example.com")
	}
	return strings.TrimSuffix(strings.TrimRight(base.String(), "/"), "/v1"), nil
}

func newHTTPClient(given *http.Client, direct bool) *http.Client {
	var made http.Client
	if given != nil {
		made = *given
	} else if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		transport := standard.Clone()
		transport.MaxIdleConnsPerHost = transport.MaxIdleConns // there is one host
		if direct {
			transport.Proxy = nil
		}
		made.Transport = transport
	}
	// net/http would carry the key to any other port or subdomain of the host.
	made.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &made
}

const mediaJSON = "application/json"

type request struct {
	method string
	// path is escaped, and follows "/v1".
	path  string
	query url.Values
	// payload is sent as JSON. Without one, body is sent as contentType.
	payload        any
	body           io.Reader
	contentType    string
	accept         string
	idempotencyKey string
	// once is for a deletion by name or an upload, whose repeat would fail or undo a newer thing.
	once bool
}

type envelope[T any] struct {
	Data  *T              `json:"data"`
	Error *protocol.Error `json:"error"`
	Meta  struct {
		HasMore bool `json:"hasMore"`
	} `json:"meta"`
}

// send makes one try, and returns a successful response, whose body the caller closes.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	if r.payload != nil {
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false) // escapes would count against the size limit
		if err := encoder.Encode(r.payload); err != nil {
			return nil, err
		}
		r.body, r.contentType = &encoded, mediaJSON
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.baseURL+"/v1"+r.path, r.body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Authorization", "Bearer "+c.apiKey)
	req.Header.Set("Accept", cmp.Or(r.accept, mediaJSON))
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	if r.idempotencyKey != "" {
		req.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	response, err := c.http.Do(req)
	if err != nil {
		return nil, connectionError(err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	return nil, statusError(response, c.responseError(response))
}

// responseError reads and closes an error response.
func (c *Client) responseError(response *http.Response) error {
	defer response.Body.Close()
	var answer envelope[json.RawMessage]
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer) == nil && answer.Error != nil &&
		answer.Error.Code != "" {
		return answer.Error
	}
	return c.unexpectedResponse(response)
}

// unexpectedResponse reports an answer that a proxy or some other program gave.
func (c *Client) unexpectedResponse(response *http.Response) error {
	return fmt.Errorf(
		"%s answered with status %d and type %q, which is not what an Agent Spaces server sends; check the base URL",
		c.baseURL, response.StatusCode, response.Header.Get("Content-Type"))
}

func exchange[T any](ctx context.Context, c *Client, r request) (envelope[T], error) {
	return withRetries(ctx, c, r, func(r request) (envelope[T], error) { return exchangeOnce[T](ctx, c, r) })
}

func exchangeOnce[T any](ctx context.Context, c *Client, r request) (answer envelope[T], err error) {
	response, err := c.send(ctx, r)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, connectionError(fmt.Errorf("read the server's answer: %w", err))
	}
	if json.Unmarshal(body, &answer) != nil || answer.Data == nil {
		return answer, c.unexpectedResponse(response)
	}
	return answer, nil
}

func call[T any](ctx context.Context, c *Client, r request) (data T, err error) {
	answer, err := exchange[T](ctx, c, r)
	if err != nil {
		return data, err
	}
	return *answer.Data, nil
}

// segment escapes text as one element of a path, which no router will resolve
// as "." or "..".
func segment(text string) string {
	if text == "." || text == ".." {
		return "/" + strings.Repeat("%2E", len(text))
	}
	return "/" + url.PathEscape(text)
}
