package rest_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestMain(m *testing.M) {
	defer storetest.StopShared()
	m.Run()
}

// startTwo returns one key at two replicas.
func startTwo(t *testing.T, options ...resttest.Option) (a, b user) {
	options = append(options, resttest.AsReplica(storetest.Shared(t).NewDatabase(t)))
	a = start(t, options...)
	b = a
	b.server = resttest.Start(t, options...)
	return a, b
}

func (u user) listed(status protocol.SpaceStatus) int {
	u.Helper()
	return len(parse[[]protocol.Space](u, u.expect(200, "GET /v1/spaces?status="+string(status), "").Data))
}

// statusAfterSendingAll uploads as a client does that reads nothing before it has sent everything.
func (u user) statusAfterSendingAll(path string, size int) int {
	u.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(u.server.URL, "http://"))
	if err != nil {
		u.Fatal(err)
	}
	defer conn.Close()
	_, err = fmt.Fprintf(conn,
		"PUT %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
			"Content-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n%s",
		path, u.key, size, make([]byte, size))
	if err != nil {
		u.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		u.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

const untilGate = "until [ -e gate ]; do sleep 0.02; done"

func TestAnyReplicaServesAnySpace(t *testing.T) {
	a, b := startTwo(t)
	space := a.newSpace()
	b.withKey(a.server.NewKey(t, "second")).refused(protocol.CodeSpaceNotFound,
		"not found", "POST "+space+"/runs", message(shell("true")))
	b.expect(200, "GET "+space+"/files/../../etc", "") // the dots reach the other replica as they were sent
	large := strings.Repeat("x", 3<<20)
	b.expect(200, "PUT "+space+"/files/a%20b%3F", large, "Content-Type", "application/octet-stream")
	got := b.expect(200, "GET "+space+"/files/a%20b%3F", "", "Accept", "application/octet-stream")
	if got.text != large || len(got.header["X-Request-Id"]) != 1 {
		t.Errorf("got %d bytes with %v", len(got.text), got.header)
	}
	if status := b.statusAfterSendingAll(space+"/files/a%20b%3F/under", 32<<20); status != http.StatusBadRequest {
		t.Errorf("a refused upload got %d", status)
	}

	streamed := b.stream(space+"/runs", message(shell("echo early; "+untilGate)))
	if name, data := streamed.next(); name != "output" || !strings.Contains(string(data), "early") {
		t.Fatalf("got %s %s", name, data)
	}
	if b.listed(protocol.SpaceRunning) != 1 {
		t.Error("the other replica does not list the space as running")
	}
	b.openGate(space)
	if run := streamed.rest(discard); run.Status != protocol.RunCompleted {
		t.Errorf("got %+v", run)
	}

	b.expect(200, "PATCH "+space, `{"policyOverrides":{"shell":{"approvalRequired":["date"]}}}`)
	waiting := parse[protocol.Run](a, a.expect(200, "POST "+space+"/runs", message(shell("date"))).Data)
	if run, err := b.sdk().ApproveRun(t.Context(), waiting); err != nil || !run.Events[1].Success {
		t.Errorf("got %+v, %v", run, err)
	}

	b.expect(200, "POST "+space+"/pause", `{"keepProcesses":true}`)
	listed := parse[[]protocol.Space](b, b.expect(200, "GET /v1/spaces?status=paused", "").Data)
	if len(listed) != 1 || !listed[0].Frozen {
		t.Errorf("the other replica does not list the space as frozen: %+v", listed)
	}
	b.expect(200, "POST "+space+"/pause", "")
	if b.listed(protocol.SpacePaused) != 1 {
		t.Error("the other replica does not list the space as paused")
	}
	b.expect(200, "DELETE "+space, "")
	a.refused(protocol.CodeSpaceNotFound, "destroyed", "POST "+space+"/runs", message(shell("true")))
}

func TestAnyReplicaServesProcessesPortsAndPreviews(t *testing.T) {
	a, b := startTwo(t)
	space := a.newSpace()
	id := strings.TrimPrefix(space, "/v1/spaces/")
	process, err := a.sdk().StartProcess(t.Context(), id, protocol.ProcessOptions{Command: "read word; echo got $word"})
	if err != nil {
		t.Fatal(err)
	}
	attached, err := b.sdk().Attach(t.Context(), id, process.ID, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer attached.Close()
	heard := ""
	err = attached.Write(t.Context(), []byte("it\n"))
	if err == nil {
		_, err = attached.Follow(t.Context(), func(data []byte, _ int64) error { heard += string(data); return nil })
	}
	if err != nil || heard != "got it\n" {
		t.Errorf("got %q, %v", heard, err)
	}

	a.startWebServer(space)
	for _, v := range []visitor{
		b.visit(b.server.URL+space+"/ports/8000", http.Header{"Authorization": {"Bearer " + b.key}}),
		b.visitPreview(space, `{"port":8000}`),
	} {
		for name := range v.seen("POST", "/?a=b;c", "body").Header {
			if strings.Contains(strings.ToLower(name), "replica") || name == "Authorization" {
				t.Errorf("the program at %s saw %s", v.root, name)
			}
		}
	}
}

func TestAOneShotIsCancelledAndReplayedAtAnotherReplica(t *testing.T) {
	a, b := startTwo(t)
	body := message(shell("echo once; sleep 600"))
	response := a.open("POST /v1/runs", body, "Accept", "text/event-stream", "Idempotency-Key", "k")
	defer response.Body.Close()
	path := fmt.Sprintf("/v1/spaces/%s/runs/%s", response.Header.Get("X-Space-Id"), response.Header.Get("X-Run-Id"))
	repeated := make(chan answer)
	go func() { repeated <- b.send("POST /v1/runs", body, "Idempotency-Key", "k") }()
	cancelled := parse[protocol.Run](b, b.expect(200, "POST "+path+"/cancel", "").Data)
	again := <-repeated
	if cancelled.Status != protocol.RunCancelled || parse[protocol.Run](b, again.Data).ID != cancelled.ID ||
		again.header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("got %+v, and on a repeat %s", cancelled, again.text)
	}
}

func TestACallReachesAProgramAtAnotherReplica(t *testing.T) {
	a, b := startTwo(t)
	serve := func(u user, factor int) *client.Offer {
		type input struct {
			N int `json:"n"`
		}
		offer, err := u.sdk().ServeCapability(t.Context(), "maths",
			client.DefineTool("scale", "",
				func(_ context.Context, in input) (int, error) { return in.N * factor, nil }))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(offer.Close)
		return offer
	}
	first := serve(a, 2)
	b.withKey(a.server.NewKey(t, "second")).refused(protocol.CodeValidation,
		"no capability", "POST /v1/spaces", `{"capabilities":["maths"]}`)
	space := "/v1/spaces/" + parse[protocol.Space](b,
		b.expect(201, "POST /v1/spaces", `{"capabilities":["maths"]}`).Data).ID
	call := func() protocol.Event {
		return a.run(space, shell(`python3 -c 'from capabilities import maths; print(maths.scale(n=7))'`)).Events[0]
	}
	if got := call(); got.Stdout != "14\n" {
		t.Errorf("got %+v", got)
	}
	a.withKey("").refused(protocol.CodeUnauthorized, "other replicas", "POST /replica/calls", "{}")

	second := serve(b, 3)
	if err := first.Wait(); err == nil {
		t.Error("the first offer was not told of the second")
	}
	if got := call(); got.Stdout != "21\n" {
		t.Errorf("got %+v", got)
	}
	second.Close()
	a.eventually("the offer is withdrawn everywhere", func() bool {
		return a.send("GET /v1/capabilities/maths", "").status == 404
	})
}

func TestAnAnswerToACallMayArriveAtAnotherReplica(t *testing.T) {
	a, b := startTwo(t)
	offer := a.stream("/v1/capabilities", `{"name":"echo","tools":[{"name":"say","inputSchema":{"type":"object"}}]}`)
	offer.next()
	space := "/v1/spaces/" + parse[protocol.Space](b,
		b.expect(201, "POST /v1/spaces", `{"capabilities":["echo"]}`).Data).ID
	run := b.stream(space+"/runs", message(shell(`python3 -c 'from capabilities import echo; print(echo.say())'`)))
	_, data := offer.next()
	b.expect(200, "POST /v1/capabilities/echo/calls/"+parse[protocol.ToolCall](a, data).ID, `{"result":"heard"}`)
	if got := run.rest(discard).Events[0]; got.Stdout != "heard\n" {
		t.Errorf("got %+v", got)
	}
}

func TestATaskIsCancelledAtAnotherReplica(t *testing.T) {
	provider := llmtest.New(t, llmtest.OpenAI, llmtest.Reply{Wait: make(chan struct{})}, llmtest.Program("true"))
	model := provider.Model(t)
	a, b := startTwo(t, resttest.WithTasks(func(options *tasks.Options) {
		options.MaxTasks = 1
		options.Models = func(_ context.Context, engine *solve.Engine) error { engine.Model = model; return nil }
	}))
	path := "/v1/tasks/" + a.task(201, "POST /v1/tasks", shellTask).ID
	a.eventually("the model is asked", func() bool { return len(provider.Requests()) == 1 })
	if got := b.task(200, "GET "+path, "").Status; got != protocol.TaskRunning {
		t.Errorf("the other replica reads it as %s", got)
	}
	b.task(200, "POST "+path+"/cancel", "")
	a.eventually("its work stops, and frees its place", func() bool {
		return a.send("POST /v1/tasks", shellTask).status == 201
	})
}

// alternating sends each request to the other replica, as a load balancer may.
type alternating struct {
	users [2]user
	turn  chan int
}

func (r alternating) RoundTrip(request *http.Request) (*http.Response, error) {
	turn := <-r.turn
	r.turn <- 1 - turn
	request = request.Clone(request.Context())
	at, _ := url.Parse(r.users[turn].server.URL)
	request.URL.Host = at.Host
	request.Header.Set("Authorization", "Bearer "+r.users[turn].key)
	return http.DefaultTransport.RoundTrip(request)
}

func TestAnMCPClientKeepsItsSpaceBehindALoadBalancer(t *testing.T) {
	a, b := startTwo(t)
	balancer := alternating{[2]user{a, b}, make(chan int, 1)}
	balancer.turn <- 0
	for _, query := range []string{"", "?client=named"} {
		transport := &mcp.StreamableClientTransport{
			Endpoint: a.server.URL + "/mcp" + query, HTTPClient: &http.Client{Transport: balancer},
		}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
		if err != nil {
			t.Fatal(err)
		}
		for want := 1; want <= 3; want++ {
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{
				Name: "run_shell", Arguments: map[string]any{"command": "echo >>log; echo lines=$(wc -l <log)"},
			})
			if err != nil || !strings.Contains(result.Content[0].(*mcp.TextContent).Text, fmt.Sprint("lines=", want)) {
				t.Fatalf("call %d at /mcp%s: got %+v, %v", want, query, result, err)
			}
		}
		_ = session.Close()
	}
}

