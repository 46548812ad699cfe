//go:build linux

package proctable

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A Table holds jobs, running or ended. The zero value is ready, and its methods may run at once.
type Table struct {
	// startMu is held while a detached job starts, so that the table cannot pass its limit. It comes before
	// mu.
	startMu sync.Mutex

	mu   sync.Mutex
	jobs []*Job // oldest first
}

// A Spec describes a job to Start.
type Spec struct {
	wire.ProcessCall
	// Stdout and Stderr are nil for a detached job, whose output the table keeps.
	// Any other belongs to the call that started it, and is not listed.
	Stdout, Stderr io.Writer
	HasStdin       bool
	// Owner is as in StdioConfig.
	Owner *account.Account
	// Launch starts the program with these as its standard streams.
	Launch func(streams []*os.File) (*proc.Process, error)
	// Begin, in place of Launch, starts what opens its own streams.
	Begin func() (Process, Streams, error)
	// Ended may add to how the job ended, before anyone else sees that.
	Ended func(*wire.Exit)
}

// Start adds a job. In a full table a detached one takes the place of the oldest that has ended.
func (t *Table) Start(spec Spec) (*Job, error) {
	job := &Job{
		detached: spec.Stdout == nil, done: make(chan struct{}),
		abandoned: make(chan struct{}), output: ring{limit: wire.KeptOutput}, stderr: ring{limit: wire.KeptOutput},
		info: wire.ProcessInfo{ID: spec.ID, ProcessTraits: spec.Start, Started: time.Now()},
	}
	var evicted *Job
	if job.detached {
		t.startMu.Lock()
		defer t.startMu.Unlock()
		if all := t.Detached(); len(all) >= wire.MaxProcesses {
			oldest := slices.IndexFunc(all, (*Job).ended)
			if oldest < 0 {
				return nil, &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(
					"the space is at the limit of %d running processes; delete one, or wait for one to end",
					wire.MaxProcesses)}
			}
			evicted = all[oldest]
		}
		spec.Stdout = ringWriter{job, &job.output}
		if spec.Start.SeparateStderr {
			spec.Stderr = ringWriter{job, &job.stderr}
		}
	}
	if err := job.start(spec); err != nil {
		return nil, err
	}
	go job.collect(spec)
	t.Forget(evicted)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs = append(t.jobs, job)
	return job, nil
}

func (j *Job) start(spec Spec) (err error) {
	if spec.Begin != nil {
		j.process, j.Streams, err = spec.Begin()
		if process, ok := j.process.(*proc.Process); ok {
			j.info.Warm = process.Warm
		}
		return err
	}
	process, streams, err := Launch(StdioConfig{
		Stdin: spec.HasStdin, Stderr: spec.Stderr != nil, Owner: spec.Owner,
		Terminal: spec.Start.Terminal, Cols: spec.Cols, Rows: spec.Rows,
	}, spec.Launch)
	if err == nil {
		j.process, j.Streams, j.info.Pid, j.info.Warm = process, streams, process.Pid(), process.Warm
	}
	return err
}

// Detached returns the jobs that run on their own, oldest first.
func (t *Table) Detached() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.jobs), func(job *Job) bool { return !job.detached })
}

// Find returns the job with an id.
func (t *Table) Find(id string) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, job := range t.jobs {
		if job.info.ID == id {
			return job, nil
		}
	}
	return nil, &wire.Error{Reason: wire.NoProcess, Message: fmt.Sprintf(
		"process %.80q not found; it may have been deleted, made room for newer ones after it ended, "+
			"or gone when the space was paused or restarted", id)}
}

// Forget takes a job out of the table, and leaves its processes alone.
func (t *Table) Forget(job *Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs = slices.DeleteFunc(t.jobs, func(other *Job) bool { return other == job })
}
