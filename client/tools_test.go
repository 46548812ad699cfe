package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAModelsCallsAreCarriedOutAndItsMistakesAreResults(t *testing.T) {
	c, space := start(t)
	tools, err := c.ListTools(t.Context())
	must(t, err)
	shapes, err := json.Marshal([]any{tools.Anthropic(), tools.OpenAI()})
	must(t, err)
	for _, want := range []string{
		`"input_schema":{"type":"object"`, `"name":"run_shell","parameters":{"type":"object"`,
	} {
		if !strings.Contains(string(shapes), want) {
			t.Errorf("the definitions lack %s: %s", want, shapes)
		}
	}
	for _, use := range []struct {
		name, arguments, want string
		failed                bool
	}{
		{"write_file", `{"path":"a","content":"hello"}`, "5 bytes", false},
		{"run_shell", `{"command":"touch half`, "JSON", true},
		{"run_shell", `{"command":"echo * $(cat a)","timeout":1e6}`, "a hello\n", false},
		{"run_shell", `{"command":"sudo id"}`, "denied", true},
		{"fly", `{}`, "use one of", true},
	} {
		result, err := c.CallTool(t.Context(), space.ID, use.name, json.RawMessage(use.arguments))
		if err != nil || result.Failed != use.failed || !strings.Contains(result.Text, use.want) {
			t.Errorf("%s %s gave %+v, %v", use.name, use.arguments, result, err)
		}
	}
	must(t, c.DestroySpace(t.Context(), space.ID))
	_, err = c.CallTool(t.Context(), space.ID, "read_file", json.RawMessage(`{"path":"a"}`))
	wantCode(t, err, protocol.CodeSpaceNotFound)
}

func TestExecFailsOnlyWhenTheCommandDidNotRun(t *testing.T) {
	c, space := start(t)
	if event, err := c.Exec(t.Context(), space.ID, "exit 7"); err != nil || event.ExitCode != 7 {
		t.Errorf("got %+v, %v", event, err)
	}
	if event, err := c.RunCode(t.Context(), space.ID, "1/0"); err != nil ||
		event.Exception.Name != "ZeroDivisionError" {
		t.Errorf("got %+v, %v", event, err)
	}
	_, err := c.Exec(t.Context(), space.ID, "sudo id")
	wantCode(t, err, protocol.CodePolicyDenied)
}

func TestCodeInASpaceCallsThisProgramEvenAfterARestart(t *testing.T) {
	server, ctx := resttest.Start(t), t.Context()
	c, err := client.New(client.Options{BaseURL: server.URL, APIKey: server.AdminKey})
	must(t, err)
	type pair struct {
		A int `json:"a"`
		B int `json:"b"`
	}
	divide := client.DefineTool("divide", "", func(_ context.Context, p pair) (int, error) {
		if p.A < 0 {
			return 0, errors.New("no negatives")
		}
		return p.A / p.B, nil
	})
	offer, err := c.ServeCapability(ctx, "maths", divide)
	must(t, err)
	defer offer.Close()
	listed := false
	for capability, err := range c.ListCapabilities(ctx) {
		must(t, err)
		listed = listed || capability.Name == "maths"
	}
	if found, err := c.GetCapability(ctx, "maths"); err != nil || !listed || len(found.Tools) != 1 {
		t.Errorf("got %+v, %v; listed: %t", found, err, listed)
	}
	space, err := c.CreateSpace(ctx, protocol.SpaceOptions{Capabilities: []string{"maths"}})
	must(t, err)
	try := func(arguments string) string {
		event, err := c.Exec(ctx, space.ID,
			`python3 -c 'from capabilities import maths; print("=", maths.divide(`+arguments+`))'`)
		must(t, err)
		return event.Stdout + event.Stderr
	}
	for arguments, want := range map[string]string{
		"a=6, b=2": "= 3\n", "a=-1, b=1": "no negatives", "a=1, b=0": "panicked",
	} {
		if got := try(arguments); !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %q", arguments, got, want)
		}
	}

	server.Restart(t)
	for deadline := time.Now().Add(time.Minute); try("a=8, b=2") != "= 4\n"; {
		if time.Now().After(deadline) {
			t.Fatal("the offer did not come back")
		}
	}

	second, err := c.ServeCapability(ctx, "maths", divide)
	must(t, err)
	defer second.Close()
	if err := offer.Wait(); !errors.Is(err, client.ErrReplaced) {
		t.Errorf("the first offer ended with %v", err)
	}
}
