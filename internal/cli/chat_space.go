package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/chat"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// A local URL ends with the chat anyway. A server's would outlive it.
	localURLSeconds, remoteURLSeconds int64 = 7 * 24 * 60 * 60, 12 * 60 * 60

	restartedNotice = "it has restarted. Its files are kept, but Python's variables and imports, all processes and their URLs are gone."
	lostNotice      = "it has been replaced by an empty one. Earlier files, variables and processes are gone."
)

// withSpace opens the conversation's space, connects the chat to it, and calls work.
func (c *chatRun) withSpace(ctx context.Context, work func() error) error {
	if err := c.followPlace(); err != nil {
		return err
	}
	c.warnOfMountedCredentials(c.flags)
	if !c.flags.remote {
		c.flags.askHost = c.chat.Asker.Hosts(c.chat.Conversation.Hosts)
	}
	return c.withService(ctx, c.flags, 0, func(spaces service) (err error) {
		var release func()
		if server, ok := spaces.(*remote); ok {
			release, err = c.openRemoteSpace(ctx, server)
		} else {
			release, err = c.openLocalSpace(ctx, spaces.(*local))
		}
		if err != nil {
			return err
		}
		defer release()
		return c.inSpace(ctx, spaces, c.flags, protocol.SpaceOptions{}, c.flags.out, func(target protocol.Space) error {
			if target.DestroyedAt != nil {
				return fmt.Errorf("the space %s has been destroyed; start a new chat", target.ID)
			}
			c.chat.Tools.Timeout, c.chat.Tools.MaxTimeout = c.flags.timeout, time.Duration(target.MaxTimeout)*time.Millisecond
			if most := c.chat.Tools.MaxTimeout; most > 0 && c.flags.timeout > most {
				return badInputf("--timeout is over the policy's limit of %s (shell.maxTimeout)", most)
			}
			c.describeCapabilities(ctx, spaces, target.Capabilities)
			defer c.log.hold()()
			return work()
		})
	})
}

// describeCapabilities lets a conversation go on without those that are down.
func (c *chatRun) describeCapabilities(ctx context.Context, spaces service, names []string) {
	for _, name := range names {
		found, err := agent.Capabilities(ctx, spaces, []string{name})
		if err != nil {
			c.note("warning: the model is not told of %s: %s", name, termtext.Line(err.Error()))
		}
		c.chat.Capabilities = append(c.chat.Capabilities, found...)
	}
}

// followPlace points the settings at a resumed conversation's space, and refuses flags that it cannot follow.
func (c *chatRun) followPlace() error {
	place, set := c.chat.Conversation.Place, c.flags.set
	if !c.chat.Conversation.Stored() {
		return nil
	}
	fixed := map[string]string{
		"backend": place.Backend, "runtime": place.Runtime, "runtime-class": place.Runtime, "image": place.Space.Options.Image, "user": string(place.Space.Options.User),
		"remote": strconv.FormatBool(place.RemoteID != ""),
	}
	var refused []string
	for name, value := range fixed {
		if set.Changed(name) && set.Lookup(name).Value.String() != value {
			refused = append(refused, name)
		}
	}
	if c.flags.spaceID != "" && c.flags.spaceID != place.RemoteID {
		refused = append(refused, "space")
	}
	for _, name := range []string{"memory", "cpus", "disk", "processes", "policy", "allow-net", "volume", "capability"} {
		if place.RemoteID != "" && set.Changed(name) {
			refused = append(refused, name)
		}
	}
	if len(refused) > 0 {
		return badInputf("--%s cannot be changed for this conversation's space; leave it out, or start a new chat", slices.Min(refused))
	}
	if runtime := c.runtime(); place.RemoteID == "" && runtime != "" && runtime != place.Runtime {
		return badInputf("the settings ask for the runtime %s, which this conversation's space does not have; start a new chat", runtime)
	}
	c.flags.remote, c.flags.spaceID = place.RemoteID != "", place.RemoteID
	c.useBackend(place.Backend, place.Runtime)
	if !set.Changed("mount") {
		for _, mount := range place.Mounts {
			c.flags.mounts = append(c.flags.mounts, sandbox.Mount(mount))
		}
	}
	return nil
}

