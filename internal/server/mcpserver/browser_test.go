package mcpserver_test

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func TestTheBrowsersToolsAreListedWhereThereIsABrowser(t *testing.T) {
	machinetest.Browser(t)
	server := resttest.Start(t)
	bare, err := server.Service.Create(t.Context(), admin,
		protocol.SpaceOptions{Env: map[string]string{"PATH": "/none"}})
	must(t, err)
	id, usual := askingSpace(t, server)
	without := "/v1/spaces/" + bare.ID()
	all := len(tool.All()) - 1 // no space here has capabilities to describe
	eachVersion(t, func(t *testing.T, version string) {
		for path, want := range map[string]int{"/mcp": all, usual: all, without + "/mcp": all - len(tool.Browser())} {
			list, err := connect(t, server, path, version, nil).ListTools(t.Context(), nil)
			must(t, err)
			if len(list.Tools) != want {
				t.Errorf("%s lists %d tools, want %d", path, len(list.Tools), want)
			}
		}
		connect(t, server, without+"/mcp", version, nil).
			says(&mcp.CallToolParams{Name: "browser_read"}, "needs chromium", true)
	})
	// Listing has cost one one-shot in all, and has left nothing in a user's space.
	usage, err := sandboxtest.Find(t, server.Service, admin, id).Usage(t.Context())
	must(t, err)
	processes, _, err := sandboxtest.Find(t, server.Service, admin, id).Processes().List(t.Context(), space.Query{})
	must(t, err)
	runs := server.Service.Stats().FinishedRuns
	if len(runs) != 1 || runs[protocol.RunCompleted] != 1 || len(processes)+len(usage.Ports) > 0 {
		t.Errorf("it left the runs %v, the processes %+v and the ports %v", runs, processes, usage.Ports)
	}
	if got := send(t, server, "POST "+without+"/tools", `{"name": "browser_read"}`); !strings.Contains(got.body,
		"needs chromium") {
		t.Errorf("the tools route says %s", got.body)
	}
}

func TestListingMakesNoSpaceOfTheStandardImage(t *testing.T) {
	server := resttest.Start(t, resttest.WithService(func(options *space.Options) {
		var root bytes.Buffer
		archive := tar.NewWriter(&root)
		must(t, archive.WriteHeader(&tar.Header{Name: "bin/", Mode: 0o755}))
		must(t, archive.Close())
		options.Images.DefaultImage = "agent-spaces/standard"
		_, err := options.Backend.Images().Import(t.Context(), &root,
			options.Images.DefaultImage, func(string, int64, int64) {})
		must(t, err)
	}))
	eachVersion(t, func(t *testing.T, version string) {
		list, err := connect(t, server, "/mcp", version, nil).ListTools(t.Context(), nil)
		must(t, err)
		stats := server.Service.Stats()
		if len(list.Tools) != 9 || stats.PoolMisses > 0 || len(stats.FinishedRuns) > 0 {
			t.Errorf("it lists %d tools, after %+v", len(list.Tools), stats)
		}
	})
}
