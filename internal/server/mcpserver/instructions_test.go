package mcpserver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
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
		kept := got[:min(len(got), 2048)]
		if !strings.Contains(kept, "- $TOKEN_0 for api.test, *.files.test; the header X-Key is set for you\n") ||
			!strings.Contains(kept, " more)\n") || !strings.Contains(got, "from capabilities import http") {
			t.Errorf("the instructions are:\n%s", got)
		}
	})
}