// spaceOptions lays the flags over what a resumed conversation had.
func (c *chatRun) spaceOptions() protocol.SpaceOptions {
	if !c.chat.Conversation.Stored() {
		return c.flags.fill(nil)
	}
	before := c.chat.Conversation.Place.Space.Options
	if !c.flags.set.Changed("policy") {
		c.flags.policy.chosen = policy.Named{Base: before.Policy, PolicyOverrides: before.PolicyOverrides}
	}
	given := c.flags.fill(nil)
	given.Image = before.Image
	hosts := &given.PolicyOverrides.Network.AllowedDomains
	slices.Sort(*hosts)
	*hosts = slices.Compact(*hosts)
	return (&spaceFlags{options: before}).fill(&given)
}

func (c *chatRun) openLocalSpace(ctx context.Context, l *local) (release func(), _ error) {
	place := &c.chat.Conversation.Place
	place.Space.Options = c.spaceOptions()
	place.Backend, place.Runtime, place.Mounts = l.engine.Backend.Traits().Backend, c.runtime(), nil
	for _, mount := range c.flags.mounts {
		place.Mounts = append(place.Mounts, chat.Mount(mount))
	}
	target, hadFiles, err := l.spaces.OpenDetached(ctx, l.user, &place.Space)
	switch {
	case err != nil:
		return nil, err
	case hadFiles:
		c.chat.Notice = restartedNotice
	case c.chat.Conversation.Stored():
		c.note("warning: the %s backend no longer has this conversation's files, so its space is empty", place.Backend)
		c.chat.Notice = lostNotice
	}
	id := place.Space.ID
	c.flags.spaceID, c.chat.Tools.Space = id, tool.Local{Service: l.spaces, Caller: l.user, ID: id}
	c.chat.Keep = target.Keep

	previews, server := l.previewServer()
	var localPort string
	c.chat.Publish = func(ctx context.Context, port int) (string, error) {
		if localPort == "" {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
			if err != nil {
				return "", err
			}
			_, localPort, _ = net.SplitHostPort(listener.Addr().String())
			go server.Serve(listener) //nolint:errcheck // it ends with the chat
		}
		made, err := previews.Create(ctx, target, protocol.PreviewOptions{Port: port, TTLSeconds: new(localURLSeconds)}, localPort)
		return made.URL, err
	}
	return func() { c.noteCleanup(server.Close()) }, nil
}

func (c *chatRun) openRemoteSpace(ctx context.Context, server *remote) (release func(), _ error) {
	conversation, made := c.chat.Conversation, c.flags.spaceID == ""
	if made {
		options := c.flags.fill(nil)
		options.Name, options.TTLSeconds = conversation.ID, new(int64(0))
		created, err := server.CreateSpace(ctx, options)
		if err != nil {
			return nil, err
		}
		c.flags.spaceID = created.ID
	} else if len(c.flags.options.Env) > 0 {
		return nil, badInputf("--env cannot reach the kernel of a space that exists; set it where the space is made")
	}
	id := c.flags.spaceID
	if !conversation.Stored() {
		conversation.Place = chat.Place{RemoteID: id, Borrowed: !made}
	}
	c.chat.Tools.Space = remoteSpace{server, id}
	c.chat.Keep = func(context.Context) error { return nil }
	c.chat.Publish = func(ctx context.Context, port int) (string, error) {
		made, err := server.CreatePreview(ctx, id, protocol.PreviewOptions{Port: port, TTLSeconds: new(remoteURLSeconds)})
		return made.URL, err
	}
	return func() {
		if made && !conversation.Stored() {
			c.discard(ctx, server, id)
		}
	}, nil
}

// removeSpace deletes a conversation's space, unless that was only borrowed.
func (a *app) removeSpace(ctx context.Context, place chat.Place) error {
	if place.Borrowed {
		return nil
	}
	if place.RemoteID != "" {
		server, err := a.openRemote()
		if err == nil {
			err = server.DestroySpace(ctx, place.RemoteID)
		}
		if protocol.CodeOf(err) == protocol.CodeSpaceNotFound {
			a.note("warning: this server does not know the space %s, so only the conversation is removed", place.RemoteID)
			return nil
		}
		return explain(err)
	}
	a.useBackend(place.Backend, "")
	e, err := a.startEngine(ctx, engine.Options{})
	if err != nil {
		return err
	}
	err = e.Spaces.RemoveDetached(ctx, place.Space.ID)
	return errors.Join(err, a.stopEngine(e))
}
