package tool_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

type args = map[string]any

// A model calls tools in a space of its own.
type model struct {
	*testing.T
	runner tool.Runner
}

func newModel(t *testing.T) model { return newModelIn(t, protocol.SpaceOptions{}) }

func newModelIn(t *testing.T, options protocol.SpaceOptions) model {
	t.Helper()
	service, _ := sandboxtest.NewService(t, space.Options{Backend: nativetest.Backend(t)})
	created, err := service.Scratch(t.Context(), space.Caller{}, options)
	expecttest.Must(t, err)
	return model{t, tool.Runner{Space: local.New(service, space.Caller{}).Wrap(created)}}
}

func (m model) call(name string, arguments args) tool.Result {
	encoded, _ := json.Marshal(arguments)
	call, err := tool.Parse(tool.All(), name, encoded)
	if err != nil {
		return tool.Result{Text: err.Error(), Failed: true}
	}
	return m.runner.Run(m.Context(), call, space.Observer{})
}

// sees checks that a result's text has each of wants, in that order.
func (m model) sees(name string, arguments args, wants ...string) tool.Result {
	m.Helper()
	result := m.call(name, arguments)
	rest := result.Text
	for _, want := range wants {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			m.Errorf("%s %.300s: got %.2000q, want %q", name, fmt.Sprint(arguments), result.Text, wants)
			break
		}
	}
	return result
}

// gets checks a result's whole text.
func (m model) gets(name string, arguments args, want string) {
	m.Helper()
	if got := m.call(name, arguments).Text; got != want {
		m.Errorf("%s %.300s: got %.2000q, want %.2000q", name, fmt.Sprint(arguments), got, want)
	}
}

func (m model) prepare(command string) {
	m.Helper()
	m.sees("run_shell", args{"command": command, "timeout": 240}, "[exit code 0]")
}

func (m model) write(path, content string) {
	m.Helper()
	m.sees("write_file", args{"path": path, "content": content}, "Wrote")
}
