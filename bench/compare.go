package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

// A contender is one way to do a benchmark's work.
type contender struct {
	name string
	// work does it once, and fails unless the result is right.
	work func(context.Context) error
	// before and after, unless nil, surround each call of work and are not timed.
	before, after func(context.Context) error
	// goal is the highest acceptable ratio to the first contender, or zero for none.
	goal float64
}

// A schedule gives every contender one turn in each round.
type schedule struct {
	rounds       int
	callsPerTurn int
	// pause comes before each turn, and lets the clean-up of the last one end.
	pause time.Duration
	// warmUp is for work that gets a warm interpreter. One starts in the background
	// once a program has run twice, and may take seconds to import a large library.
	warmUp bool
}

const (
	warmUpCalls = 4
	warmUpPause = 5 * time.Second
)

// compare prints how the contenders compare with the first.
func (r *rig) compare(ctx context.Context, plan schedule, contenders []contender) error {
	samples, err := r.sample(ctx, plan, contenders)
	if err != nil {
		return err
	}
	return report(r.out, contenders, samples)
}

// sample times the contenders in turn, so that a change in the machine's load falls on them alike.
func (r *rig) sample(ctx context.Context, plan schedule, contenders []contender) ([][]time.Duration, error) {
	if r.quick {
		plan = schedule{rounds: 1, callsPerTurn: min(plan.callsPerTurn, 2)}
	}
	if plan.warmUp {
		for _, c := range contenders {
			if _, err := c.turn(ctx, warmUpCalls); err != nil {
				return nil, err
			}
		}
		time.Sleep(warmUpPause)
	}
	for _, c := range contenders { // to warm the caches
		if _, err := c.turn(ctx, 1); err != nil {
			return nil, err
		}
	}
	samples := make([][]time.Duration, len(contenders))
	for round := range plan.rounds {
		for position := range contenders {
			next := (round + position) % len(contenders)
			time.Sleep(plan.pause)
			times, err := contenders[next].turn(ctx, plan.callsPerTurn)
			if err != nil {
				return nil, err
			}
			samples[next] = append(samples[next], times...)
		}
	}
	return samples, nil
}

func (c contender) turn(ctx context.Context, calls int) (times []time.Duration, err error) {
	for range calls {
		took, err := c.call(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		times = append(times, took)
	}
	return times, nil
}

func (c contender) call(ctx context.Context) (time.Duration, error) {
	if c.before != nil {
		if err := c.before(ctx); err != nil {
			return 0, err
		}
	}
	start := time.Now()
	err := c.work(ctx)
	took := time.Since(start)
	if err == nil && c.after != nil {
		err = c.after(ctx)
	}
	return took, err
}

func report(out io.Writer, contenders []contender, samples [][]time.Duration) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\tsamples\tmedian\tp99\tratio to %s\tgoal\n", contenders[0].name)
	for i, c := range contenders {
		median := percentile(samples[i], 50)
		ratio := median / percentile(samples[0], 50)
		fmt.Fprintf(table, "%s\t%d\t%.1f ms\t%.1f ms\t%.3fx\t%s\n",
			c.name, len(samples[i]), median, percentile(samples[i], 99), ratio, verdict(ratio, c.goal))
	}
	return table.Flush()
}

func verdict(ratio, goal float64) string {
	if goal == 0 {
		return "-"
	}
	return formatGoal(ratio <= goal, fmt.Sprintf("at most %gx", goal))
}

func formatGoal(met bool, goal string) string {
	if met {
		return goal + ": met"
	}
	return goal + ": MISSED"
}

// inParallel does some work count times, with that many workers, until one fails.
func inParallel(ctx context.Context, workers, count int, work func(ctx context.Context, i int) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i := 0; i < count && working.Err() == nil; i++ {
		group.Go(func() error { return work(working, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// percentile returns the sample of nearest rank, in milliseconds.
func percentile(samples []time.Duration, percent float64) float64 {
	rank := int(math.Ceil(percent * float64(len(samples)) / 100))
	return float64(slices.Sorted(slices.Values(samples))[rank-1]) / float64(time.Millisecond)
}
