package capability

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/internal/store/plainjson"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	httpName = "http"
	// MaxHTTPBody is what a Caller's Network should bound a response to.
	MaxHTTPBody = 8 << 20
)

//go:embed http.json
var httpDefinition []byte

var httpListing = sync.OnceValue(func() *Listing {
	var definition struct {
		protocol.Capability
		Response json.RawMessage `json:"response"`
	}
	if err := json.Unmarshal(httpDefinition, &definition); err != nil {
		panic(err) // it is part of the program
	}
	definition.Name, definition.Source = httpName, protocol.SourceBuiltin
	for i := range definition.Tools {
		definition.Tools[i].OutputSchema = definition.Response
	}
	return newListing(definition.Capability)
})

// httpSource is the built-in capability. Its two tools differ only in their schemas.
type httpSource struct{}

type httpResult struct {
	Status     int               `json:"status"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
	BodyBase64 []byte            `json:"bodyBase64,omitempty"`
	URL        string            `json:"url"`
}

func (httpSource) listing(context.Context) *Listing        { return httpListing() }
func (httpSource) ready(context.Context) (*Listing, error) { return httpListing(), nil }

func (httpSource) call(ctx context.Context, from Caller, _ string, arguments json.RawMessage) (json.RawMessage, error) {
	request, err := httpRequest(ctx, arguments)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: from.Network}).Do(request)
	if rejection, ok := errors.AsType[*protocol.Error](err); ok {
		return nil, rejection
	}
	if err != nil {
		return nil, toolError(err.Error())
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, toolError(err.Error())
	}
	result := httpResult{Status: response.StatusCode, Headers: map[string]string{}, URL: response.Request.URL.String()}
	for name, values := range response.Header {
		result.Headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	if utf8.Valid(body) {
		result.Body = string(body)
	} else {
		result.BodyBase64 = body
	}
	return plainjson.Marshal(result)
}

func httpRequest(ctx context.Context, arguments json.RawMessage) (*http.Request, error) {
	var asked struct {
		URL, Method, Body string
		Headers           map[string]string
	}
	if err := json.Unmarshal(arguments, &asked); err != nil {
		return nil, protocol.Invalid("arguments", "%v", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, asked.URL, strings.NewReader(asked.Body))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, protocol.Invalid("url", "must be a whole http:// or https:// URL, not %.200q", asked.URL)
	}
	if asked.Method != "" {
		request.Method = strings.ToUpper(asked.Method)
	}
	if request.Method == http.MethodConnect || strings.Trim(request.Method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
		return nil, protocol.Invalid("method", "must be one such as GET or POST, not %.40q", asked.Method)
	}
	for name, value := range asked.Headers {
		request.Header.Set(name, value)
	}
	return request, nil
}
