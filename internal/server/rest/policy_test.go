package rest_test

import (
	"archive/tar"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// spaceWith returns the path of a new space with the given policy overrides.
func (u user) spaceWith(overrides string) string {
	u.Helper()
	return "/v1/spaces/" + parse[protocol.Space](u,
		u.expect(201, "POST /v1/spaces", `{"policyOverrides":`+overrides+`}`).Data).ID
}

const askAboutTee = `{"shell":{"approvalRequired":["tee"]}}`

func answering(operationID string, decision protocol.Decision) string {
	return fmt.Sprintf(`{"approval":{"operationId":%q,"decision":%q,"reason":"because"}}`, operationID, decision)
}

func eventTypes(run protocol.Run) (types string) {
	for _, event := range run.Events {
		types += string(event.Type) + " "
	}
	return strings.TrimSpace(types)
}

func TestWaitingRunsAreListedAcrossTheCallersSpaces(t *testing.T) {
	u := start(t)
	other := u.withKey(u.server.NewKey(t, "other"))
	var runs []protocol.Run
	for _, owner := range []user{u, other, u} {
		runs = append(runs,
			parse[protocol.Run](u,
				owner.expect(200, "POST "+owner.spaceWith(askAboutTee)+"/runs", message(shell("tee a"))).Data))
	}
	lists := func(u user, page string, hasMore bool, want ...protocol.Run) {
		t.Helper()
		got := u.expect(200, "GET /v1/runs?status=awaiting_approval"+page, "")
		if !reflect.DeepEqual(parse[[]protocol.Run](u, got.Data), append([]protocol.Run{}, want...)) ||
			got.Meta.HasMore != hasMore {
			t.Errorf("got %s, want %+v", got.text, want)
		}
	}
	lists(u, "", false, runs[2], runs[0])
	lists(u.withKey(u.server.AdminKey), "&limit=1&offset=1", true, runs[1])
	u.expect(200, "POST /v1/spaces/"+runs[0].SpaceID+"/runs/"+runs[0].ID+"/resume", answering("op_1", protocol.Denied))
	u.expect(200, "DELETE /v1/spaces/"+runs[2].SpaceID, "")
	lists(u, "", false)
	for _, query := range []string{"", "?status=completed"} {
		u.refused(protocol.CodeValidation, "awaiting_approval", "GET /v1/runs"+query, "")
	}
}

func TestARunWaitsForEachApprovalAndTakesOneAnswer(t *testing.T) {
	u := start(t)
	space := u.spaceWith(askAboutTee)
	body := message(shell("echo a | tee -a log"), shell("echo b | tee -a log"), shell("cat log"))
	first := u.expect(200, "POST "+space+"/runs", body, "Idempotency-Key", "start")
	if again := u.expect(200, "POST "+space+"/runs", body, "Idempotency-Key", "start"); again.text != first.text {
		t.Errorf("the repeat got %s", again.text)
	}
	run := parse[protocol.Run](u, first.Data)
	waiting := parse[[]protocol.Run](u, u.expect(200, "GET "+space+"/runs?status=awaiting_approval", "").Data)
	if len(waiting) != 1 || waiting[0].ID != run.ID || waiting[0].PendingApproval.OperationID != "op_1" {
		t.Fatalf("got %+v", waiting)
	}

	resume := "POST " + space + "/runs/" + run.ID + "/resume"
	u.refused(protocol.CodeValidation, "approval.decision", resume, answering("op_1", "maybe"))
	u.refused(protocol.CodeConflict, "op_1", resume, answering("op_2", protocol.Approved))
	u.withKey(u.server.NewKey(t, "other")).refused(protocol.CodeSpaceNotFound,
		"", resume, answering("op_1", protocol.Approved))
	for range 2 {
		run = parse[protocol.Run](u,
			u.expect(200, resume, answering("op_1", protocol.Approved), "Idempotency-Key", "answer").Data)
		if run.Status != protocol.RunAwaitingApproval || run.PendingApproval.OperationID != "op_2" {
			t.Fatalf("got %+v", run)
		}
	}
	u.refused(protocol.CodeConflict, "op_2", resume, answering("op_1", protocol.Approved))
	run = parse[protocol.Run](u, u.expect(200, resume, answering("op_2", protocol.Denied)).Data)
	if eventTypes(run) != "approvalRequired shell approvalRequired policyDenied shell" ||
		run.Events[4].Stdout != "a\n" || !strings.Contains(run.Events[3].Reason, "because") {
		t.Errorf("got %+v", run)
	}
}

func TestAWaitingRunAndItsResumptionStream(t *testing.T) {
	u := start(t)
	space := u.spaceWith(askAboutTee)
	run := u.stream(space+"/runs", message(shell("echo hi | tee"))).rest(discard)
	if run.Status != protocol.RunAwaitingApproval {
		t.Fatalf("got %+v", run)
	}
	resumed := u.stream(space+"/runs/"+run.ID+"/resume", answering("op_1", protocol.Approved))
	for _, want := range [][2]string{{"output", `"hi\n"`}, {"event", `"exitCode":0`}, {"run", `"completed"`}} {
		if name, data := resumed.next(); name != want[0] || !strings.Contains(string(data), want[1]) {
			t.Errorf("got %s %s, want %q", name, data, want)
		}
	}
}

func TestBadPoliciesAreRefusedByName(t *testing.T) {
	u := start(t)
	for body, says := range map[string]string{
		`{"policy":"standrad"}`:                                      "standrad",
		`{"policyOverrides":{"shell":{"blockedPattern":["rm"]}}}`:    "blockedPatterns",
		`{"policyOverrides":{"network":{"allowedDomains":["a b"]}}}`: "policyOverrides.network.allowedDomains[0]",
	} {
		u.refused(protocol.CodeValidation, says, "POST /v1/spaces", body)
	}
}

func TestFileRoutesPassThroughThePolicyAndAreAudited(t *testing.T) {
	u := start(t)
	created := u.expect(201, "POST /v1/spaces", `{"policyOverrides":{"filesystem":{"blockedPaths":["*.pem","*.key"]}}}`)
	space := "/v1/spaces/" + parse[protocol.Space](u, created.Data).ID
	for _, line := range []string{"PUT ", "GET ", "DELETE "} {
		got := u.refused(protocol.CodePolicyDenied, "*.pem", line+space+"/files/a.pem", `{"content":""}`)
		if got.Error.Details["rule"] != "filesystem.blockedPaths" {
			t.Errorf("got %s", got.text)
		}
	}
	var archive strings.Builder
	writer := tar.NewWriter(&archive)
	for _, name := range []string{"b.key", "kept"} {
		_ = writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644}) // a Builder cannot fail
	}
	_ = writer.Close()
	got := u.refused(protocol.CodePolicyDenied, "b.key", "PUT "+space+"/files/",
		archive.String(), "Content-Type", "application/x-tar")
	if got.Error.Details["omitted"] != 1.0 {
		t.Errorf("got %s", got.text)
	}
	u.expect(200, "GET "+space+"/files/kept", "")
	u.expect(200, "PATCH "+space, `{"policyOverrides":{"filesystem":{"blockedPaths":[]}}}`)
	u.expect(200, "PUT "+space+"/files/a.pem", `{"content":""}`)

	for query, want := range map[string]string{
		"status=denied&limit=2":          "writeArchive deleteFile true",
		"status=denied&limit=2&offset=2": "stat writeFile false",
		"kind=policy":                    "update false",
		"kind=approval":                  "false",
	} {
		page, got := u.expect(200, "GET "+space+"/audit?"+query, ""), ""
		for _, entry := range parse[[]protocol.AuditEntry](u, page.Data) {
			got += entry.Action + " "
		}
		got += fmt.Sprint(page.Meta.HasMore)
		if got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	u.refused(protocol.CodeValidation, "kind", "GET "+space+"/audit?kind=all", "")
	u.withKey(u.server.NewKey(t, "other")).refused(protocol.CodeSpaceNotFound, "", "GET "+space+"/audit", "")
}
