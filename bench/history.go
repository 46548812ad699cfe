package main

import (
	"context"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// A historyServer is a server with all its past runs in one space, which is the worst case for that space's list.
type historyServer struct {
	*client.Client
	spaceID string
	runs    int
}

func (r *rig) withHistory(ctx context.Context, runs int, use func(historyServer) error) error {
	note := protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpMessage, Content: "a run that needs no process"}},
	}
	return r.withServer(ctx, func(spaces *client.Client) error {
		return withSpace(ctx, spaces, func(id string) error {
			err := inParallel(ctx, 4, runs, func(ctx context.Context, _ int) error {
				_, err := spaces.Run(ctx, id, note)
				return err
			})
			if err != nil {
				return err
			}
			return use(historyServer{spaces, id, runs})
		})
	})
}

// firstOf reads the first items of a list, and fails unless it has that many.
func firstOf[T any](list func(func(T, error) bool), want int) error {
	got := 0
	for _, err := range list {
		if err != nil {
			return err
		}
		got++
		if got == want {
			break
		}
	}
	if got != want {
		return fmt.Errorf("listed %d, want %d", got, want)
	}
	return nil
}

func longHistory(ctx context.Context, r *rig) error {
	short := 10_000
	if r.quick {
		short = 20
	}
	kinds := []struct {
		name string
		work func(context.Context, historyServer) error
	}{
		{"a page of runs", func(ctx context.Context, p historyServer) error {
			return firstOf(p.ListRuns(ctx, p.spaceID, client.RunFilter{}), 20)
		}},
		{"the runs that failed, which are none", func(ctx context.Context, p historyServer) error {
			return firstOf(p.ListRuns(ctx, p.spaceID, client.RunFilter{Status: protocol.RunError}), 0)
		}},
		{"the spaces", func(ctx context.Context, p historyServer) error {
			return firstOf(p.ListSpaces(ctx, client.SpaceFilter{}), 1)
		}},
		{
			"a run of true", func(ctx context.Context, p historyServer) error {
				return nothing.in(ctx, p.Client, p.spaceID)
			},
		},
	}
	return r.withHistory(ctx, 10*short, func(long historyServer) error {
		return r.withHistory(ctx, short, func(brief historyServer) error {
			for _, kind := range kinds {
				after := func(p historyServer, goal float64) contender {
					return contender{
						name: fmt.Sprintf("after %d runs", p.runs), goal: goal,
						work: func(ctx context.Context) error { return kind.work(ctx, p) },
					}
				}
				r.printf("%s", kind.name)
				err := r.compare(ctx, schedule{rounds: 20, callsPerTurn: 25, pause: 20 * time.Millisecond},
					[]contender{after(brief, 0), after(long, 1.5)})
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}
