//go:build linux

package jobs

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/procs"
	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// A Table holds jobs, running or ended. The zero value is ready, and its methods may run at once.
type Table struct {
	mu   sync.Mutex
	jobs []*Job // oldest first
}

// A Launcher starts a program with files as its standard streams.
type Launcher func(files []uintptr) (*procs.Process, error)

// Start adds a job. In a full table it takes the place of the oldest that has ended.
func (t *Table) Start(call wire.ProcessCall, gauges procs.Gauges, launch Launcher) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	evicted := -1
	if len(t.jobs) >= wire.MaxProcesses {
		if evicted = slices.IndexFunc(t.jobs, (*Job).ended); evicted < 0 {
			return nil, &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(
				"the space is at the limit of %d running processes; delete one, or wait for one to end", wire.MaxProcesses)}
		}
	}
	streams, err := openStreams(call)
	if err != nil {
		return nil, err
	}
	job := &Job{
		streams: streams, done: make(chan struct{}), kept: ring{limit: wire.KeptOutput},
		info: wire.ProcessInfo{ID: call.ID, ProcessTraits: call.Start, Started: time.Now()},
	}
	oomKills := gauges.OOMKills()
	job.process, err = launch([]uintptr{uintptr(streams.theirInput), uintptr(streams.theirOutput), uintptr(streams.theirOutput)})
	streams.closeTheirs()
	if err != nil {
		return nil, errors.Join(err, streams.closeOurs())
	}
	go job.collect(func(code int) bool { return code == 128+int(unix.SIGKILL) && gauges.OOMKills() > oomKills })
	if evicted >= 0 {
		t.jobs = slices.Delete(t.jobs, evicted, evicted+1)
	}
	t.jobs = append(t.jobs, job)
	return job, nil
}

// All returns the jobs, oldest first.
func (t *Table) All() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.jobs)
}

// Find returns the job with an id.
func (t *Table) Find(id string) (*Job, error) {
	for _, job := range t.All() {
		if job.info.ID == id {
			return job, nil
		}
	}
	return nil, &wire.Error{Reason: wire.NoProcess, Message: fmt.Sprintf(
		"process %.80q not found; it may have been deleted, made room for newer ones after it ended, or gone when the space was paused or restarted", id)}
}

// Delete kills a job with all that it started, and forgets it.
func (t *Table) Delete(job *Job) {
	job.kill()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs = slices.DeleteFunc(t.jobs, func(other *Job) bool { return other == job })
}
