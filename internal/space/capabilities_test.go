package space_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func granting(names ...string) protocol.SpaceOptions {
	return protocol.SpaceOptions{Capabilities: names}
}

// mirroring is a command that prints what a tool of sandboxtest.Mirror answers.
func mirroring(tool string, n int) string {
	return fmt.Sprintf(`python3 -c 'from capabilities import mirror; print(mirror.%s(n=%d)["n"])'`, tool, n)
}

func (f *fixture) upload(id, name string) {
	f.t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	must(f.t, err)
	f.run(id, protocol.Message{
		Operations: []protocol.Operation{
			{Type: protocol.OpCreateFile, Path: "/tmp/deep/" + name, Content: string(content)},
		},
	})
}

func (f *fixture) fails(id, command, mention string) {
	f.t.Helper()
	if run := f.run(id, script(command)); run.Succeeded() || !strings.Contains(run.Events[0].Stderr, mention) {
		f.t.Errorf("%s: got %+v, want a failure that mentions %q", command, run, mention)
	}
}

func TestRealMCPServersAreCalledFromEachLanguageWithNoNetwork(t *testing.T) {
	tools, served := os.Getenv("SPACES_TEST_TOOLS"), t.TempDir()
	if _, err := exec.LookPath("bun"); err != nil || tools == "" {
		t.Skip("needs SPACES_TEST_TOOLS and bun, which make test-all provides")
	}
	server := func(name, argument string) config.MCPServer {
		return config.MCPServer{
			Command: "node", Args: []string{
				filepath.Join(tools, "node_modules/@modelcontextprotocol", name, "dist/index.js"), argument,
			},
		}
	}
	f := start(t, space.Options{Capabilities: capability.Options{ListTimeout: time.Minute, Servers: config.MCPServers{
		"everything": server("server-everything", "stdio"),
		"files":      server("server-filesystem", served), "down": {Command: "false"},
	}}})
	id := f.create(granting("everything", "files", "down"))
	f.upload(id, "real_servers.py")
	f.upload(id, "real_servers.mjs")
	for _, command := range []string{"python3 real_servers.py", "node real_servers.mjs", "bun real_servers.mjs"} {
		f.prints(id, "cd /tmp/deep && "+command+" "+served,
			"The sum of 2 and 3 is 5.\n['conditions', 'humidity', 'temperature']\n"+
				"200000\nTrue\nVALIDATION_ERROR True\nTOOL_ERROR True\n")
	}
	if written, _ := os.ReadDir(served); len(written) != 3 {
		t.Errorf("the host has %v", written)
	}
	f.prints(id,
		`node -e 'require("@capabilities/everything").everything.echo({message: "cjs"}).then(console.log)'; ls -A`,
		"Echo: cjs\n")
	f.fails(id, `python3 -c 'from capabilities import down; down.any_tool()'`, "its MCP server is down")
}

func TestAGrantIsCheckedAuditedAndKept(t *testing.T) {
	f := start(t, space.Options{})
	leave := sandboxtest.Mirror(t, f.Service, alice, "mirror")
	refused(t, errOf(f.Create(t.Context(), bob, granting("mirror"))), protocol.CodeValidation,
		`capabilities[0]: there is no capability "mirror"; the known ones are http`)
	refused(t, errOf(f.Capabilities(bob).Get(t.Context(), "mirror@alice")), protocol.CodeNotFound, "mirror")
	refused(t, errOf(f.Create(t.Context(), bob, granting("mirror@alice"))), protocol.CodeValidation, "capabilities[0]")
	if seen, err := f.Capabilities(admin).Get(t.Context()); err != nil ||
		len(seen) != 2 || seen[1].Name != "mirror@alice" {
		t.Errorf("an admin sees %+v, %v", seen, err)
	}

	id := f.create(granting("mirror"))
	f.upload(id, "raw_calls.py")
	f.prints(id, "python3 /tmp/deep/raw_calls.py", "VALIDATION_ERROR\nFORBIDDEN\nNOT_FOUND\nTOO_LARGE\nok\n")
	entries, _, err := f.Runs(alice).ListAudit(t.Context(), id, protocol.AuditCapability, space.Query{})
	must(t, err)
	if len(entries) != 5 || entries[0].Target != "mirror.reflect" ||
		entries[0].RunID == "" || entries[3].Outcome != protocol.OutcomeDenied ||
		strings.Contains(fmt.Sprint(entries), "hunter2") {
		t.Errorf("the audit log has %+v", entries)
	}

	leave()
	sandboxtest.Mirror(t, f.Service, bob, "mirror")
	f.fails(id, mirroring("reflect", 1), "its program has left")

	f.restart()
	f.prints(id, `python3 -c 'from capabilities import mirror; print("reflect" in dir(mirror))'`, "False\n")
	f.run(id, script(`(until grep -qr reflect /node_modules/; do sleep 0.01; done; touch followed) >/dev/null 2>&1 &`))
	sandboxtest.Mirror(t, f.Service, alice, "mirror")
	eventually(t, "the modules follow with no command", func() bool {
		listed, err := f.space(id).Files().List(t.Context(), "", false)
		return err == nil && len(listed.Files) == 1
	})
	fork, err := f.space(id).Fork(t.Context(), protocol.ForkOptions{})
	must(t, err)
	f.prints(fork.ID(), mirroring("reflect", 2), "2\n")
}

