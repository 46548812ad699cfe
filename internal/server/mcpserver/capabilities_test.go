package mcpserver_test

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAModelLearnsOfCapabilitiesAndOneCallMayAskTwice(t *testing.T) {
	server := resttest.Start(t)
	program, err := client.New(client.Options{BaseURL: server.URL, APIKey: server.AdminKey})
	must(t, err)
	type lead struct {
		Email string `json:"email"`
	}
	remove := client.DefineTool("drop-lead", "Drop a lead.",
		func(_ context.Context, l lead) (string, error) { return "dropped " + l.Email, nil })
	remove.RequireApproval = true
	offer, err := program.ServeCapability(t.Context(), "crm", remove)
	must(t, err)
	defer offer.Close()
	created, err := program.CreateSpace(t.Context(), protocol.SpaceOptions{Capabilities: []string{"crm"}})
	must(t, err)

	eachVersion(t, func(t *testing.T, version string) {
		h := connect(t, server, "/v1/spaces/"+created.ID+"/mcp", version, &mcp.ClientOptions{
			ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				if strings.Contains(request.Params.Message, "ann@") {
					return &mcp.ElicitResult{Action: "accept", Content: yes}, nil
				}
				return &mcp.ElicitResult{Action: "decline"}, nil
			},
		})
		got := h.InitializeResult().Instructions
		if !strings.Contains(got, "from capabilities import crm") || !strings.Contains(got, "drop_lead(") {
			t.Errorf("the instructions are:\n%s", got)
		}
		text := h.says(
			shell(`python3 -c 'from capabilities import crm; `+
				`[print(crm.drop_lead(email=e)) for e in ("ann@", "bob@")]'`), "the user said no", true)
		if strings.Count(text, "dropped") != 1 || !strings.Contains(text, "dropped ann@") {
			t.Errorf("got %s", text)
		}
	})
}
