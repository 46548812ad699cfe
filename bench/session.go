package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// sessionCommand runs the same commands in a live space, each in a new shell and in a session's.
func sessionCommand(ctx context.Context, r *rig) error {
	return r.withServer(ctx, func(spaces *client.Client) (err error) {
		space, err := spaces.CreateSpace(ctx, protocol.SpaceOptions{})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, spaces.DestroySpace(ctx, space.ID)) }()
		// A builtin, a pipeline, and a lone program, which a plain command starts with no shell at all.
		for _, command := range []string{"echo Linux", "uname | cat", "uname"} {
			in := func(session string) func(context.Context) error {
				return func(ctx context.Context) error {
					event, err := spaces.ExecInSession(ctx, space.ID, session, command)
					if err == nil && (event.Stdout != "Linux\n" || event.SessionRestarted) {
						err = fmt.Errorf("want Linux, got %+v", event)
					}
					return err
				}
			}
			fmt.Fprintln(r.out, command)
			err := r.compare(ctx, schedule{rounds: 50, callsPerTurn: 10}, []contender{
				{name: "a plain command", work: in("")},
				{name: "in a session", work: in("bench"), goal: 1},
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}
