package host_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/host/remote"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

var must = expecttest.Must

// eachHost runs a test on a real service, and on a real server on loopback.
func eachHost(t *testing.T, test func(*testing.T, host.Host)) {
	t.Run("local", func(t *testing.T) {
		spaces := local.New(resttest.Start(t).Service, space.Caller{KeyID: "test", Admin: true})
		t.Cleanup(func() { must(t, spaces.Close()) })
		test(t, spaces)
	})
	t.Run("remote", func(t *testing.T) {
		server := resttest.Start(t)
		api, err := client.New(client.Options{BaseURL: server.URL, APIKey: server.AdminKey})
		must(t, err)
		test(t, remote.New(api, t.Errorf))
	})
}

const asksAboutTee = `{"policyOverrides": {"shell": {"approvalRequired": ["tee"]}}}`

func create(t *testing.T, spaces host.Host, options string) host.Space {
	t.Helper()
	var parsed protocol.SpaceOptions
	must(t, json.Unmarshal([]byte(options), &parsed))
	made, err := spaces.Create(t.Context(), parsed)
	must(t, err)
	return made
}

func shell(command string) protocol.Message {
	return protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: command}}}
}

func lastEvent(t *testing.T, target host.Space, command string, observer space.Observer) protocol.Event {
	t.Helper()
	run, err := target.Run(t.Context(), shell(command), observer)
	must(t, err)
	if run.Status != protocol.RunCompleted {
		t.Fatalf("%s: got %+v", command, run)
	}
	return run.Events[len(run.Events)-1]
}

func approve(_ context.Context, pending protocol.PendingApproval) protocol.Approval {
	return protocol.Approval{OperationID: pending.OperationID, Decision: protocol.Approved}
}

func wantCode(t *testing.T, err error, code protocol.Code) {
	t.Helper()
	if protocol.CodeOf(err) != code {
		t.Errorf("got %v, want %s", err, code)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestASpaceIsFoundUntilItIsDestroyed(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		ctx, made := t.Context(), create(t, spaces, `{"limits": {"memoryMb": 200}}`)
		lastEvent(t, made, "echo kept >a", space.Observer{})
		found, err := spaces.Find(ctx, made.Info().ID)
		must(t, err)
		if lastEvent(t, found, "cat a", space.Observer{}).Stdout != "kept\n" || found.Info().Limits.MemoryMB != 200 {
			t.Errorf("found another space: %+v", found.Info())
		}
		must(t, made.Destroy(ctx), made.Destroy(ctx))
		_, err = found.Run(ctx, shell("true"), space.Observer{})
		wantCode(t, err, protocol.CodeSpaceNotFound)
		_, err = spaces.Find(ctx, "spc_none")
		wantCode(t, err, protocol.CodeSpaceNotFound)
	})
}

func TestARunStreamsAsksAndIsNeverLeftWaiting(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		target := create(t, spaces, asksAboutTee)
		if event := lastEvent(t, target, "echo a | tee", space.Observer{}); event.Type != protocol.EventPolicyDenied {
			t.Errorf("with nobody to ask: %+v", event)
		}
		var streamed string
		observer := space.Observer{Approve: approve, Output: func(piece protocol.Output) { streamed += piece.Data }}
		if event := lastEvent(t, target, "echo a | tee", observer); event.Stdout != "a\n" || streamed != "a\n" {
			t.Errorf("streamed %q, and got %+v", streamed, event)
		}
		run, err := spaces.RunOnce(t.Context(), protocol.OneShot{Message: shell("echo once")})
		if err != nil || run.Events[0].Stdout != "once\n" {
			t.Errorf("got %+v, %v", run, err)
		}
	})
}

func TestARunEndsWithItsContext(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		target := create(t, spaces, `{}`)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		observer := space.Observer{Output: func(protocol.Output) { cancel() }}
		_, _ = target.Run(ctx, shell("echo $$ >pid; echo begun; sleep 25"), observer) // either may tell of it
		if lastEvent(t, target, "kill -0 $(cat pid)", space.Observer{}).Success {
			t.Error("the command still runs")
		}
	})
}

func TestDirectoriesMoveAsArchives(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		ctx, from, to := t.Context(), create(t, spaces, `{}`), create(t, spaces, `{}`)
		lastEvent(t, from, "mkdir d && echo moved >d/a", space.Observer{})
		archive, err := from.ReadTar(ctx, "d")
		must(t, err)
		must(t, to.WriteTar(ctx, "e", archive), archive.Close())
		files, err := to.ListFiles(ctx, "e", false)
		if err != nil || len(files) != 1 || lastEvent(t, to, "cat e/a", space.Observer{}).Stdout != "moved\n" {
			t.Errorf("got %+v, %v", files, err)
		}
		_, err = to.ListFiles(ctx, "missing", false)
		wantCode(t, err, protocol.CodeFileNotFound)
	})
}

