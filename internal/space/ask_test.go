package space_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAConnectionAndItsTimeoutWaitForAnAnswer(t *testing.T) {
	site := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }))
	defer site.Close()
	port := site.Listener.Addr().(*net.TCPAddr).Port
	type question struct {
		host   string
		answer chan error
	}
	questions := make(chan question, 16)
	service, _ := sandboxtest.NewService(t,
		space.Options{Backend: nativetest.Backend(t), Rules: space.Rules{AskHost: func(host string) <-chan error {
			q := question{host, make(chan error, 1)}
			questions <- q
			return q.answer
		}}}, "site.test", "blocked.test")
	f := &fixture{Service: service, t: t}
	var options protocol.SpaceOptions
	options.PolicyOverrides.Network.BlockedDomains = []string{"blocked.test"}
	created, err := f.Scratch(t.Context(), alice, options)
	must(t, err)
	id := created.ID()
	// Bash alone, so that even a loaded machine connects well within the timeout.
	get := func(host string) string {
		return fmt.Sprintf(
			`exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf 'GET http://%s:%d/ HTTP/1.0\r\n\r\n' >&3; cat <&3`,
			host, port)
	}
	one := func(operation protocol.Operation) protocol.Event {
		return f.run(id, protocol.Message{Operations: []protocol.Operation{operation}}).Events[0]
	}
	one(protocol.Operation{Type: protocol.OpCode, Code: "import subprocess, time"})

	const timeout = 1500 * time.Millisecond
	var running sync.WaitGroup
	for _, operation := range []protocol.Operation{
		{Type: protocol.OpShell, Command: get("site.test") + "; sleep 25"},
		{
			Type: protocol.OpCode,
			Code: fmt.Sprintf("subprocess.run(['bash', '-c', %q]); time.sleep(25)", get("site.test")),
		},
	} {
		running.Go(func() {
			operation.Timeout = timeout.Milliseconds()
			event := one(operation)
			if !strings.HasSuffix(event.Stdout, "reached") || !event.TimedOut ||
				event.Error != "" || operation.Type == protocol.OpShell && event.ExitCode != 124 {
				t.Errorf("want the answer and then a timeout, got %+v", event)
			}
		})
	}
	first, second := <-questions, <-questions
	time.Sleep(timeout) // the user thinks for longer than the operations may take
	first.answer <- nil
	second.answer <- nil
	running.Wait()
	if want := fmt.Sprint("site.test:", port); first.host != want {
		t.Errorf("asked about %s, want %s", first.host, want)
	}

	running.Go(func() {
		q := <-questions
		q.answer <- errors.New("no")
		if q.host != "site.test" {
			t.Errorf("a connection by name asked about %s", q.host)
		}
	})
	event := f.run(id, script("cat </dev/tcp/site.test/80")).Events[0]
	if fmt.Sprint(event.BlockedHosts) != "[site.test]" {
		t.Errorf("by name: %+v", event)
	}
	running.Wait()

	for host, rule := range map[string]string{
		"blocked.test": "network.blockedDomains", "127.0.0.1": "network.allowPrivate",
	} {
		event := f.run(id, script(get(host))).Events[0]
		if !strings.Contains(event.Stdout, "403 Blocked by "+rule) || len(questions) > 0 {
			t.Errorf("%s: got %+v and %d questions", host, event, len(questions))
		}
	}
}
