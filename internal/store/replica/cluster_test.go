package replica_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
	"github.com/agent-spaces/spaces/protocol"
)

// A balancer sends each try to the next replica that takes the connection, so that retries change replica.
type balancer struct {
	nodes        []node
	next, faults atomic.Int64
}

func (b *balancer) RoundTrip(request *http.Request) (*http.Response, error) {
	at, _ := url.Parse(b.nodes[b.next.Add(1)%int64(len(b.nodes))].URL)
	request = request.Clone(request.Context())
	request.URL.Host = at.Host
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusInternalServerError {
		b.faults.Add(1)
	}
	return response, err
}

// A load appends a word of its own to a file with each run, and notes the runs that were acknowledged.
type load struct {
	mu       sync.Mutex
	answered map[string]protocol.Run
}

func (l *load) drive(ctx context.Context, c *client.Client, id string) {
	for ctx.Err() == nil {
		word := rand.Text()
		message := shell("echo " + word + " >>words")
		message.Operations = append(message.Operations, protocol.Operation{
			Type: protocol.OpShell, Command: "sleep 0.1",
		})
		if run, err := c.Run(context.WithoutCancel(ctx), id, message); err == nil {
			l.mu.Lock()
			l.answered[word] = run
			l.mu.Unlock()
		}
	}
}

func (l *load) count(id string) (completed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, run := range l.answered {
		if run.SpaceID == id && run.Status == protocol.RunCompleted {
			completed++
		}
	}
	return completed
}

func TestClusterLosesNothingWhenAReplicaIsKilledAndTheDatabaseRestarts(t *testing.T) {
	f, ctx := newFleet(t), t.Context()
	provider := llmtest.New(t, llmtest.OpenAI, llmtest.Reply{Wait: make(chan struct{})},
		llmtest.Program("echo solved"))
	doomed, survivor := f.serve(provider.Env(), "--pool-size=2"), f.serve(provider.Env(), "--pool-size=2")
	spaces := []string{f.newSpace(doomed), f.newSpace(survivor)}
	f.eventually("the replicas keep one pool between them", func() bool { return len(f.pods()) == len(spaces)+2 })

	task, err := doomed.Client().CreateTask(ctx, protocol.TaskOptions{Task: "say so", Language: "shell"})
	f.must(err)
	f.eventually("the model is asked", func() bool { return len(provider.Requests()) == 1 })
	inFlight, err := doomed.Client().StreamRun(ctx, spaces[0], shell("echo begun; sleep 600"), client.Observer{
		Output: func(protocol.Output) error { return errors.New("hang up") },
	})
	if inFlight.ID == "" {
		t.Fatal(err)
	}

	front := &balancer{nodes: []node{doomed, survivor}}
	both, err := client.New(client.Options{
		BaseURL: survivor.URL, APIKey: clitest.AdminKey, HTTPClient: &http.Client{Transport: front},
	})
	f.must(err)
	work := &load{answered: map[string]protocol.Run{}}
	loading, stop := context.WithCancel(ctx)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i := range 8 {
		clients.Go(func() { work.drive(loading, both, spaces[i%2]) })
	}
	progress := func() {
		for _, id := range spaces {
			before := work.count(id)
			f.eventually("runs complete in "+id, func() bool { return work.count(id) >= before+8 })
		}
	}
	progress()
	doomed.Signal(syscall.SIGKILL)
	doomed.Wait()
	f.postgres.Stop()
	f.awaitReadiness(survivor, http.StatusServiceUnavailable)
	_, err = survivor.Client().Run(ctx, spaces[1], shell("true"))
	if protocol.CodeOf(err) != protocol.CodeUnavailable {
		t.Errorf("with no database, got %v", err)
	}
	f.postgres.Start()
	progress()
	stop()
	clients.Wait()

	c := survivor.Client()
	words := strings.Fields(f.prints(survivor, spaces[0], "cat words") + f.prints(survivor, spaces[1], "cat words"))
	slices.Sort(words)
	if len(slices.Compact(slices.Clone(words))) != len(words) {
		t.Error("an operation ran twice")
	}
	for word, answer := range work.answered {
		stored, err := c.GetRun(ctx, answer.SpaceID, answer.ID)
		_, ran := slices.BinarySearch(words, word)
		if err != nil || stored.Status != answer.Status || len(stored.Events) < len(answer.Events) ||
			answer.Status == protocol.RunCompleted && !ran {
			t.Errorf("was told %+v, but it ran: %t, and the record is %+v, %v", answer, ran, stored, err)
		}
	}
	t.Logf("%d runs were acknowledged, and %d began", len(work.answered), len(words))
	if faults := front.faults.Load(); faults > 0 {
		t.Errorf("%d answers were internal errors", faults)
	}
	if run, err := c.GetRun(ctx, spaces[0], inFlight.ID); err != nil || run.Status != protocol.RunError {
		t.Errorf("the run in flight reads %+v, %v", run, err)
	}
	for _, id := range spaces {
		f.wantProcessAlive(survivor, id)
		for run, err := range c.ListRuns(ctx, id, client.RunFilter{Status: protocol.RunRunning}) {
			t.Errorf("still running: %+v, %v", run, err)
		}
	}

	_, err = c.ResumeTask(ctx, task.ID, protocol.TaskResumption{})
	f.must(err)
	task, err = c.FollowTask(ctx, task.ID, func(protocol.TaskEvent) error { return nil })
	if err != nil || task.Stdout != "solved\n" {
		t.Errorf("the resumed task ended as %+v, %v", task, err)
	}

	for _, id := range spaces {
		f.must(c.DestroySpace(ctx, id))
	}
	survivor.Signal(syscall.SIGTERM)
	if code := survivor.Wait(); code != 0 {
		t.Errorf("the last replica exited with %d", code)
	}
	f.eventually("no pod is left", func() bool { return len(f.pods()) == 0 })
}

