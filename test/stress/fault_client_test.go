package stress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/protocol"
)

// A stall is all that a client sends. It then reads the head of an answer with
// this status, unless that is zero, and does no more.
type stall struct {
	name, sends string
	status      int
}

func rawRequest(line, body string, length int, headers ...string) string {
	headers = append(headers, "Host: localhost",
		"Authorization: Bearer "+clitest.AdminKey, fmt.Sprint("Content-Length: ", length))
	return line + " HTTP/1.1\r\n" + strings.Join(headers, "\r\n") + "\r\n\r\n" + body
}

// stallsOn lists every stage. Each answer is more than the sockets hold,
// and each command ends by adding a line to "log".
func stallsOn(id, process string) []stall {
	const (
		asJSON, asBytes, asTar = "Content-Type: application/json", "Content-Type: application/octet-stream", "Content-Type: application/x-tar"
		events, eitherWay      = "Accept: text/event-stream", "Accept: application/json, text/event-stream"
		flood                  = `{"operations":[{"type":"shell","command":"yes 0123456789 | head -c 8M; echo >>log"}]}`
		toolCall               = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_shell","arguments":{"command":"yes | head -c 1M"},` +
			`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
	)
	at := "/v1/spaces/" + id
	whole := func(line, body string, headers ...string) string {
		return rawRequest(line, body, len(body), headers...)
	}
	half := func(line, body string, headers ...string) string { return rawRequest(line, body, 1<<20, headers...) }
	attach := whole("GET "+at+"/processes/"+process+"/attach", "",
		"Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13",
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==")
	return []stall{
		{"nothing", "", 0},
		{"half of the headers", "POST /v1/runs HTTP/1.1\r\nHost: loc", 0},
		{"half of a body with no key", "POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{", 0},
		{"half of a run", half("POST "+at+"/runs", `{"oper`, asJSON), 0},
		{"half of a run with a key", half("POST "+at+"/runs", `{"oper`, asJSON, "Idempotency-Key: half"), 0},
		{"half of a file", half("PUT "+at+"/files/half", "half", asBytes), 0},
		{"half of an archive", half("PUT "+at+"/files/half", "half", asTar), 0},
		{"half of an MCP call", half("POST /mcp", `{"json`, asJSON, eitherWay), 0},
		{"half of a request to a port", half("POST "+at+"/ports/8000/", "half"), 0},
		{"half of a WebSocket frame", attach + "\x82\xfe\x10", http.StatusSwitchingProtocols},
		{"an unread WebSocket", attach, http.StatusSwitchingProtocols},
		{"an unread run", whole("POST "+at+"/runs", flood, asJSON, events), http.StatusCreated},
		{"an unread one-shot", whole("POST /v1/runs", flood, asJSON, events), http.StatusCreated},
		{"a process's unread output", whole("GET "+at+"/processes/"+process+"/output", "", events), http.StatusOK},
		{"an unread file as JSON", whole("GET "+at+"/files/big?encoding=base64", ""), http.StatusOK},
		{"an unread download", whole("GET "+at+"/files/big", "", "Accept: application/octet-stream"), http.StatusOK},
		{"an unread archive", whole("GET "+at+"/files/%2Fworkspace", "", "Accept: application/x-tar"), http.StatusOK},
		{"a port's unread answer", whole("GET "+at+"/ports/8000/big", ""), http.StatusOK},
		{"an unread MCP result", whole("POST "+at+"/mcp", toolCall, asJSON, eitherWay,
			"Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: run_shell"), http.StatusOK},
	}
}

func (s stall) begin(t *testing.T, server *clitest.Server) *net.TCPConn {
	t.Helper()
	dialed, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(server.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	conn := dialed.(*net.TCPConn)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, s.sends)
	if err = errors.Join(err, conn.SetDeadline(time.Now().Add(2*time.Minute))); err != nil {
		t.Fatal(err)
	}
	if s.status != 0 {
		line, err := bufio.NewReader(conn).ReadString('\n')
		if !strings.Contains(line, fmt.Sprint(" ", s.status, " ")) {
			t.Fatalf("%s: got %q, %v", s.name, line, err)
		}
	}
	return conn
}

func TestFaultClientsThatStallOrLeaveHoldUpNobodyAndLeaveNothing(t *testing.T) {
	server, ctx := serveNative(t, "--pool-size=0"), t.Context()
	api := server.Client()
	empty := takeCensus(t, server)
	made, err := api.CreateSpace(ctx, protocol.SpaceOptions{Policy: "permissive"})
	must(t, err)
	_, err = api.StartProcess(ctx, made.ID, protocol.ProcessOptions{
		Command: "truncate -s 8M big; exec python3 -m http.server 8000",
	})
	must(t, err)
	eventually(t, "the port answers", func() bool {
		event, _ := api.Exec(ctx, made.ID, "echo >/dev/tcp/127.0.0.1/8000")
		return event.Success
	})
	// The shell of run_shell lasts, so it is started before the count.
	opening := shellMessage("true")
	opening.Operations[0].Session = "run_shell"
	_, err = api.Run(ctx, made.ID, opening)
	must(t, err)
	before := takeCensus(t, server)
	before.diskKB += 8 << 10 // the space's own journal

	endings := []func(*net.TCPConn){
		func(conn *net.TCPConn) { must(t, conn.Close()) },
		func(conn *net.TCPConn) { must(t, errors.Join(conn.SetLinger(0), conn.Close())) }, // a reset
	}
	if *long { // the server has to cut them off
		endings = append(endings, func(*net.TCPConn) {})
	}
	for round, end := range endings {
		process, err := api.StartProcess(ctx, made.ID, protocol.ProcessOptions{
			Command: "read; for i in $(seq 32); do yes 0123456789 | head -c 256K; done",
		})
		must(t, err)
		stalls := stallsOn(made.ID, process.ID)
		var conns []*net.TCPConn
		for _, each := range stalls {
			conns = append(conns, each.begin(t, server))
		}
		must(t, api.WriteProcess(ctx, made.ID, process.ID, protocol.ProcessInput{Data: "\n"}))
		_, err = api.FollowProcess(ctx, made.ID, process.ID, 0, func(protocol.ProcessOutput) error { return nil })
		must(t, err)
		must(t, api.WriteFile(ctx, made.ID, "other", strings.NewReader("served")))
		event, err := api.Exec(ctx, made.ID, "cat other; ls -A | grep -vxE 'big|log|other'")
		if event.Stdout != "served" {
			t.Errorf("another client, which must see no part of an upload, got %q, %v", event.Stdout, err)
		}
		run, err := api.RunOnce(ctx, protocol.OneShot{Message: commandsOf("true")})
		must(t, errors.Join(err, outcomeOf(run)))

		for _, conn := range conns {
			end(conn)
		}
		awaitCensus(t, server, before)
		for i, conn := range conns {
			if stalls[i].status != 0 {
				continue // a whole answer may fit in the sockets, which are then merely idle
			}
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%s: the server never hung up", stalls[i].name)
			}
		}
		if event, err := api.Exec(ctx, made.ID,
			"wc -l <log; ls -A"); event.Stdout != fmt.Sprintf("%d\nbig\nlog\nother\n", round+1) {
			t.Errorf("the runs that finished, and the files: %q, %v", event.Stdout, err)
		}
	}
	for run, err := range api.ListRuns(ctx, made.ID, client.RunFilter{}) {
		must(t, err)
		if run.Status != protocol.RunCompleted {
			t.Errorf("%s reads %s", run.ID, run.Status)
		}
	}
	must(t, api.DestroySpace(ctx, made.ID))
	awaitCensus(t, server, empty)
}