func TestAnMCPHandleWorksAtEveryReplica(t *testing.T) {
	a, b := startTwo(t)
	handle := ""
	for i, u := range []user{a, b, a, b} {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_shell",`+
			`"arguments":{"command":"echo >>log; `+
			`echo lines=$(wc -l <log)","space":%q},"_meta":{%q:"2026-07-28",%q:{}}}}`,
			handle, mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities)
		u.spec = nil
		got := u.expect(200, "POST /mcp", body, "Content-Type",
			"application/json", "Accept", "application/json, text/event-stream",
			"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "run_shell").text
		handle = regexp.MustCompile(`\w+\.[A-Z2-7]{26}`).FindString(got)
		if !strings.Contains(got, fmt.Sprint("lines=", i+1)) {
			t.Fatalf("call %d: got %s", i+1, got)
		}
	}
}

func TestASpaceOnAnAbsentMachineWaitsForIt(t *testing.T) {
	a, b := startTwo(t)
	kept, unwanted := a.newSpace(), a.newSpace()
	a.run(kept, shell("echo here >file"))
	a.server.Stop()
	b.refused(protocol.CodeUnavailable, "is away", "GET "+kept+"/files/file", "")
	b.expect(200, "DELETE "+unwanted, "")

	a.server.Restart(t)
	if got := b.run(kept, shell("cat file")).Events[0].Stdout; got != "here\n" {
		t.Errorf("got %q", got)
	}
	if left, _ := filepath.Glob(a.server.Dir.Path("spaces", "*")); len(left) != 1 {
		t.Errorf("the files of the destroyed space stayed: %v", left)
	}
}