func TestClusterKeepsAProcessThroughOutagesAndAnUpgrade(t *testing.T) {
	f, ctx := newFleet(t), t.Context()
	first, second := f.serve(nil), f.serve(nil)
	id := f.newSpace(first)

	first.cluster.Cut()
	f.awaitReadiness(first, http.StatusServiceUnavailable)
	if _, err := first.Client().Run(ctx, id, shell("true")); protocol.CodeOf(err) != protocol.CodeUnavailable {
		t.Errorf("with no API server, got %v", err)
	}
	first.cluster.Mend()
	f.awaitReadiness(first, http.StatusOK)
	f.wantProcessAlive(first, id)

	first.database.Cut()
	f.awaitReadiness(first, http.StatusServiceUnavailable)
	f.wantProcessAlive(second, id) // once it has evicted the first
	first.database.Mend()
	f.awaitReadiness(first, http.StatusOK)
	f.wantProcessAlive(first, id)

	// A run in another space keeps the second from ending, and must not hold this one up.
	busy := f.newSpace(second)
	_, _ = second.Client().StreamRun(ctx, busy, shell("echo begun; sleep 600"), client.Observer{
		Output: func(protocol.Output) error { return errors.New("hang up") },
	})
	second.Signal(syscall.SIGTERM)
	f.awaitReadiness(second, http.StatusServiceUnavailable)
	if _, err := first.Client().Run(ctx, id, shell("true")); err != nil {
		t.Errorf("while its holder shuts down: %v", err)
	}
	second.Signal(syscall.SIGTERM)
	if code := second.Wait(); code != 0 {
		t.Errorf("the second exited with %d", code)
	}
	for _, id := range []string{id, busy} {
		f.wantProcessAlive(first, id)
		if space, err := first.Client().GetSpace(ctx, id); err != nil || space.Interruption != nil {
			t.Errorf("got %+v, %v", space, err)
		}
	}
}

