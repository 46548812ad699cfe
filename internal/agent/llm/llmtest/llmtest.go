// Package llmtest plays a model provider from a script, behind real HTTP. Like
// a real one, it demands its key and rejects a malformed history.
package llmtest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm"
)

// Key is the key that a Server demands.
const Key = "sk-scripted-4f9c2b7e1d"

// The usage that every reply reports.
const (
	InputTokens  = 100
	CachedTokens = 40
	OutputTokens = 20
)

const modelName = "scripted"

// A Format is a wire format.
type Format string

// The formats. OpenAI is chat completions alone, as most servers have it. Responses is OpenAI itself, which has both.
const (
	OpenAI    Format = "openai"
	Responses Format = "responses"
	Anthropic Format = "anthropic"
)

// Formats lists them all.
var Formats = []Format{OpenAI, Responses, Anthropic}

func (f Format) String() string { return string(f) }

// Provider names the provider that the format comes from.
func (f Format) Provider() string {
	if f == Responses {
		return string(OpenAI)
	}
	return string(f)
}

// A Reply is one answer of the script's.
type Reply struct {
	Text, Reasoning string
	Calls           []Call
	CutOff, Refused bool
	// StopReason, if set, is sent as the reason for the reply's end.
	StopReason string
	// Status, if set, makes the answer an error, with Text as its message. It may be 200.
	Status     int
	RetryAfter string
	// ErrorInStream is an error that follows the content, in place of its end.
	ErrorInStream string
	// Dropped ends the stream after the content, with no finish marker.
	Dropped bool
	// Wait holds the answer back until it is closed or the client leaves.
	Wait <-chan struct{}
}

// A Call is a call of a tool. Its arguments are sent as they are, valid or not.
type Call struct{ Name, Arguments string }

// JSON is a reply whose text is v as JSON.
func JSON(v any) Reply {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return Reply{Text: string(text)}
}

// Program is a reply that gives code in a fenced block.
func Program(code string) Reply { return Reply{Text: "````\n" + code + "\n````"} }

// A Request is what a Server was sent, alike for every format. The exception is
// ToolResult.Failed, which only Anthropic's can carry.
type Request struct {
	Model, System string
	Messages      []llm.Message
	Tools         []string
	// Schema is the name of the schema that the reply must fit, if there is one.
	Schema string
	// Reasoning is that of earlier replies which came back, and Images counts the images.
	Reasoning []string
	Images    int
	Body      []byte

	// account begins what the server signs or encrypts, so that no other server takes it.
	account, lastSignature string
	include                []string
	toolsSent              any
}

// Step names what solve asks for: a schema's name, "program", or "revision" for a swarm's rewrite.
func (r Request) Step() string {
	if r.Schema == "" && strings.Contains(r.Text(), "You are the team's Coder") {
		return "revision"
	}
	return cmp.Or(r.Schema, "program")
}

// Text is the system prompt and every message, with its calls and results.
func (r Request) Text() string {
	parts := []string{r.System}
	for _, message := range r.Messages {
		for _, result := range message.Results {
			parts = append(parts, result.Text)
		}
		parts = append(parts, message.Text)
		for _, call := range message.Calls {
			parts = append(parts, call.Name+" "+string(call.Arguments))
		}
	}
	return strings.Join(parts, "\n")
}

// A Server is a scripted provider. It stops when its test ends.
type Server struct {
	t      testing.TB
	format Format
	url    string
	answer func(number int, request Request) Reply
	ended  chan struct{}

	mu         sync.Mutex
	requests   []Request
	rejections []string
}

// New gives the replies in order. A request past the last fails the test.
func New(t testing.TB, format Format, replies ...Reply) *Server {
	return start(t, format, func(number int, request Request) Reply {
		if number < len(replies) {
			return replies[number]
		}
		t.Errorf("llmtest: request %d came after the script's end:\n%s", number+1, request.Text())
		return Reply{Status: http.StatusBadRequest, Text: "the script has ended"}
	})
}

// Func asks answer for each reply. Calls of it may overlap.
func Func(t testing.TB, format Format, answer func(Request) Reply) *Server {
	return start(t, format, func(_ int, request Request) Reply { return answer(request) })
}

func start(t testing.TB, format Format, answer func(int, Request) Reply) *Server {
	s := &Server{t: t, format: format, answer: answer, ended: make(chan struct{})}
	routes := http.NewServeMux()
	handle := func(path string, format Format) {
		routes.HandleFunc("POST /v1/"+path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, format) })
	}
	switch format {
	case Anthropic:
		handle("messages", Anthropic)
	case Responses:
		handle("responses", Responses)
		fallthrough
	default:
		handle("chat/completions", OpenAI)
	}
	server := httptest.NewUnstartedServer(routes)
	t.Cleanup(func() {
		close(s.ended)
		server.Close()
	})
	s.url = "http://" + server.Listener.Addr().String()
	if format != Anthropic {
		s.url += "/v1"
	}
	server.Start()
	return s
}

// Requests returns the well-formed requests so far, those still waiting included.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Rejections returns why each malformed request was refused. The client recovers from some, so a reply does not
// prove that there was none.
func (s *Server) Rejections() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.rejections)
}

// Env returns the variables that send a subprocess here.
func (s *Server) Env() []string {
	prefix := strings.ToUpper(s.format.Provider())
	return []string{
		"LLM_PROVIDER=" + s.format.Provider(), prefix + "_API_KEY=" + Key,
		prefix + "_BASE_URL=" + s.url, "LLM_MODEL=" + modelName, "OPENAI_API=" + s.Endpoint().API,
	}
}

// Endpoint is for a test that changes a setting before llm.Connect. Its retries are quick.
func (s *Server) Endpoint() llm.Endpoint {
	endpoint := llm.Endpoint{
		Provider: s.format.Provider(), Model: modelName, BaseURL: s.url, APIKey: Key, Backoff: time.Millisecond,
	}
	if s.format == Responses {
		endpoint.API = "responses"
	}
	return endpoint
}

// Model returns a client of the server, without touching the environment.
func (s *Server) Model(t testing.TB) llm.Model {
	t.Helper()
	model, err := llm.Connect(s.Endpoint())
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, format Format) {
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if key != Key {
		writeError(w, http.StatusUnauthorized, "Incorrect API key provided: "+key)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request, err := parseRequest(format, s.url+" ", body)
	if err != nil {
		s.t.Logf("llmtest: rejected a request: %v", err)
		s.mu.Lock()
		s.rejections = append(s.rejections, err.Error())
		s.mu.Unlock()
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	s.mu.Lock()
	number := len(s.requests)
	s.requests = append(s.requests, request)
	s.mu.Unlock()

	reply := s.answer(number, request)
	if reply.Wait != nil {
		select {
		case <-reply.Wait:
		case <-r.Context().Done():
			return
		case <-s.ended:
			return
		}
	}
	if reply.RetryAfter != "" {
		w.Header().Set("Retry-After", reply.RetryAfter)
	}
	if reply.Status != 0 {
		writeError(w, reply.Status, cmp.Or(reply.Text, reply.ErrorInStream, "scripted failure"))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	out := stream{w: w, number: number, request: request}
	switch format {
	case Anthropic:
		out.message(reply)
	case Responses:
		out.response(reply)
	default:
		out.completion(reply)
	}
}

func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(errorBody(message))
}

func errorBody(message string) fields {
	return fields{"type": "error", "error": fields{"type": "api_error", "message": message}}
}
