package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// desktopStart times the first request for a new space's desktop, and sees what that then holds.
func desktopStart(ctx context.Context, r *rig) error {
	fmt.Fprintln(r.out, "ask for the desktop of a new space with the default limits")
	// The first sample warms the caches. Chromium goes on starting for a while after it listens.
	samples, warming, settle := 11, 1, 5*time.Second
	if r.quick {
		samples, warming, settle = 1, 0, 0
	}
	return r.withServerIn(ctx, nil, func(spaces *client.Client, dataDir string) error {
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
				usage, err := usageOf(ctx, dataDir, id)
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
		_, err := fmt.Fprintf(r.out, "%d samples: ready in a median of %.0f ms, and at most %.0f ms; then at most %d MiB, and %d processes and threads\n",
			len(times), percentile(times, 50), percentile(times, 100), slices.Max(memory), slices.Max(threads))
		return err
	})
}

func usageOf(ctx context.Context, dataDir, id string) (protocol.SpaceUsage, error) {
	var answer struct{ Data protocol.SpaceUsage }
	address, addressErr := os.ReadFile(filepath.Join(dataDir, "server.url"))
	key, keyErr := os.ReadFile(filepath.Join(dataDir, "admin.key"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(string(address))+"/v1/spaces/"+id+"/usage", nil)
	if err = errors.Join(addressErr, keyErr, err); err != nil {
		return answer.Data, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(key)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer.Data, err
	}
	defer response.Body.Close()
	if err = json.NewDecoder(response.Body).Decode(&answer); err == nil && answer.Data.MemoryBytes == 0 {
		err = fmt.Errorf("the space's usage gave %s, and no memory", response.Status)
	}
	return answer.Data, err
}
