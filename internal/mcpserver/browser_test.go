package mcpserver_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/api/apitest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestTheBrowsersToolsAreListedWhereThereIsABrowser(t *testing.T) {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("needs chromium on PATH")
	}
	server := apitest.Start(t)
	bare, err := server.Service.Create(t.Context(), admin, protocol.SpaceOptions{Env: map[string]string{"PATH": "/none"}})
	must(t, err)
	_, usual := askingSpace(t, server)
	without := "/v1/spaces/" + bare.ID
	eachVersion(t, func(t *testing.T, version string) {
		for path, want := range map[string]int{"/mcp": 11, usual: 11, without + "/mcp": 6} {
			list, err := connect(t, server, path, version, nil).ListTools(t.Context(), nil)
			if must(t, err); len(list.Tools) != want {
				t.Errorf("%s lists %d tools, want %d", path, len(list.Tools), want)
			}
		}
		connect(t, server, without+"/mcp", version, nil).says(&mcp.CallToolParams{Name: "browser_read"}, "needs chromium", true)
	})
	if got := send(t, server, "POST "+without+"/tools", `{"name": "browser_read"}`); !strings.Contains(got.body, "needs chromium") {
		t.Errorf("the tools route says %s", got.body)
	}
}