func TestAReplicaThatLeavesWaitsForTheRunsThatItPassedOn(t *testing.T) {
	a, b := startTwo(t)
	space := a.newSpace()
	streamed := b.stream(space+"/runs", message(shell("echo early; "+untilGate)))
	streamed.next()
	closed := make(chan error, 1)
	go func() { closed <- b.server.Service.Close(t.Context()) }()
	b.eventually("it is leaving", func() bool { return b.send("GET /health/ready", "").status == 503 })
	a.run(space, shell("true"))
	if len(closed) > 0 {
		t.Error("it did not wait")
	}
	a.openGate(space)
	if run, err := streamed.rest(discard), <-closed; run.Status != protocol.RunCompleted || err != nil {
		t.Errorf("got %+v, %v", run, err)
	}
}

func TestASpaceThatIsDestroyedOnRecordLosesItsFiles(t *testing.T) {
	a, b := startTwo(t)
	space := a.newSpace()
	a.expect(200, "GET "+b.newSpace(), "") // so that it knows of the other
	err := b.server.Store.DestroySpace(t.Context(), strings.TrimPrefix(space, "/v1/spaces/"), store.Now())
	if err != nil {
		t.Fatal(err)
	}
	b.server.Stop() // a departure has the others tidy at once
	a.eventually("its holder lets go of it", func() bool {
		left, _ := filepath.Glob(a.server.Dir.Path("spaces", "*"))
		return len(left) == 0
	})
}

