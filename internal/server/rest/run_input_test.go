package rest_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestARunsInputIsItsKeysAloneAndKillsTheCommandIfCut(t *testing.T) {
	server, ctx := resttest.Start(t), t.Context()
	connect := func(name string) *client.Client {
		api, err := client.New(client.Options{BaseURL: server.URL, APIKey: server.NewKey(t, name)})
		expecttest.Must(t, err)
		return api
	}
	want := func(err error, code protocol.Code) {
		t.Helper()
		if protocol.CodeOf(err) != code {
			t.Errorf("got %v, want %s", err, code)
		}
	}
	owner, stranger := connect("owner"), connect("stranger")
	made, err := owner.CreateSpace(ctx, protocol.SpaceOptions{})
	expecttest.Must(t, err)
	operation := protocol.Operation{Type: protocol.OpShell, Command: "cat && echo whole", OpenStdin: true}
	message := protocol.Message{Operations: []protocol.Operation{operation}}
	run, err := owner.StreamRun(ctx, made.ID, message, client.Observer{Started: func(id string) error {
		_, err := stranger.AttachRun(ctx, made.ID, id)
		want(err, protocol.CodeSpaceNotFound)
		_, err = stranger.SignalRun(ctx, made.ID, id, "KILL")
		want(err, protocol.CodeSpaceNotFound)
		_, err = owner.SignalRun(ctx, made.ID, id, "SIGNOPE")
		want(err, protocol.CodeValidation)
		input, err := owner.AttachRun(ctx, made.ID, id)
		expecttest.Must(t, err)
		expecttest.Must(t, input.Write(ctx, []byte("part")))
		return input.Close()
	}})
	expecttest.Must(t, err)
	event := run.Events[0]
	if strings.Contains(event.Stdout, "whole") || !strings.Contains(event.Error, "closed before") {
		t.Errorf("got %+v", event)
	}
	_, err = owner.AttachRun(ctx, made.ID, run.ID)
	want(err, protocol.CodeConflict)
	_, err = owner.SignalRun(ctx, made.ID, run.ID, "INT")
	want(err, protocol.CodeConflict)

	message.Operations[0].Stdin = "both"
	_, err = owner.Run(ctx, made.ID, message)
	want(err, protocol.CodeValidation)

	var rules protocol.SpaceOptions
	expecttest.Must(t, protocol.Decode([]byte(`{"policyOverrides": {"shell": {"approvalRequired": ["tee"]}}}`), &rules))
	message.Operations[0].Command, message.Operations[0].Stdin = "bash", ""
	run, err = owner.RunOnce(ctx, protocol.OneShot{Message: message, Space: &rules})
	if err != nil || run.Events[0].Type != protocol.EventPolicyDenied {
		t.Errorf("a shell's unread script gave %+v, %v", run, err)
	}
}

func TestARunsInputStopsWhenThePolicyTightens(t *testing.T) {
	server, ctx := resttest.Start(t), t.Context()
	api, err := client.New(client.Options{BaseURL: server.URL, APIKey: server.NewKey(t, "owner")})
	expecttest.Must(t, err)
	made, err := api.CreateSpace(ctx, protocol.SpaceOptions{})
	expecttest.Must(t, err)
	message := protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpShell, Command: "bash", OpenStdin: true}},
	}
	run, err := api.StreamRun(ctx, made.ID, message, client.Observer{Started: func(id string) error {
		input, err := api.AttachRun(ctx, made.ID, id)
		expecttest.Must(t, err)
		t.Cleanup(func() { _ = input.Close() })
		var update protocol.SpaceUpdate
		update.PolicyOverrides.Shell.ApprovalRequired = []string{"tee"}
		_, err = api.UpdateSpace(ctx, made.ID, update)
		expecttest.Must(t, err)
		return input.Write(ctx, []byte("echo unjudged | tee f; exit\n"))
	}})
	if err != nil || !strings.Contains(run.Events[0].Error, "no longer allows") {
		t.Errorf("got %+v, %v", run, err)
	}
	message.Operations[0] = protocol.Operation{Type: protocol.OpReadFile, Path: "f"}
	run, err = api.Run(ctx, made.ID, message)
	if err != nil || run.Succeeded() {
		t.Errorf("the input ran: %+v, %v", run, err)
	}
}