func TestAProcessIsReachedAtItsPortAndItsURL(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		ctx, target := t.Context(), create(t, spaces, `{}`)
		const server = "echo hello | tee a; exec python3 -m http.server -b 127.0.0.1 8000"
		process, err := target.StartProcess(ctx, protocol.ProcessOptions{Command: server}, nil)
		must(t, err)
		eventually(t, "it listens", func() bool {
			ports, err := target.Ports(ctx)
			return err == nil && slices.Contains(ports, 8000)
		})
		link, err := target.PreviewURL(ctx, 8000)
		must(t, err)
		address, err := url.Parse(link)
		must(t, err)
		// A browser resolves any name under localhost to loopback.
		browser := &http.Client{Transport: &http.Transport{
			DisableKeepAlives: true,
			Dial: func(string, string) (net.Conn, error) {
				return net.Dial("tcp", "127.0.0.1:"+address.Port())
			},
		}}
		for _, through := range []*http.Client{target.PortClient(ctx, 8000), browser} {
			response, err := through.Get(address.JoinPath("a").String())
			must(t, err)
			body, err := io.ReadAll(response.Body)
			must(t, err, response.Body.Close())
			if string(body) != "hello\n" {
				t.Errorf("got %s: %q", response.Status, body)
			}
		}
		printed, err := target.ReadProcess(ctx, process.ID, 0)
		if err != nil || !strings.HasPrefix(printed.Output, "hello\n") {
			t.Errorf("got %+v, %v", printed, err)
		}
		must(t, target.DeleteProcess(ctx, process.ID))
		wantCode(t, target.DeleteProcess(ctx, process.ID), protocol.CodeProcessNotFound)
	})
}

func TestAForkedContextHasTheVariables(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		ctx, target := t.Context(), create(t, spaces, `{}`)
		run := func(name, code string) {
			cell := protocol.Operation{Type: protocol.OpCode, Context: name, Code: code}
			run, err := target.Run(ctx, protocol.Message{Operations: []protocol.Operation{cell}}, space.Observer{})
			if err != nil || !run.Succeeded() {
				t.Errorf("got %+v, %v", run, err)
			}
		}
		_, err := target.ForkKernel(ctx, "a", "b", nil)
		wantCode(t, err, protocol.CodeNotFound)
		run("a", "x = 1")
		_, err = target.ForkKernel(ctx, "a", "b", nil)
		must(t, err)
		run("b", "assert x == 1")
	})
}

func TestATerminalTakesKeysAndASize(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		ctx, options := t.Context(), protocol.ProcessOptions{Command: "read n; stty size; exit $n", PTY: true}
		terminal, release, err := create(t, spaces, `{}`).OpenTerminal(ctx, options)
		must(t, err)
		defer release()
		must(t, terminal.Resize(ctx, protocol.TerminalSize{Cols: 99, Rows: 33}), terminal.Write(ctx, []byte("5\n")))
		var screen []byte
		code, err := terminal.Follow(ctx, func(data []byte, _ int64) error {
			screen = append(screen, data...)
			return nil
		})
		if code != 5 || err != nil || !strings.Contains(string(screen), "33 99") {
			t.Errorf("exit code %d, %v, after %q", code, err, screen)
		}
	})
}

func TestAnOfferedCapabilityAnswersUntilItIsWithdrawn(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		ctx := t.Context()
		offer := protocol.CapabilityOffer{
			Name: "oracle", Tools: []protocol.Tool{{Name: "ask", InputSchema: json.RawMessage(`{"type": "object"}`)}},
		}
		withdraw, err := spaces.OfferCapability(ctx, offer, func(protocol.ToolCall) protocol.ToolAnswer {
			return protocol.ToolAnswer{Result: json.RawMessage("42")}
		})
		must(t, err)
		target := create(t, spaces, `{"capabilities": ["oracle"]}`)
		const call = "python3 -c 'from capabilities import oracle; print(oracle.ask())'"
		if event := lastEvent(t, target, call, space.Observer{}); event.Stdout != "42\n" {
			t.Errorf("got %+v", event)
		}
		if found, err := spaces.Capability(ctx, "oracle"); err != nil || len(found.Tools) != 1 {
			t.Errorf("got %+v, %v", found, err)
		}
		withdraw()
		eventually(t, "it is gone", func() bool {
			found, err := spaces.Capability(ctx, "oracle")
			return protocol.CodeOf(err) == protocol.CodeNotFound || found.Error != ""
		})
	})
}

func TestAnImageWithNoBrowserHasNoDesktop(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		bare := protocol.SpaceOptions{Env: map[string]string{"PATH": "/none"}}
		if has, err := spaces.WouldHaveBrowser(t.Context(), bare); has || err != nil {
			t.Errorf("got %v, %v", has, err)
		}
		_, err := create(t, spaces, `{"env": {"PATH": "/none"}}`).OpenDesktop(t.Context())
		wantCode(t, err, protocol.CodeNotSupported)
	})
}

func TestDeniedHostsAreNamed(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		target := create(t, spaces, `{"policyOverrides": {"network": {"allowedDomains": ["allowed.test"]}}}`)
		denied := target.WatchNetwork(t.Context())
		lastEvent(t, target,
			`python3 -c 'import urllib.request as r; r.urlopen("http://other.test")'`, space.Observer{})
		if hosts := denied(); len(hosts) != 1 || !strings.HasPrefix(hosts[0], "other.test") {
			t.Errorf("got %q", hosts)
		}
	})
}
