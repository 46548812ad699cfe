package guestclient

import (
	"context"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Sessions lists the shell sessions, oldest first.
func (c *Client) Sessions(ctx context.Context) (all []wire.SessionInfo, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.ListSessions}, &all)
	all = all[:min(len(all), wire.MaxSessions)]
	for i, info := range all {
		all[i].Name, all[i].User = truncate(info.Name, wire.MaxLabel), truncate(info.User, wire.MaxLabel)
		all[i].StartedAt = sanitizeTime(info.StartedAt)
	}
	return all, err
}

// StopSession ends a session's shell, with all that its commands started.
func (c *Client) StopSession(ctx context.Context, name string) error {
	command := &wire.Command{Session: &wire.ShellSession{Name: name}}
	return c.roundTrip(ctx, wire.Request{Method: wire.StopSession, Command: command}, nil)
}
