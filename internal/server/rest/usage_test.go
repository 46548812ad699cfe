package rest_test

import (
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestWatchingASpaceNeitherKeepsItAwakeNorWakesItNorIsAudited(t *testing.T) {
	u := start(t,
		resttest.WithService(func(options *space.Options) { options.Timeouts.IdleSleep = 300 * time.Millisecond }))
	watched := u.newSpace()
	usage := func() protocol.SpaceUsage {
		return parse[protocol.SpaceUsage](u, u.expect(200, "GET "+watched+"/usage", "").Data)
	}
	u.run(watched, shell("("+gate+") >/dev/null 2>&1 &"))
	if got := usage(); !got.Running || got.Processes == 0 || got.MemoryBytes == 0 || got.DiskBytes == nil {
		t.Errorf("at work it uses %+v", got)
	}
	u.withKey(u.server.NewKey(t, "other")).refused(protocol.CodeSpaceNotFound, "", "GET "+watched+"/usage", "")
	u.openGate(watched)
	audited := string(u.expect(200, "GET "+watched+"/audit", "").Data)

	watch := func() (paused bool) {
		for _, path := range []string{
			"/v1/spaces", "/v1/runs?status=awaiting_approval", watched + "/runs", watched + "/audit",
		} {
			u.open("GET "+path, "").Body.Close() // unchecked, to be much quicker than the sleep
		}
		return !usage().Running
	}
	u.eventually("it sleeps", watch)
	if !watch() || string(u.expect(200, "GET "+watched+"/audit", "").Data) != audited {
		t.Error("watching woke the space, or was audited")
	}
	got := string(u.expect(200, "GET "+watched+"/usage", "").Data)
	if got != `{"running":false,"memoryBytes":0,"cpuSeconds":0,"processes":0,"ports":[]}` {
		t.Errorf("asleep it uses %s", got)
	}
	u.expect(200, "DELETE "+watched, "")
	u.refused(protocol.CodeSpaceNotFound, "destroyed", "GET "+watched+"/usage", "")
}
