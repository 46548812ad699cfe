package main

import (
	"context"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

// policyGoal is the highest acceptable share of a warm `true`, in percent.
const policyGoal = 5

var ordinaryCommands = []string{
	"true",
	"python3 -m pytest -q tests/test_api.py",
	"cd src && grep -rn 'def main' . | head -20 > /tmp/found.txt",
}

// policyDecision times the standard policy's judgement of a command, in turn
// with the cheapest request that it could slow down.
func policyDecision(ctx context.Context, r *rig) error {
	r.printf("the standard policy's decision on a command, beside `true` in a warm space over HTTP")
	var presets *policy.Catalog
	rules, err := presets.Resolve(policy.Default, protocol.PolicyOverrides{})
	if err != nil {
		return err
	}
	if rules.Shell("sudo true", nil).Verdict != policy.Deny {
		return fmt.Errorf("the %s policy allows sudo, so it may be judging nothing", policy.Default)
	}
	return r.withServer(ctx, func(spaces *client.Client) error {
		space, err := spaces.CreateSpace(ctx, protocol.SpaceOptions{})
		if err != nil {
			return err
		}
		contenders := []contender{{name: "warm `true`", work: func(ctx context.Context) error {
			run, err := spaces.Run(ctx, space.ID, protocol.Message{
				Operations: []protocol.Operation{{Type: protocol.OpShell, Command: "true"}},
			})
			if err == nil && !run.Succeeded() {
				err = fmt.Errorf("want a run that succeeded, got %+v", run)
			}
			return err
		}}}
		for _, command := range ordinaryCommands {
			contenders = append(contenders, contender{name: "judge: " + command, work: func(context.Context) error {
				if decision := rules.Shell(command, nil); decision.Verdict != policy.Allow {
					return fmt.Errorf("refused: %s", decision.Reason)
				}
				return nil
			}})
		}
		// One call a turn, since a server does not judge in a hot loop either.
		samples, err := r.sample(ctx, schedule{rounds: 1000, callsPerTurn: 1}, contenders)
		if err != nil {
			return err
		}
		return r.reportShares(contenders, samples)
	})
}

func (r *rig) reportShares(contenders []contender, samples [][]time.Duration) error {
	table := tabwriter.NewWriter(r.out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\tsamples\tmedian\tp99\tshare of %s\tgoal\n", contenders[0].name)
	for i, c := range contenders {
		median := percentile(samples[i], 50)
		share, goal := 100*median/percentile(samples[0], 50), "-"
		if i > 0 {
			goal = fmt.Sprintf("under %d%%: %s", policyGoal,
				map[bool]string{true: "met", false: "MISSED"}[share < policyGoal])
		}
		fmt.Fprintf(table, "%s\t%d\t%.1f µs\t%.1f µs\t%.2f%%\t%s\n", c.name,
			len(samples[i]), 1000*median, 1000*percentile(samples[i], 99), share, goal)
	}
	return table.Flush()
}