func TestClusterShowsADeletedPodInItsSpace(t *testing.T) {
	for name, withVolume := range map[string]bool{"WithNoVolume": false, "WithAVolume": true} {
		t.Run(name, func(t *testing.T) {
			f, ctx := newFleet(t), t.Context()
			var flags []string
			if withVolume {
				flags = []string{"--storage-class", kubetest.StorageClass(t, 2)}
			}
			n := f.serve(nil, flags...)
			c, id := n.Client(), f.newSpace(n)
			f.prints(n, id, "echo kept >file")
			if _, err := c.PauseSpace(ctx, id); withVolume && err != nil ||
				!withVolume && protocol.CodeOf(err) != protocol.CodeNotSupported {
				t.Errorf("a pause gave %v", err)
			}
			f.prints(n, id, "true")

			f.kubectl("delete", "pods", "--all", "--wait=false")
			var space protocol.Space
			f.eventually("the space shows it", func() bool {
				space, _ = c.GetSpace(ctx, id)
				return space.Interruption != nil && space.Status != protocol.SpaceReady
			})
			if !strings.Contains(space.Interruption.Reason, "deleted") || space.Interruption.FilesLost == withVolume {
				t.Errorf("got %+v", space.Interruption)
			}
			event, err := c.Exec(ctx, id, "cat file")
			if withVolume && (space.Status != protocol.SpacePaused || event.Stdout != "kept\n") {
				t.Errorf("it was %s, and then gave %+v, %v", space.Status, event, err)
			}
			if !withVolume && (space.Status != protocol.SpaceDestroyed ||
				protocol.CodeOf(err) != protocol.CodeSpaceNotFound || !strings.Contains(err.Error(), "deleted")) {
				t.Errorf("it was %s, and then gave %+v, %v", space.Status, event, err)
			}
		})
	}
}

func TestClusterGivesNoVolumeToAOneShotOrItsPool(t *testing.T) {
	f := newFleet(t)
	n := f.serve(nil, "--storage-class", "has-no-volumes", "--pool-size=1")
	f.eventually("the pool has a pod", func() bool { return len(f.pods()) > 0 })
	run, err := n.Client().RunOnce(t.Context(), protocol.OneShot{Message: shell("true")})
	if err != nil || run.Status != protocol.RunCompleted {
		t.Errorf("got %+v, %v", run, err)
	}
	if claims := f.kubectl("get", "pvc", "-o", "name"); claims != "" {
		t.Errorf("there are claims: %s", claims)
	}
}

func TestClusterNeverDropsARootSpacesInstallsUnasked(t *testing.T) {
	f, ctx := newFleet(t), t.Context()
	n := f.serve(nil, "--storage-class", kubetest.StorageClass(t, 3), "--idle-sleep=1s")
	root, err := n.Client().CreateSpace(ctx, protocol.SpaceOptions{User: protocol.UserRoot})
	f.must(err)
	f.prints(n, root.ID, "echo installed >/etc/mine")
	later, err := n.Client().CreateSpace(ctx, protocol.SpaceOptions{})
	f.must(err)
	f.eventually("a space that was used later sleeps", func() bool {
		later, err = n.Client().GetSpace(ctx, later.ID)
		return err != nil || later.Status == protocol.SpacePaused
	})
	if got := f.prints(n, root.ID, "cat /etc/mine"); got != "installed\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	root, err = n.Client().PauseSpace(ctx, root.ID)
	if err != nil || root.Interruption == nil {
		t.Errorf("a pause gave %+v, %v", root, err)
	}
}

func TestClusterExpiresADeadReplicasSpace(t *testing.T) {
	f := newFleet(t)
	doomed, survivor := f.serve(nil), f.serve(nil)
	made, err := doomed.Client().CreateSpace(t.Context(), protocol.SpaceOptions{TTLSeconds: new(int64(5))})
	f.must(err)
	doomed.Signal(syscall.SIGKILL)
	doomed.Wait()
	f.eventually("its pod is gone, with nobody asking for it", func() bool { return len(f.pods()) == 0 })
	space, err := survivor.Client().GetSpace(t.Context(), made.ID)
	if err != nil || space.Status != protocol.SpaceDestroyed {
		t.Errorf("got %+v, %v", space, err)
	}
}
