package rest_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const once = "Idempotency-Key"

func (u user) expectOneMark(space string) {
	u.Helper()
	if marks := u.expect(200, "GET "+space+"/files/marks", "", "Accept", rawBytes).text; marks != "x\n" {
		u.Errorf("the command left %q", marks)
	}
}

func TestRepeatsGetTheFirstAnswerAndRunNothing(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	body := message(shell("echo x >> marks; " + gate))
	first := u.stream(space+"/runs", body, once, "k")
	first.Close()
	var repeats sync.WaitGroup
	answers := make([]answer, 4)
	for i := range answers {
		repeats.Go(func() {
			response := u.open("POST "+space+"/runs", body, once, "k")
			defer response.Body.Close()
			answers[i] = answer{status: response.StatusCode, header: response.Header}
		})
	}
	u.openGate(space)
	repeats.Wait()
	runID := first.header.Get("X-Run-Id")
	for _, got := range answers {
		if got.status != 201 || got.header.Get("X-Run-Id") != runID || got.header.Get("Idempotent-Replayed") != "true" {
			t.Errorf("got %+v", got)
		}
	}
	before := u.expect(201, "POST "+space+"/runs", body, once, "k")
	u.server.Restart(t)
	if after := u.expect(201, "POST "+space+"/runs", body, once, "k"); after.text != before.text {
		t.Errorf("got %s, and after a restart %s", before.text, after.text)
	}
	if run := u.stream(space+"/runs", body, once, "k").rest(discard); run.ID != runID || !run.Succeeded() {
		t.Errorf("got %+v", run)
	}
	u.expectOneMark(space)
}

func TestAnIdempotencyKeyStandsForOneRequestOfOneCaller(t *testing.T) {
	u := start(t)
	first := u.expect(201, "POST /v1/spaces", "{}", once, "k")
	u.refused(protocol.CodeConflict, "another request", "POST /v1/spaces", `{"name":"b"}`, once, "k")
	u.refused(protocol.CodeConflict, "another request", "POST /v1/runs", "{}", once, "k")
	u.refused(protocol.CodeValidation, once, "POST /v1/spaces", "{}", once, "")
	again := u.expect(201, "POST /v1/spaces", "{}", once, "k")
	others := u.withKey(u.server.NewKey(t, "other")).expect(201, "POST /v1/spaces", "{}", once, "k")
	if again.text != first.text || string(others.Data) == string(first.Data) {
		t.Errorf("got %s, then %s, and for another caller %s", first.text, again.text, others.text)
	}
}

func TestARepeatAfterACrashRunsNothing(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	operation := shell("echo x >> marks")
	run := u.run(space, operation)
	key, err := u.server.Store.Authenticate(t.Context(), u.key)
	if err != nil {
		t.Fatal(err)
	}
	// What a server leaves that dies before its run starts, and one that dies after.
	for name, runID := range map[string]string{"early": "", "late": run.ID} {
		claim := store.Request{
			KeyID: key.ID, IdempotencyKey: name, OwnerID: "dead", SpaceID: run.SpaceID, RunID: runID,
			Fingerprint: fmt.Sprintf("%x", sha256.Sum256([]byte(space+"/runs?\n"+message(operation)))),
		}
		if _, _, err := u.server.Store.ClaimRequest(t.Context(), claim, time.Now()); err != nil {
			t.Fatal(err)
		}
		if err := u.server.Store.UpdateRequest(t.Context(), claim); err != nil {
			t.Fatal(err)
		}
	}
	u.refused(protocol.CodeConflict, "nothing was repeated", "POST "+space+"/runs", message(operation), once, "early")
	got := u.expect(201, "POST "+space+"/runs", message(operation), once, "late")
	if parse[protocol.Run](u, got.Data).ID != run.ID {
		t.Errorf("got %s", got.text)
	}
	u.expectOneMark(space)
}

func TestARequestWhoseSandboxEndedUnderItIsNotRepeatedButOneTurnedAwayIs(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	process := u.spawn(space, `{"command":"head -c1; sleep 1000"}`)
	// More than a pipe holds, so the request is still at work when its first byte shows.
	input := fmt.Sprintf(`{"data":%q}`, strings.Repeat("x", 512<<10))
	var first sync.WaitGroup
	first.Go(func() { u.open("POST "+process+"/input", input, once, "k").Body.Close() })
	u.follow(process+"/output").want("output", "x")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := u.server.Service.Close(ended); err != nil {
		t.Fatal(err)
	}
	first.Wait()
	spawn := "POST " + space + "/processes"
	u.expect(503, spawn, `{"command":"true"}`, once, "turned away")
	u.server.Restart(t)
	u.expect(201, spawn, `{"command":"true"}`, once, "turned away")
	got := u.expect(503, "POST "+process+"/input", input, once, "k")
	if got.header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("got %+v", got)
	}
}
