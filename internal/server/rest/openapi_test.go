package rest_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agent-spaces/spaces/protocol"
)

// A spec is an OpenAPI document, judged by a validator that had no part in making it.
type spec struct {
	Paths map[string]map[string]struct {
		Security  []any
		Responses map[string]struct {
			Content map[string]struct{ Schema *jsonschema.Schema }
		}
	}
	Components struct{ Schemas map[string]*jsonschema.Schema }

	// patterns match the requests for each path.
	patterns map[string]*regexp.Regexp
	// resolved maps a schema to its validator, which takes longer to make than most requests do.
	resolved sync.Map
}

// loaded holds the first server's document, since all have the same.
var loaded atomic.Pointer[spec]

func loadSpec(t *testing.T, baseURL string) *spec {
	if document := loaded.Load(); document != nil {
		return document
	}
	response, err := http.Get(baseURL + "/v1/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	document := &spec{patterns: map[string]*regexp.Regexp{}}
	err = json.Unmarshal([]byte(strings.ReplaceAll(string(text), "#/components/schemas/", "#/$defs/")), document)
	if err != nil {
		t.Fatal(err)
	}
	// The document lets responses grow. This server's must hold nothing beyond it.
	for _, schema := range document.Components.Schemas {
		if schema.Properties != nil {
			schema.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
		}
	}
	for path := range document.Paths {
		pattern := placeholder.ReplaceAllString(
			strings.NewReplacer("/{path}", "(/.*)?", "/{name}", "/.+").Replace(path), "[^/]+")
		document.patterns[path] = regexp.MustCompile("^" + pattern + "/?$")
	}
	loaded.Store(document)
	return document
}

func (s *spec) resolve(schema *jsonschema.Schema) (*jsonschema.Resolved, error) {
	if known, ok := s.resolved.Load(schema); ok {
		return known.(*jsonschema.Resolved), nil
	}
	resolved, err := (&jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: s.Components.Schemas}).Resolve(nil)
	if err == nil {
		s.resolved.Store(schema, resolved)
	}
	return resolved, err
}

