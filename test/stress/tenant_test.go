package stress

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/protocol"
)

// A tenant makes one change after another, and remembers which were acknowledged.
type tenant struct {
	server *clitest.Server
	api    *client.Client
	name   string
	dice   *rand.Rand
	serial int

	spaces []*promised
	// snapshot is what the tenant's one snapshot holds, or nil.
	snapshot *promised
	// destroyed and keyed are emptied by each audit.
	destroyed []string
	keyed     []*keyedPost

	acknowledged, cutShort int
}

// promised is what a space must hold. Each run adds a mark of its own to the file
// "log", and each write replaces the file "data" with a later version.
type promised struct {
	id string
	// marks is true for those that must be there, and false for those that may be.
	marks    map[string]bool
	version  int
	revision int
	expiry   time.Time
	runs     map[string]protocol.RunStatus
	// waiting is a run that needs approval to add waitingMark.
	waiting     *protocol.Run
	waitingMark string
}

func (p *promised) copyAs(id string) *promised {
	return &promised{id: id, marks: maps.Clone(p.marks), version: p.version, runs: map[string]protocol.RunStatus{}}
}

// A keyedPost is a run that was sent with an idempotency key. runID is set once it is answered.
type keyedPost struct {
	path, key, runID string
	message          protocol.Message
}

var errRunBroke = errors.New("the run ended as an error")

func commandsOf(commands ...string) (message protocol.Message) {
	for _, command := range commands {
		message.Operations = append(message.Operations, protocol.Operation{Type: protocol.OpShell, Command: command})
	}
	return message
}

func contentOf(version int) string { return strings.Repeat(fmt.Sprintf("%07d\n", version), 1<<15) }

func (n *tenant) next() int {
	n.serial++
	return n.serial
}

func (n *tenant) options() protocol.SpaceOptions {
	return protocol.SpaceOptions{
		Metadata:        map[string]any{"tenant": n.name},
		PolicyOverrides: protocol.PolicyOverrides{Shell: protocol.ShellPolicy{ApprovalRequired: []string{"uname"}}},
	}
}

// step makes one change at random.
func (n *tenant) step(ctx context.Context) error {
	if len(n.spaces) == 0 {
		return n.create(ctx, nil)
	}
	changes := []func(context.Context, *promised) error{
		n.run, n.run, n.runWithKey, n.runWithKey, n.runOnce, n.write, n.write,
		n.write, n.extend, n.patch, n.approve, n.approve, n.pause, n.destroy,
	}
	if len(n.spaces) < 3 {
		changes = append(changes, n.create, n.fork)
	}
	if n.snapshot == nil {
		changes = append(changes, n.takeSnapshot)
	}
	return changes[n.dice.IntN(len(changes))](ctx, n.spaces[n.dice.IntN(len(n.spaces))])
}

func (n *tenant) create(ctx context.Context, _ *promised) error {
	made, err := n.api.CreateSpace(ctx, n.options())
	if err == nil {
		n.spaces = append(n.spaces, (&promised{marks: map[string]bool{}}).copyAs(made.ID))
	}
	return err
}

// marking sends a run that adds a mark, and notes what its answer promises.
func (n *tenant) marking(p *promised, mark string, send func() (protocol.Run, error)) error {
	p.marks[mark] = false
	run, err := send()
	if err != nil {
		return err
	}
	p.runs[run.ID], p.marks[mark] = run.Status, run.Succeeded()
	return outcomeOf(run)
}

func outcomeOf(run protocol.Run) error {
	switch {
	case run.Status == protocol.RunError:
		return errRunBroke
	case !run.Succeeded():
		return protocol.Errorf(protocol.CodeInternal, "a run reads %+v", run)
	}
	return nil
}

func (n *tenant) run(ctx context.Context, p *promised) error {
	mark := fmt.Sprint(n.next())
	return n.marking(p, mark, func() (protocol.Run, error) {
		return n.api.Run(ctx, p.id, commandsOf("true", "echo "+mark+" >>log", "true"))
	})
}

func (n *tenant) runWithKey(ctx context.Context, p *promised) error {
	mark := fmt.Sprint(n.next())
	post := &keyedPost{
		path: "/v1/spaces/" + p.id + "/runs", key: n.name + mark, message: commandsOf("echo "+mark+" >>log", "true"),
	}
	n.keyed = append(n.keyed, post)
	return n.marking(p, mark, func() (protocol.Run, error) { return n.post(ctx, post) })
}

