package client_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAWaitingRunIsApprovedOrDenied(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	var guard protocol.SpaceUpdate
	must(t, json.Unmarshal([]byte(`{"policyOverrides":{"shell":{"approvalRequired":["touch"]}}}`), &guard))
	_, err := c.UpdateSpace(ctx, space.ID, guard)
	must(t, err)
	_, err = c.Exec(ctx, space.ID, "touch unasked")
	wantCode(t, err, protocol.CodePolicyDenied)

	run, err := c.Run(ctx, space.ID, protocol.Message{
		Operations: append(shell("touch no").Operations, shell("touch yes").Operations...),
	})
	must(t, err)
	run, err = c.DenyRun(ctx, run, "not that one")
	must(t, err)
	if denial := run.Events[1]; !strings.Contains(denial.Reason, "not that one") {
		t.Errorf("the denial is %+v", denial)
	}
	run, err = c.ApproveRun(ctx, run)
	must(t, err)
	if event, err := c.Exec(ctx, space.ID, "ls"); err != nil || event.Stdout != "yes\n" {
		t.Errorf("the space holds %q: %v", event.Stdout, err)
	}
	_, err = c.ApproveRun(ctx, run)
	wantCode(t, err, protocol.CodeConflict)
}
