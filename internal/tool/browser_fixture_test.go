package tool_test

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

const site = "http://localhost:8000/"

// A surfer uses the browser's tools as a model would, in a space that serves testdata/site.
type surfer struct {
	*testing.T
	runner tool.Runner
	// page is the last result that was no failure.
	page string
}

func newBrowserRunner(t *testing.T) tool.Runner {
	machinetest.Browser(t)
	service, _ := sandboxtest.NewService(t, space.Options{Backend: nativetest.Backend(t)}, "allowed.test")
	var options protocol.SpaceOptions
	options.PolicyOverrides.Network.AllowedDomains = []string{"allowed.test:8002"}
	created, err := service.Scratch(t.Context(), space.Caller{}, options)
	if err != nil {
		t.Fatal(err)
	}
	s := surfer{T: t, runner: tool.Runner{Space: local.New(service, space.Caller{}).Wrap(created), MaxText: 6000}}
	files, err := os.ReadDir("testdata/site")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		content, _ := os.ReadFile("testdata/site/" + file.Name())
		s.use("write_file", "path", file.Name(), "content", string(content)).shows("Wrote")
	}
	s.use("run_shell", "command", "python3 serve.py", "background", "true", "timeout", "60").shows("port 8000")
	return s.runner
}

type outcome struct {
	*testing.T
	tool.Result
}

// use takes the arguments' names and values in turn.
func (s *surfer) use(name string, pairs ...string) outcome {
	s.Helper()
	arguments := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		arguments[pairs[i]] = pairs[i+1]
	}
	encoded, _ := json.Marshal(arguments)
	call, err := tool.Parse(tool.All(), name, encoded)
	if err != nil {
		s.Fatal(err)
	}
	result := s.runner.Run(s.Context(), call, space.Observer{})
	if strings.HasPrefix(result.Text, "URL: ") {
		s.page = result.Text
	}
	return outcome{s.T, result}
}

// ref returns the reference of the first element whose mark holds label.
func (s *surfer) ref(label string) string {
	s.Helper()
	found := regexp.MustCompile(`\[([a-z]{3}\d+) [^\[\]]*` + regexp.QuoteMeta(label)).FindStringSubmatch(s.page)
	if found == nil {
		s.Fatalf("no element is %q in:\n%s", label, s.page)
	}
	return found[1]
}

func (s *surfer) open(path string) outcome {
	s.Helper()
	return s.use("browser_navigate", "url", site+path)
}

func (s *surfer) back() outcome {
	s.Helper()
	return s.use("browser_navigate", "url", "back")
}

func (s *surfer) click(label string, more ...string) outcome {
	s.Helper()
	return s.use("browser_click", append(more, "ref", s.ref(label))...)
}

func (s *surfer) fill(label, text string, more ...string) outcome {
	s.Helper()
	return s.use("browser_type", append(more, "ref", s.ref(label), "text", text)...)
}

// holdUp returns once held.html has stopped answering.
func (s *surfer) holdUp() {
	s.Helper()
	request, _ := http.NewRequestWithContext(s.Context(), http.MethodGet, site+"open", nil)
	response, err := s.runner.Space.PortClient(s.Context(), 8000).Do(request)
	if err != nil {
		s.Fatal(err)
	}
	_ = response.Body.Close()
}

func (o outcome) shows(wanted ...string) outcome {
	o.Helper()
	return o.check(false, wanted)
}

func (o outcome) fails(wanted ...string) outcome {
	o.Helper()
	return o.check(true, wanted)
}

func (o outcome) check(failed bool, wanted []string) outcome {
	o.Helper()
	for _, want := range wanted {
		if o.Failed != failed || !strings.Contains(o.Text, want) {
			o.Fatalf("want %q and failed %t, got failed %t:\n%s", want, failed, o.Failed, o.Text)
		}
	}
	return o
}