func TestACallWaitsForApproval(t *testing.T) {
	f := start(t, space.Options{})
	sandboxtest.Mirror(t, f.Service, alice, "mirror")
	id := f.create(granting("mirror"))
	waits := func(run protocol.Run, n int) protocol.Run {
		t.Helper()
		stored, err := f.Runs(alice).Get(t.Context(), id, run.ID)
		must(t, err)
		for _, each := range []protocol.Run{run, stored} {
			p := each.PendingApproval
			if each.Status != protocol.RunAwaitingApproval || p.OperationType != protocol.OpCapability ||
				fmt.Sprint(p.Details) != fmt.Sprintf("map[arguments:map[n:%d] capability:mirror tool:guarded]", n) {
				t.Fatalf("got %+v, want it to wait at call %d", each, n)
			}
		}
		return run
	}
	answer := func(run protocol.Run, decision protocol.Decision, observer space.Observer) (protocol.Run, error) {
		return f.Runs(alice).Resume(t.Context(), id, run.ID, protocol.Approval{
			OperationID: run.PendingApproval.OperationID, Decision: decision, Reason: "why",
		}, observer)
	}
	becomes := func(run protocol.Run, want protocol.RunStatus) {
		t.Helper()
		eventually(t, "the run is "+string(want), func() bool {
			stored, err := f.Runs(alice).Get(t.Context(), id, run.ID)
			return err == nil && stored.Status == want
		})
	}

	first := waits(f.run(id, script(mirroring("guarded", 1)+";"+mirroring("guarded", 2), "echo after")), 1)
	var streamed string
	second, err := answer(first, protocol.Approved, space.Observer{
		Output: func(piece protocol.Output) { streamed += piece.Data },
	})
	must(t, err)
	waits(second, 2)
	refused(t, errOf(answer(first, protocol.Approved, space.Observer{})),
		protocol.CodeConflict, "waits for an answer on")
	last, err := answer(second, protocol.Denied, space.Observer{
		Output: func(piece protocol.Output) { streamed += piece.Data },
	})
	must(t, err)
	e := last.Events
	if last.Status != protocol.RunCompleted || len(e) != 4 ||
		e[2].Stdout != "1\n" || !strings.Contains(e[2].Stderr, "was denied: why") ||
		!strings.HasPrefix(streamed, "1\n") || !strings.HasSuffix(streamed, "after\n") {
		t.Errorf("got %+v, and streamed %q", last, streamed)
	}

	// The cell is timed once its kernel is up, and a command that times out meanwhile shows that its time has passed.
	const timeout = 1500
	cell := protocol.Operation{Type: protocol.OpCode, Code: "from capabilities import mirror"}
	timed := protocol.Operation{Type: protocol.OpCode, Code: `print(mirror.guarded(n=3)["n"])`, Timeout: timeout}
	patient := waits(f.run(id, protocol.Message{Operations: []protocol.Operation{cell, timed}}), 3)
	if other := f.run(id, protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpShell, Command: "sleep 20", Timeout: timeout}},
	}); !other.Events[0].TimedOut {
		t.Errorf("another run's question stopped the clock: %+v", other)
	}
	if done, err := answer(patient, protocol.Approved, space.Observer{}); err != nil ||
		!done.Succeeded() || done.Events[2].Stdout != "3\n" {
		t.Errorf("got %+v, %v", done, err)
	}

	// A forked context's question comes up in its own run.
	must(t, errOf(f.space(id).Kernels().Fork(t.Context(), "default", protocol.KernelForkOptions{Context: "b"}, nil)))
	forked := protocol.Operation{Type: protocol.OpCode, Context: "b", Code: "mirror.guarded(n=9)"}
	must(t, errOf(f.Runs(alice).Cancel(t.Context(), id,
		waits(f.run(id, protocol.Message{Operations: []protocol.Operation{forked}}), 9).ID)))

	if cancelled, err := f.Runs(alice).Cancel(t.Context(), id, waits(f.run(id, script(mirroring("guarded", 4))), 4).
		ID); err != nil || cancelled.Status != protocol.RunCancelled {
		t.Errorf("got %+v, %v", cancelled, err)
	}
	abandoned := waits(f.run(id, script(mirroring("guarded", 5)+" & echo $! > pid; wait")), 5)
	f.prints(id, "until [ -s pid ]; do sleep 0.01; done; kill $(cat pid)", "")
	becomes(abandoned, protocol.RunCompleted)

	once, err := f.RunOnce(t.Context(), alice, protocol.OneShot{
		Message: script(mirroring("guarded", 6)), Space: new(granting("mirror")),
	}, space.Observer{})
	if err != nil || !strings.Contains(once.Events[0].Stderr, "nobody can be asked") {
		t.Errorf("a one-shot gave %+v, %v", once, err)
	}
	_, err = f.space(id).Processes().Start(t.Context(), protocol.ProcessOptions{
		Command: mirroring("guarded", 7) + " 2>said",
	}, nil)
	must(t, err)
	f.prints(id, "until grep -qs 'nobody can be asked' said; do sleep 0.01; done", "")
	answers, _, err := f.Runs(alice).ListAudit(t.Context(), id, protocol.AuditApproval, space.Query{})
	if err != nil || len(answers) != 3 ||
		!slices.ContainsFunc(answers, func(e protocol.AuditEntry) bool { return e.Outcome == protocol.OutcomeDenied }) {
		t.Errorf("audited %+v, %v", answers, err)
	}

	doomed := f.create(granting("mirror"))
	waiting := f.run(doomed, script(mirroring("guarded", 8)))
	must(t, errOf(f.Destroy(t.Context(), alice, doomed)))
	if ended, err := f.Runs(alice).Get(t.Context(), doomed, waiting.ID); err != nil ||
		ended.Status != protocol.RunCancelled {
		t.Errorf("got %+v, %v", ended, err)
	}
	// No answer can come once the service closes, so it does not wait for one.
	left := waits(f.run(id, script(mirroring("guarded", 9))), 9)
	must(t, f.Close(context.Background()))
	becomes(left, protocol.RunCompleted)
}
