package mcpserver_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/server/mcpserver"
	"github.com/agent-spaces/spaces/protocol"
)

func TestPipedRequestsAreAnsweredWhateverLinesComeBetween(t *testing.T) {
	provider := mcpserver.SpaceProvider{Open: func(context.Context) (mcpserver.Lease, error) {
		return mcpserver.Lease{}, errors.New("no backend works")
	}}
	input := strings.Join([]string{
		initialize, "", "junk", `{"a":1}`, "[]", "null", strings.Repeat("x", protocol.MaxMessageBytes+1),
		`[{"jsonrpc":"2.0","id":"in a batch","method":"ping"}] `,
		`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"list_files"}}`,
	}, "\n")
	var output strings.Builder
	must(t, mcpserver.ServeStream(t.Context(), "test", provider, strings.NewReader(input), &output))
	for text, want := range map[string]int{
		"serverInfo": 1, "not JSON;": 1, "not a JSON-RPC": 3,
		"32 MiB": 1, "in a batch": 1, "no backend works": 1, "\n": 8,
	} {
		if got := strings.Count(output.String(), text); got != want {
			t.Errorf("%q comes %d times, want %d, in:\n%s", text, got, want, &output)
		}
	}
	for line := range strings.Lines(output.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}
