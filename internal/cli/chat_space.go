package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/chat"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	restartedNotice = "it has restarted. Its files are kept, " +
		"but Python's variables and imports, all processes and their URLs are gone."
	replacedNotice = "it has been replaced by an empty one. Earlier files, variables and processes are gone."
)

// withSpace opens the conversation's space, connects the chat to it, and calls work.
func (c *chatRun) withSpace(ctx context.Context, work func() error) error {
	if err := c.applyStoredPlace(); err != nil {
		return err
	}
	c.warnOfMountedCredentials(c.flags)
	if err := c.readFlags(c.flags); err != nil {
		return err
	}
	open := c.openDetachedSpace
	if c.flags.remote {
		open = c.openServerSpace
	}
	spaces, target, release, err := open(ctx)
	if err != nil {
		return err
	}
	defer release()
	info := target.Info()
	c.flags.spaceID = info.ID // so that --out protects the credentials that an earlier chat did not copy in
	maxTimeout := time.Duration(info.MaxTimeout) * time.Millisecond
	c.chat.Tools = tool.Runner{Space: target, Timeout: c.flags.timeout, MaxTimeout: maxTimeout}
	return c.withFiles(ctx, target, c.flags, c.flags.out, func() error {
		if info.DestroyedAt != nil {
			return fmt.Errorf("the space %s has been destroyed; start a new chat", info.ID)
		}
		if maxTimeout > 0 && c.flags.timeout > maxTimeout {
			return badInputf("--timeout is over the policy's limit of %s (shell.maxTimeout)", maxTimeout)
		}
		c.describeCapabilities(ctx, spaces, info.Capabilities)
		defer c.log.pause()()
		return work()
	})
}

// describeCapabilities lets a conversation go on without those that are down.
func (c *chatRun) describeCapabilities(ctx context.Context, spaces host.Host, names []string) {
	for _, name := range names {
		found, err := agent.Capabilities(ctx, spaces, []string{name})
		if err != nil {
			c.note("warning: the model is not told of %s: %s", name, termtext.Line(err.Error()))
		}
		c.chat.Capabilities = append(c.chat.Capabilities, found...)
	}
}

