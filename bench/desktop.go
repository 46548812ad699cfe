package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// desktopStart times the first request for a new space's desktop, and sees what that then holds.
func desktopStart(ctx context.Context, r *rig) error {
	r.printf("ask for the desktop of a new space with the default limits")
	// The first sample warms the caches. Chromium goes on starting for a while after it listens.
	samples, warming, settle := 11, 1, 5*time.Second
	if r.quick {
		samples, warming, settle = 1, 0, 0
	}
	return r.withServer(ctx, func(spaces *client.Client) error {
		var times []time.Duration
		var memory, threads []int64
		for range samples {
			err := withSpace(ctx, spaces, func(id string) error {
				began := time.Now()
				if _, err := spaces.OpenDesktop(ctx, id); err != nil {
					return err
				}
				times = append(times, time.Since(began))
				time.Sleep(settle)
				usage, err := spaces.SpaceUsage(ctx, id)
				memory, threads = append(memory, usage.MemoryBytes>>20), append(threads, int64(usage.Processes))
				return err
			})
			if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.CodeNotSupported {
				return skipped(refusal.Message)
			} else if err != nil {
				return err
			}
		}
		times = times[warming:]
		_, err := fmt.Fprintf(r.out,
			"%d samples: ready in a median of %.0f ms, and at most %.0f ms; "+
				"then at most %d MiB, and %d processes and threads\n",
			len(times), percentile(times, 50), percentile(times, 100), slices.Max(memory), slices.Max(threads))
		return err
	})
}
