package rest_test

import (
	"io"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

func impatient() resttest.Option {
	return resttest.WithAPI(func(options *rest.Options) { options.StallTimeout = time.Second })
}

func TestBunRunsAFileThatTheMessageMade(t *testing.T) {
	if _, err := exec.LookPath("bun"); err != nil {
		t.Skip("needs bun on PATH")
	}
	u := start(t)
	run := u.run(u.newSpace(),
		protocol.Operation{
			Type: protocol.OpCreateFile, Path: "hello.ts",
			Content: `const who: string = "spaces"; console.log("Hello, " + who)`,
		},
		shell("bun run hello.ts"))
	if !run.Succeeded() || run.Events[1].Stdout != "Hello, spaces\n" {
		t.Errorf("got %+v", run)
	}
}

func TestAOneShotRunGivesExactOutputAndLeavesNoSpace(t *testing.T) {
	u := start(t)
	got := u.expect(201, "POST /v1/runs", `{"id":"mine","space":{"env":{"V":"a \"b\" $c"}},"operations":[
		{"type":"shell","command":"printf 'a\\n\\n\\r\\nb'"},
		{"type":"shell","command":"printf 'x\\377\\000y'"},
		{"type":"shell","command":"printf %s \"$V\"; exit 7"}]}`)
	run := parse[protocol.Run](u, got.Data)
	if e := run.Events; run.InputID != "mine" || run.Status != protocol.RunCompleted ||
		e[0].Stdout != "a\n\n\r\nb" || e[1].StdoutBase64 != "eP8AeQ==" ||
		e[2].Stdout != `a "b" $c` || e[2].ExitCode != 7 {
		t.Errorf("got %s", got.text)
	}
	if spaces := u.expect(200, "GET /v1/spaces", "").Data; string(spaces) != "[]" {
		t.Errorf("left %s", spaces)
	}
}

func TestNothingOfABadMessageRuns(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	body := message(shell("touch ran"), protocol.Operation{Type: protocol.OpReadFile, Path: "a\x00"})
	u.refused(protocol.CodeValidation, "operations[1].path", "POST "+space+"/runs", body)
	u.refused(protocol.CodeValidation, "operations[1].path", "POST "+space+"/runs", body, "Accept", "text/event-stream")
	u.refused(protocol.CodeFileNotFound, "ran", "GET "+space+"/files/ran", "")
}

func TestAStreamNeverSplitsACharacter(t *testing.T) {
	u := start(t)
	var text string
	run := u.stream("/v1/runs", message(shell(`printf '\346\227'; sleep 0.2; printf '\245'`))).
		rest(func(output protocol.Output) {
			text += output.Data
		})
	if text != "日" || run.Events[0].Stdout != "日" {
		t.Errorf("streamed %q, collected %+v", text, run)
	}
}

func TestAQuietStreamIsKeptAliveAndOutlastsTheStallTimeout(t *testing.T) {
	u := start(t, impatient())
	space := u.newSpace()
	stream := u.stream(space+"/runs", message(shell(gate)))
	for range 3 {
		if name, data := stream.next(); name != "" {
			t.Fatalf("got %s %s, want a comment", name, data)
		}
	}
	u.openGate(space)
	if run := stream.rest(discard); !run.Succeeded() {
		t.Errorf("got %+v", run)
	}
}

func TestAStreamingClientCanCancelItsRun(t *testing.T) {
	u := start(t)
	for _, path := range []string{u.newSpace() + "/runs", "/v1/runs"} {
		stream := u.stream(path, message(shell("echo up; "+gate), shell("echo never")))
		if name, _ := stream.next(); name != "output" {
			t.Fatalf("got %s first", name)
		}
		u.expect(200,
			"POST /v1/spaces/"+stream.header.Get("X-Space-Id")+"/runs/"+stream.header.Get("X-Run-Id")+"/cancel", "")
		run := stream.rest(func(output protocol.Output) { t.Errorf("got %+v after the cancel", output) })
		if run.Status != protocol.RunCancelled {
			t.Errorf("%s: got %+v", path, run)
		}
	}
}

func TestAFloodOfOutputHarmsNeitherRunNorServer(t *testing.T) {
	const size = 200_000_000
	flood := message(protocol.Operation{
		Type: protocol.OpShell, Timeout: 600_000, Command: `[ "$HOME" = /home/agent ] && yes | head -c 200000000`,
	})
	for name, read := range map[string]func(*testing.T, events){
		"read to the end": func(t *testing.T, stream events) {
			var peak uint64
			for total := int64(0); ; {
				n, err := io.CopyN(io.Discard, stream.lines, 16<<20)
				total += n
				runtime.GC()
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				if peak = max(peak, memory.HeapAlloc); err != nil {
					// In JSON, "y\n" takes three bytes.
					if total < size/2*3 || peak > size/3 {
						t.Errorf("read %d bytes (%v), with up to %d on the heap", total, err, peak)
					}
					return
				}
			}
		},
		"hung up on": func(_ *testing.T, stream events) {
			stream.next()
			stream.Close()
		},
		"never read": func(*testing.T, events) {},
	} {
		t.Run(name, func(t *testing.T) {
			var options []resttest.Option
			if name == "never read" {
				options = append(options, impatient())
			}
			u := start(t, options...)
			space := u.newSpace()
			stream := u.stream(space+"/runs", flood)
			read(t, stream)
			run := u.ended(space, stream.header.Get("X-Run-Id"))
			if event := run.Events[0]; !run.Succeeded() || !event.Truncated || !strings.HasPrefix(event.Stdout, "y\n") {
				t.Errorf("got %s, exit code %d, truncated %v, %q",
					run.Status, event.ExitCode, event.Truncated, event.Error)
			}
		})
	}
}

func TestRunsAreListedInPages(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	older, newer := u.run(space, shell("true")), u.run(space, shell("false"))
	for query, want := range map[string]protocol.Run{"limit=1": newer, "limit=1&offset=1&status=completed": older} {
		got := u.expect(200, "GET "+space+"/runs?"+query, "")
		runs := parse[[]protocol.Run](u, got.Data)
		if len(runs) != 1 || runs[0].ID != want.ID || got.Meta.HasMore != (want.ID == newer.ID) {
			t.Errorf("%s: got %s", query, got.text)
		}
	}
	u.refused(protocol.CodeRunNotFound, "run_nope", "GET "+space+"/runs/run_nope", "")
}