// applyStoredPlace points the settings at a resumed conversation's space, and refuses flags that would change it.
func (c *chatRun) applyStoredPlace() error {
	place, set := c.chat.Conversation.Place, c.flags.set
	if !c.chat.Conversation.Stored() {
		return nil
	}
	fixed := map[string]string{
		"backend": place.Backend, "runtime": place.Runtime, "runtime-class": place.Runtime,
		"image": place.Space.Options.Image, "user": string(place.Space.Options.User),
		"sudo":   strconv.FormatBool(place.Space.Options.Sudo),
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
	for _, name := range []string{
		"memory", "cpus", "disk", "processes", "policy", "allow-net", "volume", "capability", "secret",
	} {
		if place.RemoteID != "" && set.Changed(name) {
			refused = append(refused, name)
		}
	}
	if len(refused) > 0 {
		return badInputf("--%s cannot be changed for this conversation's space; leave it out, or start a new chat",
			slices.Min(refused))
	}
	if runtime := c.runtime(); place.RemoteID == "" && runtime != "" && runtime != place.Runtime {
		return badInputf(
			"the settings ask for the runtime %s, which this conversation's space does not have; start a new chat",
			runtime)
	}
	c.flags.remote, c.flags.spaceID = place.RemoteID != "", place.RemoteID
	c.useBackend(place.Backend, place.Runtime)
	if !set.Changed("mount") {
		for _, mount := range place.Mounts {
			c.flags.mounts = append(c.flags.mounts, sandbox.Mount(mount))
		}
	}
	for _, text := range place.Secrets {
		variable := secretFlag(text).variable()
		replaces := func(newer secretFlag) bool { return newer.variable() == variable }
		if _, inEnv := c.flags.options.Env[variable]; !inEnv && !slices.ContainsFunc(c.flags.secrets, replaces) {
			c.flags.secrets = append(c.flags.secrets, secretFlag(text))
		}
	}
	return nil
}

// spaceOptions merges the flags into the options that a resumed conversation had.
func (c *chatRun) spaceOptions() protocol.SpaceOptions {
	if !c.chat.Conversation.Stored() {
		return c.flags.merge(nil)
	}
	before := c.chat.Conversation.Place.Space.Options
	if !c.flags.set.Changed("policy") {
		c.flags.policy.chosen = policy.Named{Base: before.Policy, PolicyOverrides: before.PolicyOverrides}
	}
	given := c.flags.merge(nil)
	given.Image = before.Image
	hosts := &given.PolicyOverrides.Network.AllowedDomains
	slices.Sort(*hosts)
	*hosts = slices.Compact(*hosts)
	return (&spaceFlags{options: before}).merge(&given)
}

// openDetachedSpace opens a local space whose files the backend keeps, and whose record the conversation holds.
// A service with a store would take charge of every space in that store. With none, a chat can share a
// data directory, its images and its snapshots with a server.
func (c *chatRun) openDetachedSpace(ctx context.Context) (_ host.Host, _ host.Space, release func(), _ error) {
	c.flags.engine.Service.Rules.AskHost = c.chat.Asker.Hosts(c.chat.Conversation.Hosts)
	e, err := c.startEngineFor(ctx, c.flags)
	if err != nil {
		return nil, nil, nil, err
	}
	spaces := local.OnEngine(e, localUser)
	release = func() { c.noteCleanup(spaces.Close()) }
	if err := c.flags.checkSecretNames(ctx, spaces); err != nil {
		release()
		return nil, nil, nil, err
	}

	place := &c.chat.Conversation.Place
	place.Space.Options = c.spaceOptions()
	place.Backend, place.Runtime, place.Mounts = e.Backend.Traits().Backend, c.runtime(), nil
	for _, mount := range c.flags.mounts {
		place.Mounts = append(place.Mounts, chat.Mount(mount))
	}
	place.Secrets = nil
	for _, flag := range c.flags.secrets {
		place.Secrets = append(place.Secrets, string(flag))
	}
	handle, hadFiles, err := e.Spaces.OpenDetached(ctx, localUser, &place.Space)
	switch {
	case err != nil:
		release()
		return nil, nil, nil, err
	case hadFiles:
		c.chat.Notice = restartedNotice
	case c.chat.Conversation.Stored():
		c.note("warning: the %s backend no longer has this conversation's files, so its space is empty", place.Backend)
		c.chat.Notice = replacedNotice
	}
	c.chat.Keep = handle.Keep
	return spaces, spaces.Wrap(handle), release, nil
}

// openServerSpace finds the conversation's space on a server, or creates one that never expires.
// release destroys a new one if the conversation was never saved, since nothing would refer to it.
func (c *chatRun) openServerSpace(ctx context.Context) (_ host.Host, _ host.Space, release func(), _ error) {
	server, err := c.newClient()
	if err != nil {
		return nil, nil, nil, err
	}
	conversation, existing := c.chat.Conversation, c.flags.spaceID != ""
	if existing && len(c.flags.options.Env) > 0 {
		return nil, nil, nil, errEnvOfExistingSpace
	}
	spaces, options := c.remoteHost(server), c.flags.merge(nil)
	if err := c.flags.checkSecretNames(ctx, spaces); err != nil {
		return nil, nil, nil, err
	}
	options.Name, options.TTLSeconds = conversation.ID, new(int64(0))
	target, discard, err := c.openSpace(ctx, spaces, c.flags, options)
	if err != nil {
		return nil, nil, nil, err
	}
	if !conversation.Stored() {
		conversation.Place = chat.Place{RemoteID: target.Info().ID, Borrowed: existing}
	}
	c.chat.Keep = func(context.Context) error { return nil }
	return spaces, target, func() {
		if !conversation.Stored() {
			discard()
		}
	}, nil
}

// removeSpace deletes a conversation's space, unless that was only borrowed.
func (a *app) removeSpace(ctx context.Context, place chat.Place) error {
	if place.Borrowed {
		return nil
	}
	if place.RemoteID != "" {
		server, err := a.newClient()
		if err == nil {
			err = server.DestroySpace(ctx, place.RemoteID)
		}
		if protocol.CodeOf(err) == protocol.CodeSpaceNotFound {
			a.note("warning: this server does not know the space %s, so only the conversation is removed",
				place.RemoteID)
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
