package mcpserver_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/server/mcpserver"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAModelLearnsOfSecretsWithinWhatClaudeCodeKeeps(t *testing.T) {
	server := resttest.Start(t)
	owner, err := client.New(client.Options{BaseURL: server.URL, APIKey: server.AdminKey})
	must(t, err)
	_, err = owner.PutSecret(t.Context(), "github", protocol.SecretOptions{
		Value: "the value", Hosts: []string{"api.test", "*.files.test"}, Header: "X-Key: {}",
	})
	must(t, err)
	options := protocol.SpaceOptions{Capabilities: []string{"http"}, Secrets: map[string]string{}}
	for i := range 32 {
		options.Secrets[fmt.Sprint("TOKEN_", i)] = "github"
	}
	created, err := owner.CreateSpace(t.Context(), options)
	must(t, err)

	eachVersion(t, func(t *testing.T, version string) {
		got := connect(t, server, "/v1/spaces/"+created.ID+"/mcp", version, nil).InitializeResult().Instructions
		if len(got) > 2048 ||
			!strings.Contains(got, "- $TOKEN_0 for api.test, *.files.test; the header X-Key is set for you\n") ||
			!strings.Contains(got, " more)\n") || !strings.Contains(got, "from capabilities import http") {
			t.Errorf("the instructions are:\n%s", got)
		}
	})
}

func TestSignaturesThatDoNotFitTheInstructionsComeFromATool(t *testing.T) {
	var capabilities []protocol.Capability
	var secrets []tool.Secret
	for i := range 32 {
		c := protocol.Capability{Name: fmt.Sprint(strings.Repeat("long", 12), i)}
		for j := range 40 {
			c.Tools = append(c.Tools, protocol.Tool{
				Name: fmt.Sprint("find-", j), Description: "Finds a thing.",
				InputSchema: []byte(`{"type":"object","properties":{"email":{"type":"string"}},"required":["email"]}`),
			})
		}
		capabilities = append(capabilities, c)
		secrets = append(secrets, tool.Secret{Variable: fmt.Sprint("T", i), Hosts: slices.Repeat([]string{"a.test"}, i*3)})
	}
	server := resttest.Start(t)
	created, err := local.New(server.Service, admin).Create(t.Context(), protocol.SpaceOptions{})
	must(t, err)
	for _, counts := range [][2]int{{1, 0}, {32, 0}, {1, 32}, {32, 32}, {0, 32}} {
		provider := mcpserver.SpaceProvider{
			Open: func(context.Context) (mcpserver.Lease, error) {
				return mcpserver.Lease{Runner: tool.Runner{Space: created}}, nil
			},
			Capabilities: func(context.Context) []protocol.Capability { return capabilities[:counts[0]] },
			Secrets:      func(context.Context) []tool.Secret { return secrets[:counts[1]] },
		}
		near, far := net.Pipe()
		go mcpserver.ServeStream(t.Context(), "test", provider, far, far) //nolint:errcheck // it ends with the test
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).
			Connect(t.Context(), &mcp.IOTransport{Reader: near, Writer: near}, nil)
		must(t, err)
		t.Cleanup(func() { _ = session.Close() })
		listed, err := session.ListTools(t.Context(), nil)
		must(t, err)
		got, has := session.InitializeResult().Instructions, counts[0] > 0
		offered := slices.ContainsFunc(listed.Tools, func(t *mcp.Tool) bool { return t.Name == "describe_capabilities" })
		if len(got) > 2048 || offered != has || strings.Contains(got, "describe_capabilities") != has ||
			strings.Contains(got, "$T0 ") != (counts[1] > 0) {
			t.Errorf("%v: the tool is offered: %t; %d bytes:\n%s", counts, offered, len(got), got)
		}
		if has {
			name := capabilities[counts[0]-1].Name
			call := &mcp.CallToolParams{Name: "describe_capabilities", Arguments: map[string]any{"name": name}}
			host{session, t}.says(call, name+".find_39(*, email: str)", false)
		}
	}
	for _, each := range tool.All() {
		if len(each.Description) > 2048 {
			t.Errorf("the description of %s has %d bytes", each.Name, len(each.Description))
		}
	}
}