func (s *spec) validate(schema *jsonschema.Schema, text []byte) error {
	resolved, err := s.resolve(schema)
	if err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	return resolved.Validate(value)
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

func (s *spec) check(t *testing.T, response *http.Response, body []byte) {
	t.Helper()
	request := response.Request
	for path, methods := range s.Paths {
		operation, ok := methods[strings.ToLower(request.Method)]
		if !ok || !s.patterns[path].MatchString(request.URL.EscapedPath()) {
			continue
		}
		mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
		media, ok := operation.Responses[strconv.Itoa(response.StatusCode)].Content[mediaType]
		if !ok {
			t.Errorf("%s %s: %d as %s is not in the OpenAPI document",
				request.Method, path, response.StatusCode, mediaType)
		} else if mediaType == "application/json" && media.Schema != nil {
			if err := s.validate(media.Schema, body); err != nil {
				t.Errorf("%s %s: %.300s departs from the OpenAPI document: %.1000v", request.Method, path, body, err)
			}
		}
		return
	}
	if response.StatusCode < 400 && request.Method != http.MethodHead {
		t.Errorf("%s %s is not in the OpenAPI document", request.Method, request.URL.Path)
	}
}

func TestTheDocumentCoversEveryRouteAndSaysWhichNeedAKey(t *testing.T) {
	u := start(t).withKey("")
	var got []string
	for path, methods := range u.spec.Paths {
		for method, operation := range methods {
			method = strings.ToUpper(method)
			status := u.send(method+" "+placeholder.ReplaceAllString(path, "docs.js"), "").status
			if want := map[bool]int{true: 200, false: 401}[operation.Security == nil]; status != want {
				t.Errorf("%s %s without a key: got %d, want %d", method, path, status, want)
			}
			got = append(got, fmt.Sprint(path, " ", method, " ", status))
		}
	}
	slices.Sort(got)
	want := []string{
		"/health GET 200", "/health/ready GET 200", "/metrics GET 401",
		"/v1/builds POST 401", "/v1/builds/cache DELETE 401",
		"/v1/capabilities GET 401", "/v1/capabilities POST 401", "/v1/capabilities/{name} GET 401",
		"/v1/capabilities/{name}/calls/{call} POST 401",
		"/v1/docs GET 200", "/v1/docs/{asset} GET 200", "/v1/images GET 401", "/v1/images/{name} DELETE 401",
		"/v1/openapi.json GET 200", "/v1/runs GET 401", "/v1/runs POST 401",
		"/v1/secrets GET 401", "/v1/secrets/{name} DELETE 401", "/v1/secrets/{name} PUT 401",
		"/v1/spaces GET 401", "/v1/spaces POST 401",
		"/v1/spaces/{id} DELETE 401", "/v1/spaces/{id} GET 401",
		"/v1/spaces/{id} PATCH 401", "/v1/spaces/{id}/audit GET 401",
		"/v1/spaces/{id}/desktop POST 401", "/v1/spaces/{id}/directories/{path} PUT 401",
		"/v1/spaces/{id}/extend POST 401",
		"/v1/spaces/{id}/files/{path} DELETE 401",
		"/v1/spaces/{id}/files/{path} GET 401", "/v1/spaces/{id}/files/{path} PUT 401",
		"/v1/spaces/{id}/fork POST 401", "/v1/spaces/{id}/kernels GET 401",
		"/v1/spaces/{id}/kernels/{context} DELETE 401", "/v1/spaces/{id}/kernels/{context}/fork POST 401",
		"/v1/spaces/{id}/move POST 401", "/v1/spaces/{id}/pause POST 401",
		"/v1/spaces/{id}/ports/{port}/{path} DELETE 401", "/v1/spaces/{id}/ports/{port}/{path} GET 401",
		"/v1/spaces/{id}/ports/{port}/{path} PATCH 401",
		"/v1/spaces/{id}/ports/{port}/{path} POST 401",
		"/v1/spaces/{id}/ports/{port}/{path} PUT 401", "/v1/spaces/{id}/previews POST 401",
		"/v1/spaces/{id}/processes GET 401", "/v1/spaces/{id}/processes POST 401",
		"/v1/spaces/{id}/processes/{process} DELETE 401", "/v1/spaces/{id}/processes/{process} GET 401",
		"/v1/spaces/{id}/processes/{process}/attach GET 401", "/v1/spaces/{id}/processes/{process}/input POST 401",
		"/v1/spaces/{id}/processes/{process}/output GET 401", "/v1/spaces/{id}/processes/{process}/signal POST 401",
		"/v1/spaces/{id}/runs GET 401", "/v1/spaces/{id}/runs POST 401",
		"/v1/spaces/{id}/runs/{run} GET 401", "/v1/spaces/{id}/runs/{run}/attach GET 401",
		"/v1/spaces/{id}/runs/{run}/cancel POST 401", "/v1/spaces/{id}/runs/{run}/resume POST 401",
		"/v1/spaces/{id}/runs/{run}/signal POST 401",
		"/v1/spaces/{id}/search POST 401",
		"/v1/spaces/{id}/sessions GET 401", "/v1/spaces/{id}/sessions/{session} DELETE 401",
		"/v1/spaces/{id}/snapshots POST 401", "/v1/spaces/{id}/stat/{path} GET 401",
		"/v1/spaces/{id}/tools POST 401", "/v1/spaces/{id}/usage GET 401", "/v1/spaces/{id}/watch/{path} GET 401",
		"/v1/tasks GET 401", "/v1/tasks POST 401", "/v1/tasks/{id} GET 401",
		"/v1/tasks/{id}/cancel POST 401", "/v1/tasks/{id}/events GET 401",
		"/v1/tasks/{id}/resume POST 401", "/v1/tools GET 401",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestTheDocumentAndTheServerAgreeOnOperations(t *testing.T) {
	u, oneShot := start(t), &jsonschema.Schema{Ref: "#/$defs/OneShot"}
	for operation, valid := range map[string]bool{
		`{"type":"message","content":"a"}`:                                            true,
		`{"type":"createFile","path":"a","content":""}`:                               true,
		`{"type":"readFile","path":"a","encoding":"base64"}`:                          true,
		`{"type":"editFile","path":"a","edits":[{"oldContent":"a","newContent":""}]}`: true,
		`{"type":"deleteFile","path":"a"}`:                                            true,
		`{"type":"shell","command":"true","cwd":"nope","env":{"A":"b"},"timeout":9}`:  true,
		`{"type":"code","code":"1","language":"python","context":"a","timeout":9}`:    true,
		`{"type":"code","code":"1","cwd":"a"}`:                                        false,
		`{"type":"createFile","path":"a"}`:                                            false,
		`{"type":"shell","command":"true","path":"a"}`:                                false,
		`{"type":"editFile","path":"a","edits":[]}`:                                   false,
		`{"type":"dance"}`: false,
	} {
		body := `{"operations":[` + operation + `]}`
		err := u.spec.validate(oneShot, []byte(body))
		if got := u.send("POST /v1/runs", body); (err == nil) != valid || (got.status == 201) != valid {
			t.Errorf("%s: the document says %v, and the server %s", operation, err, got.text)
		}
	}
}

func TestTheDocsPageNeedsNoOtherHost(t *testing.T) {
	u := start(t).withKey("")
	links := regexp.MustCompile(`(?:src|href)="([^"]+)"`).
		FindAllStringSubmatch(u.expect(200, "GET /v1/docs", "").text, -1)
	if len(links) < 3 {
		t.Fatalf("got %v", links)
	}
	for _, link := range links {
		if link[1] == "data:," {
			continue
		}
		if !strings.HasPrefix(link[1], "/v1/") {
			t.Fatalf("the page loads %s", link[1])
		}
		packed := u.expect(200, "GET "+link[1], "")
		plain := u.expect(200, "GET "+link[1], "", "Accept-Encoding", "identity")
		if packed.text == "" || packed.text != plain.text {
			t.Errorf("%s: %d bytes with gzip, %d without", link[1], len(packed.text), len(plain.text))
		}
	}
	u.refused(protocol.CodeNotFound, "asset", "GET /v1/docs/nope.js", "")
}
