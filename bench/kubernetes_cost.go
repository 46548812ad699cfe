package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// A gauge reads one resource's total so far.
type gauge struct {
	name, unit string
	// scale turns a reading into the unit.
	scale float64
	read  func(context.Context) (float64, error)
}

func (c cluster) gauges(replica server) (memory, storage, processor []gauge) {
	own := func(name string) func(context.Context) (float64, error) {
		return func(ctx context.Context) (float64, error) { return replica.metric(ctx, name) }
	}
	raw := func(path, name string) func(context.Context) (float64, error) {
		return func(ctx context.Context) (float64, error) {
			text, err := c.kubectl(ctx, "get", "--raw", path)
			if err != nil {
				return 0, err
			}
			return metricIn(text, name)
		}
	}
	sql := func(query string) func(context.Context) (float64, error) {
		return func(ctx context.Context) (float64, error) {
			text, err := output(exec.CommandContext(ctx, "psql", "-XAtc", query, c.database))
			if err != nil {
				return 0, err
			}
			return strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
		}
	}
	const kib, ms = 1.0 / 1024, 1000
	return []gauge{
			{"replica's memory", "KiB", kib, own("process_resident_memory_bytes")},
			{"replica's descriptors", "", 1, own("process_open_fds")},
			{"API server's goroutines", "", 1, raw("/metrics", "go_goroutines")},
			{"API server's stacks", "KiB", kib, raw("/metrics", "go_memstats_stack_inuse_bytes")},
			{"pods' memory", "KiB", kib, c.podMemory},
			{"pod objects, as JSON", "KiB", kib, func(ctx context.Context) (float64, error) {
				text, err := c.kubectl(ctx, "get", "--raw", "/api/v1/namespaces/"+c.namespace+"/pods")
				return float64(len(text)), err
			}},
		}, []gauge{
			{"database", "KiB", kib, sql("SELECT pg_database_size(current_database())")},
			{"write-ahead log", "KiB", kib, sql("SELECT pg_current_wal_lsn() - '0/0'")},
			{"transactions that write", "", 1, sql("SELECT pg_snapshot_xmax(pg_current_snapshot())")},
		}, []gauge{
			{"replica's CPU", "ms", ms, own("process_cpu_seconds_total")},
			{"API server's CPU", "ms", ms, raw("/metrics", "process_cpu_seconds_total")},
		}
}

// podMemory adds up the working sets of the namespace's pods, as their nodes report them.
func (c cluster) podMemory(ctx context.Context) (total float64, _ error) {
	nodes, err := c.kubectl(ctx, "get", "nodes", "-o", "jsonpath={.items[*].metadata.name}")
	if err != nil {
		return 0, err
	}
	for node := range strings.FieldsSeq(nodes) {
		var summary struct {
			Pods []struct {
				PodRef struct{ Namespace string }
				Memory struct{ WorkingSetBytes float64 }
			}
		}
		text, err := c.kubectl(ctx, "get", "--raw", "/api/v1/nodes/"+node+"/proxy/stats/summary")
		if err = errors.Join(err, json.Unmarshal([]byte(text), &summary)); err != nil {
			return 0, err
		}
		for _, pod := range summary.Pods {
			if pod.PodRef.Namespace == c.namespace {
				total += pod.Memory.WorkingSetBytes
			}
		}
	}
	return total, nil
}

// costOf does some work count times, several at once, and prints what each took of every resource.
func (r *rig) costOf(
	ctx context.Context, what string, count int, gauges []gauge,
	settle time.Duration, work func(ctx context.Context, i int) error,
) error {
	time.Sleep(settle)
	before := make([]float64, len(gauges))
	for i, g := range gauges {
		var err error
		if before[i], err = g.read(ctx); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
	}
	began := time.Now()
	if err := inParallel(ctx, 8, count, work); err != nil {
		return err
	}
	fmt.Fprintf(r.out, "for each of %d %s, 8 at once, at %.1f a second\n",
		count, what, float64(count)/time.Since(began).Seconds())
	time.Sleep(settle)
	table := tabwriter.NewWriter(r.out, 0, 0, 3, ' ', 0)
	for i, g := range gauges {
		after, err := g.read(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		fmt.Fprintf(table, "\t%s\t%.1f %s\n", g.name, (after-before[i])*g.scale/float64(count), g.unit)
	}
	return table.Flush()
}

// kubernetesCost measures what the estimate in docs/operating.md stands on.
func kubernetesCost(ctx context.Context, r *rig) error {
	spaces, runs, settle := 40, 4000, 20*time.Second // a node reports its pods' memory about that often
	if r.quick {
		spaces, runs, settle = 1, 10, 0
	}
	return r.withCluster(ctx, func(c cluster) error {
		return c.withReplica(ctx, func(replica server) error {
			memory, storage, processor := c.gauges(replica)
			ids := make([]string, spaces)
			err := r.costOf(ctx, "idle spaces", spaces, append(memory, storage...),
				settle, func(ctx context.Context, i int) error {
					made, err := replica.CreateSpace(ctx, protocol.SpaceOptions{
						Limits: protocol.Limits{MemoryMB: 128, CPUs: 0.25},
					})
					ids[i] = made.ID
					if err != nil {
						return err
					}
					return echo.in(ctx, replica.Client, made.ID)
				})
			if err == nil {
				err = r.costOf(ctx, "runs of echo", runs, append(processor, storage...),
					0, func(ctx context.Context, i int) error {
						return echo.in(ctx, replica.Client, ids[i%spaces])
					})
			}
			for _, id := range ids {
				if id != "" {
					err = errors.Join(err, replica.DestroySpace(context.WithoutCancel(ctx), id))
				}
			}
			return err
		}, noPool)
	})
}