func (n *tenant) runOnce(ctx context.Context, _ *promised) error {
	post := &keyedPost{path: "/v1/runs", key: fmt.Sprint(n.name, n.next()), message: commandsOf("true")}
	n.keyed = append(n.keyed, post)
	run, err := n.post(ctx, post)
	return cmp.Or(err, outcomeOf(run))
}

// post goes round the SDK, which chooses its own keys.
func (n *tenant) post(ctx context.Context, post *keyedPost) (protocol.Run, error) {
	body, _ := json.Marshal(post.message)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.server.URL+post.path, bytes.NewReader(body))
	if err != nil {
		return protocol.Run{}, err
	}
	request.Header = http.Header{
		"Authorization":   {"Bearer " + clitest.AdminKey},
		"Idempotency-Key": {post.key}, "Content-Type": {"application/json"},
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return protocol.Run{}, err
	}
	defer response.Body.Close()
	var answer struct {
		Data  protocol.Run
		Error *protocol.Error
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return protocol.Run{}, err
	}
	if answer.Error != nil {
		return protocol.Run{}, answer.Error
	}
	post.runID = cmp.Or(post.runID, answer.Data.ID)
	return answer.Data, nil
}

func (n *tenant) write(ctx context.Context, p *promised) (err error) {
	version := n.next()
	switch content := contentOf(version); n.dice.IntN(3) {
	case 0:
		err = n.api.WriteFile(ctx, p.id, "data", strings.NewReader(content))
	case 1:
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		_ = out.WriteHeader(&tar.Header{Name: "data", Mode: 0o644, Size: int64(len(content))})
		_, _ = out.Write([]byte(content))
		err = cmp.Or(out.Close(), n.api.WriteTar(ctx, p.id, "/workspace", &archive))
	default:
		var run protocol.Run
		run, err = n.api.Run(ctx, p.id, protocol.Message{
			Operations: []protocol.Operation{
				{Type: protocol.OpCreateFile, Path: "data", Content: content, Overwrite: true},
			},
		})
		err = cmp.Or(err, outcomeOf(run))
	}
	if err == nil {
		p.version = version
	}
	return err
}

func (n *tenant) extend(ctx context.Context, p *promised) error {
	extended, err := n.api.ExtendSpace(ctx, p.id, time.Hour)
	if err == nil {
		p.expiry = *extended.ExpiresAt
	}
	return err
}

// patch sometimes resizes the disk too, which restarts the sandbox.
func (n *tenant) patch(ctx context.Context, p *promised) error {
	revision := n.next()
	update := protocol.SpaceUpdate{Description: new(fmt.Sprint(revision))}
	if n.dice.IntN(3) == 0 {
		update.Limits.DiskMB = 128 << n.dice.IntN(3)
	}
	_, err := n.api.UpdateSpace(ctx, p.id, update)
	if err == nil {
		p.revision = revision
	}
	return err
}

// approve leaves a run waiting, or answers the one that waits.
func (n *tenant) approve(ctx context.Context, p *promised) error {
	if waiting := p.waiting; waiting != nil {
		p.waiting = nil
		return n.marking(p, p.waitingMark, func() (protocol.Run, error) { return n.api.ApproveRun(ctx, *waiting) })
	}
	mark := fmt.Sprint(n.next())
	run, err := n.api.Run(ctx, p.id, commandsOf("uname; echo "+mark+" >>log"))
	if err != nil || run.PendingApproval == nil {
		return cmp.Or(err, outcomeOf(run), error(protocol.Errorf(protocol.CodeInternal, "run %s did not wait", run.ID)))
	}
	p.waiting, p.waitingMark = &run, mark
	return nil
}

func (n *tenant) pause(ctx context.Context, p *promised) error {
	_, err := n.api.PauseSpace(ctx, p.id)
	return err
}

func (n *tenant) fork(ctx context.Context, p *promised) error {
	made, err := n.api.ForkSpace(ctx, p.id, protocol.ForkOptions{})
	if err == nil {
		n.spaces = append(n.spaces, p.copyAs(made.ID))
	}
	return err
}

func (n *tenant) takeSnapshot(ctx context.Context, p *promised) error {
	_, err := n.api.SnapshotSpace(ctx, p.id, n.name)
	if err == nil {
		n.snapshot = p.copyAs("")
	}
	return err
}

func (n *tenant) destroy(ctx context.Context, p *promised) error {
	n.spaces = slices.DeleteFunc(n.spaces, func(other *promised) bool { return other == p })
	err := n.api.DestroySpace(ctx, p.id)
	if err == nil {
		n.destroyed = append(n.destroyed, p.id)
	}
	return err
}
