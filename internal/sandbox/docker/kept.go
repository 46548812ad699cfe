package docker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
)

// A prune removes every container that does not run, whatever its labels. So a kept container
// never stops: the engine restarts it when its guest exits, and counts it as running meanwhile.
// The new guest has started no process, and waits for a connection. The container is then idle.

// keptSuffix ends the name of a kept container, since labels cannot change. Before it
// comes a hash of the container's start time as of the last connection, which older releases left out.
// If the container has started again since, it has no process of the space. Nothing is renamed at a
// pause, since the engine cannot rename a container that is restarting.
const keptSuffix = ".kept"

// backoffTimeout bounds the wait for the engine's own restart. That comes after 100 ms,
// and twice as late, up to a minute, for each run in a row that lasted under 10 seconds.
const backoffTimeout = time.Second

var (
	keptSuffixPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\.[0-9a-f]{8})?\.kept$`) })
	restartAlways     = container.RestartPolicy{Name: container.RestartPolicyAlways}
)

func (c containerRef) kept() bool { return strings.HasSuffix(c.name, keptSuffix) }

func stampedSuffix(found container.InspectResponse) string {
	return fmt.Sprintf(".%.4x%s", sha256.Sum256([]byte(found.State.StartedAt)), keptSuffix)
}

// mayHaveProcesses is false for a kept container that is idle, about to be, or stopped.
func mayHaveProcesses(found container.InspectResponse) bool {
	ending := keptSuffixPattern().FindString(found.Name)
	return found.State.Running && !found.State.Restarting && (ending == keptSuffix || ending == stampedSuffix(found))
}

func (b *backend) rename(ctx context.Context, c *containerRef, suffix string) error {
	name := keptSuffixPattern().ReplaceAllString(c.name, "") + suffix
	if name == c.name {
		return nil
	}
	if _, err := b.api.ContainerRename(ctx, c.id, client.ContainerRenameOptions{NewName: name}); err != nil {
		return fmt.Errorf("mark the container %s as kept: %w", c.name, err)
	}
	c.name = name
	return nil
}

// markKept makes a running container outlast its owner, a prune and a power failure.
//
// The engine saves a container by syncing a new file and renaming it, and does not sync the
// directory. So a change is durable only once a second one has committed the journal.
func (b *backend) markKept(ctx context.Context, c *containerRef) error {
	found, err := b.inspect(ctx, *c)
	if err == nil && b.engine.gvisor {
		err = b.rename(ctx, c, keptSuffix)
	}
	if err == nil {
		err = b.rename(ctx, c, stampedSuffix(found))
	}
	if err == nil && !b.engine.gvisor { // where it is set from the start
		err = b.setRestartPolicy(ctx, *c)
	}
	return err
}

func (b *backend) setRestartPolicy(ctx context.Context, c containerRef) error {
	_, err := b.api.ContainerUpdate(ctx, c.id, client.ContainerUpdateOptions{RestartPolicy: &restartAlways})
	if err != nil {
		return fmt.Errorf("set the restart policy of the container %s: %w", c.name, err)
	}
	return nil
}

// restart ends all that runs in a container, and starts a new guest. It is a last
// resort: even within this one request, a prune can find the container stopped.
func (b *backend) restart(ctx context.Context, c containerRef) error {
	_, err := b.api.ContainerRestart(context.WithoutCancel(ctx), c.id, client.ContainerRestartOptions{Timeout: new(0)})
	if err != nil {
		return b.cannotStart(err)
	}
	return nil
}

// killWorkload ends a kept container's processes by force. One that cannot start
// again, as when a mount's source is gone, is left stopped for a sweep to start.
func (b *backend) killWorkload(ctx context.Context, c containerRef) error {
	if found, err := b.inspect(ctx, c); err == nil && !mayHaveProcesses(found) {
		return nil
	}
	if b.restart(ctx, c) != nil {
		return b.kill(ctx, c)
	}
	return nil
}

// awaitRestart makes an idle container's guest exit, and returns once the container has started again. It
// waits briefly for the engine's restart policy, and then forces a restart.
func (b *backend) awaitRestart(ctx context.Context, c containerRef, before container.InspectResponse) error {
	if before.State.Status == container.StateRunning {
		attached, err := b.api.ContainerAttach(ctx, c.id, client.ContainerAttachOptions{Stream: true, Stdin: true})
		if err == nil {
			attached.Close() // a guest exits if its first connection ends unused
		}
	}
	for deadline := time.Now().Add(backoffTimeout); ; time.Sleep(10 * time.Millisecond) {
		late := time.Now().After(deadline)
		found, err := b.inspect(ctx, c)
		if err != nil || found.State.Status == container.StateRunning &&
			found.State.StartedAt != before.State.StartedAt {
			return err
		}
		if late || !found.State.Running {
			return b.restart(ctx, c)
		}
	}
}

// startStopped starts a kept container that has stopped, with an idle guest.
func (b *backend) startStopped(ctx context.Context, c *containerRef) error {
	found, err := b.inspect(ctx, *c)
	if err != nil || found.State.Running {
		return err
	}
	if err := b.rename(ctx, c, stampedSuffix(found)); err != nil {
		return err
	}
	if err := b.setRestartPolicy(ctx, *c); err != nil {
		return err
	}
	return b.start(ctx, *c)
}

// awaitExit returns once the guest that ran at one of the engine's timestamps has ended.
// It reads the engine's events, since a container's state forgets an exit at the restart.
func (b *backend) awaitExit(ctx context.Context, id, since string) (outOfMemory bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	filters := make(client.Filters).Add("container", id).Add("event",
		string(events.ActionOOM), string(events.ActionDie))
	subscription := b.api.Events(ctx, client.EventsListOptions{Since: since, Filters: filters})
	for {
		select {
		case event := <-subscription.Messages:
			if event.Action == events.ActionDie {
				return outOfMemory, nil
			}
			outOfMemory = true
		case err := <-subscription.Err:
			return false, err
		}
	}
}
