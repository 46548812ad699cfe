package tool_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

var update = flag.Bool("update", false, "rewrite sdk/tools.json")

func TestTheSDKsCopyIsCurrent(t *testing.T) {
	const path = "../../sdk/tools.json"
	var tools []protocol.Tool
	for _, each := range tool.Standard() {
		tools = append(tools, protocol.Tool{Name: each.Name, Description: each.Description, InputSchema: each.Schema()})
	}
	want, err := json.MarshalIndent(tools, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Error("sdk/tools.json is stale; run: make generate")
	}
}
