package rest_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const megabyteOfOutput = "head -c 1000000 /dev/zero | tr '\\0' x"

// startWithMemory starts a server whose budget any request of a megabyte overdraws.
func startWithMemory(t *testing.T, timeout time.Duration, options ...resttest.Option) (user, *quota.Memory) {
	memory := &quota.Memory{Total: 1 << 20, Timeout: timeout}
	u := start(t, append(options, resttest.WithService(func(o *space.Options) { o.Quotas.Memory = memory }))...)
	u.spec = nil // it is slow on large answers
	return u, memory
}

func createFile(size int) protocol.Operation {
	return protocol.Operation{
		Type: protocol.OpCreateFile, Path: "f", Content: strings.Repeat("x", size), Overwrite: true,
	}
}

func (u user) awaitMemory(memory *quota.Memory, what string, holds func(used int64, waiting int) bool) {
	u.Helper()
	u.eventually(what, func() bool { return holds(memory.Stats()) })
}

func allFree(used int64, _ int) bool { return used == 0 }

func TestRequestsPastTheMemoryBudgetTakeTurnsAndLoseNothing(t *testing.T) {
	t.Parallel()
	u, memory := startWithMemory(t, time.Minute)
	path := u.newSpace()
	body := message(createFile(1<<20), shell(megabyteOfOutput), shell(megabyteOfOutput))
	var requests sync.WaitGroup
	for i := range 8 {
		requests.Go(func() {
			// Each is sent twice at once, so a repeat holds its body while it waits for the first.
			got := u.send("POST "+path+"/runs", body, "Idempotency-Key", fmt.Sprint(i/2))
			if got.status != 201 || strings.Count(got.text, strings.Repeat("x", 1000)) != 2000 {
				t.Errorf("got %d, with %d bytes: %.300s", got.status, len(got.text), got.text)
			}
		})
	}
	requests.Wait()
	largest := message(shell("true"))
	u.expect(201, "POST "+path+"/runs", largest+strings.Repeat(" ", protocol.MaxMessageBytes-len(largest)))
	u.awaitMemory(memory, "all is given back", allFree)
}

func TestAKeyThatFillsTheMemoryBudgetStopsOnlyItsOwnLargeRequests(t *testing.T) {
	t.Parallel()
	u, memory := startWithMemory(t, 50*time.Millisecond)
	path := u.newSpace()
	printing := message(shell(megabyteOfOutput))
	stored := parse[protocol.Run](u, u.expect(201, "POST "+path+"/runs", printing, "Idempotency-Key", "once").Data)
	u.run(path, shell("mkdir many; cd many; seq 1000 | xargs touch"))
	u.awaitMemory(memory, "all is given back", allFree)
	hog := u.stream(path+"/runs", message(createFile(1<<20), shell(megabyteOfOutput), shell(gate)))
	for seen := 0; seen < 2; {
		if name, _ := hog.next(); name == "event" {
			seen++
		}
	}

	large := message(createFile(1 << 20))
	for _, request := range [][]string{
		{"POST " + path + "/runs", large},
		{"POST " + path + "/mcp", large},
		{"GET " + path + "/runs/" + stored.ID, ""},
		{"GET " + path + "/runs", ""},
		{"GET " + path + "/files/many", ""},
		{"POST " + path + "/runs", printing, "Idempotency-Key", "once"},
	} {
		u.refused(protocol.CodeAtCapacity, "--request-memory", request[0], request[1], request[2:]...)
	}
	u.run(path, shell("echo small"))
	u.expect(200, "POST "+path+"/runs/"+stored.ID+"/cancel", "")
	u.expect(200, "PUT "+path+"/files/raw", large, "Content-Type", "application/octet-stream")
	other := u.withKey(u.server.NewKey(t, "second"))
	other.run(other.newSpace(), createFile(1<<20), shell(megabyteOfOutput))

	// A run that has begun is never refused, and can be ended while it waits.
	doomed := u.newSpace()
	waiting, destroyed := u.stream(path+"/runs", printing), u.stream(doomed+"/runs", printing)
	u.awaitMemory(memory, "both runs wait", func(_ int64, waiting int) bool { return waiting == 2 })
	u.expect(200, "DELETE "+doomed, "")
	if run := destroyed.rest(discard); run.Status != protocol.RunCancelled {
		t.Errorf("the destroyed space's run is %s", run.Status)
	}
	var ended protocol.Run
	var readers sync.WaitGroup
	readers.Go(func() { ended = waiting.rest(discard) })
	readers.Go(func() { _, _ = io.Copy(io.Discard, hog.lines) })
	u.expect(200, "POST "+path+"/runs/"+hog.header.Get("X-Run-Id")+"/cancel", "")
	readers.Wait()
	if !ended.Succeeded() || len(ended.Events[0].Stdout) != 1000000 {
		t.Errorf("the run that waited is %s", ended.Status)
	}
	u.awaitMemory(memory, "all is given back", allFree)
}

func TestATricklingClientGivesWayToARequestThatWaitsForItsMemory(t *testing.T) {
	t.Parallel()
	u, memory := startWithMemory(t, time.Minute,
		resttest.WithAPI(func(o *rest.Options) { o.StallTimeout = 2 * time.Second }))
	path := u.newSpace()
	conn, err := net.Dial("tcp", strings.TrimPrefix(u.server.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		path, u.key, 2<<20, strings.Repeat(" ", 1<<20))
	go func() {
		for range time.Tick(20 * time.Millisecond) { // it never stalls
			if _, err := conn.Write([]byte(" ")); err != nil {
				return
			}
		}
	}()
	u.awaitMemory(memory, "it has overdrawn", func(used int64, _ int) bool { return used > 1<<20 })
	u.run(path, createFile(1<<20))
	if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), "429 Too Many Requests") {
		t.Errorf("the slow client got %q", answer)
	}
}
