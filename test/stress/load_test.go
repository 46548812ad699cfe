package stress

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const loadClients = 64

var loadFor = flag.Duration("load-for", 10*time.Minute, "how long the long form of the load suite lasts")

// A tally counts the statuses of the answers that pass through it.
type tally struct {
	http.Transport
	mu       sync.Mutex
	statuses map[int]int
	faults   []string
}

func (w *tally) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.Transport.RoundTrip(request)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.statuses[response.StatusCode]++
	}
	// The SDK would hide either behind another try.
	if err != nil && request.Context().Err() == nil {
		w.faults = append(w.faults, fmt.Sprint(request.Method, " ", request.URL.Path, ": ", err))
	} else if err == nil && response.StatusCode >= http.StatusInternalServerError {
		w.faults = append(w.faults, fmt.Sprint(request.Method, " ", request.URL.Path, ": ", response.Status))
	}
	return response, err
}

// ordinaryClient returns a client with a new key that is no admin.
func ordinaryClient(t *testing.T, server *clitest.Server, options client.Options) *client.Client {
	t.Helper()
	records, err := store.Open(t.Context(), filepath.Join(server.DataDir, "spaces.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	if _, options.APIKey, err = records.CreateKey(t.Context(), store.NewID("k"), false); err != nil {
		t.Fatal(err)
	}
	options.BaseURL = server.URL
	c, err := client.New(options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestLoadOfMixedWorkIsAnsweredRightAndLeavesNothing(t *testing.T) {
	duration := 6 * time.Second
	if *long {
		duration = *loadFor
	}
	server := serveNative(t, "--retention", "2m")
	wire := &tally{Transport: http.Transport{MaxIdleConnsPerHost: 2 * loadClients}, statuses: map[int]int{}}
	var keys [8]*client.Client
	for i := range keys {
		keys[i] = ordinaryClient(t, server, client.Options{HTTPClient: &http.Client{Transport: wire}})
	}
	fillPool(t, keys[:4]...)
	before := takeCensus(t, server)

	end := time.Now().Add(duration)
	ctx, stop := context.WithDeadline(t.Context(), end.Add(3*time.Minute)) // a hang is a failure too
	defer stop()
	var clients sync.WaitGroup
	var mu sync.Mutex
	done := map[string]int{}
	kinds := slices.Sorted(maps.Keys(chores))
	for i := range loadClients {
		clients.Go(func() {
			w := &worker{Client: keys[i%len(keys)], stranger: keys[(i+1)%len(keys)], ctx: ctx}
			// Each kind is some client's first, so the slowest machine leaves none out.
			for kind := kinds[i%len(kinds)]; ; kind = kinds[rand.N(len(kinds))] {
				if err := w.try(chores[kind]); err != nil {
					t.Errorf("%s: %v", kind, err)
					return
				}
				mu.Lock()
				done[kind]++
				mu.Unlock()
				if time.Now().After(end) || t.Failed() {
					break
				}
			}
			if err := w.try((*worker).leave); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	wire.CloseIdleConnections()
	t.Logf("%d clients for %v\nwork: %v\nanswers: %v", loadClients, duration, done, wire.statuses)
	if len(wire.faults) > 0 {
		t.Errorf("%d requests met a fault: %q", len(wire.faults), wire.faults[:min(len(wire.faults), 10)])
	}
	if log := server.Log(); log != "" {
		t.Error("the server has complained")
	}
	if t.Failed() {
		return
	}
	t.Logf("before: %+v\nafter:  %+v", before, awaitCensus(t, server, before))
	for space, err := range server.Client().ListSpaces(ctx, client.SpaceFilter{}) {
		t.Errorf("still listed: %+v, %v", space, err)
	}
}

func shellMessage(command string) protocol.Message {
	return protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpShell, Command: command, Timeout: 120_000}},
	}
}