func TestOnlyTheMachineThatHasASnapshotForgetsIt(t *testing.T) {
	a, b := startTwo(t)
	source := a.newSpace()
	fork := "/v1/spaces/" + parse[protocol.Space](a, a.expect(201, "POST "+source+"/fork", "").Data).ID
	a.expect(200, "DELETE "+source, "") // or it would keep the snapshot as its baseline
	a.server.Stop()
	b.server.Restart(t) // which sweeps
	a.server.Restart(t)
	b.expect(200, "DELETE "+fork, "")
	if left, _ := filepath.Glob(a.server.Dir.Path("snapshots", "*", "files")); len(left) > 0 {
		t.Errorf("the fork's snapshot stayed: %v", left)
	}
}

// counting is a real backend that counts the listings of what it keeps.
type counting struct {
	sandbox.Backend
	listings *atomic.Int32
}

func (c counting) Kept(ctx context.Context) ([]string, error) {
	c.listings.Add(1)
	return c.Backend.Kept(ctx)
}

func TestAServerTakesItsSpacesBackWithOneListing(t *testing.T) {
	var listings atomic.Int32
	a := start(t, resttest.AsReplica(storetest.Shared(t).NewDatabase(t)),
		resttest.WithService(func(options *space.Options) {
			options.Backend = counting{options.Backend, &listings}
		}))
	spaces := []string{a.newSpace(), a.newSpace()}
	a.server.Restart(t)
	for _, each := range spaces {
		a.run(each, shell("true"))
	}
	if count := listings.Load(); count != 1 {
		t.Errorf("the backend was listed %d times", count)
	}
}
