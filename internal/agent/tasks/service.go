package tasks

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Options configure a Service.
type Options struct {
	Ledger
	Spaces *space.Service
	// Settings are the operator's. No caller chooses a provider or its address.
	Settings solve.Settings
	// Models gives an engine its models, anew each time that a task starts.
	Models func(context.Context, *solve.Engine) error
	// MaxTasks caps the running tasks in this service. Zero means no cap.
	MaxTasks int
	// KeyShare is each key's share of those.
	KeyShare quota.Limit
	Logger   *slog.Logger
}

// A Service works on tasks in the background. Its methods may run at once.
type Service struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
	// starting is read-locked from when a task is recorded as running until it is in jobs.
	starting sync.RWMutex

	// slots are held by the tasks that are running or about to start.
	slots *quota.Slots

	mu   sync.Mutex
	jobs map[string]*job
	// changed is closed and replaced whenever a task makes progress.
	changed chan struct{}
}

type job struct {
	stop context.CancelFunc
	done chan struct{}
}

var errClosing = protocol.Errorf(protocol.CodeUnavailable, "the server is shutting down")

// NewService returns a service that must be closed before its spaces are.
func NewService(options Options) *Service {
	s := &Service{options: options, jobs: map[string]*job{}, changed: make(chan struct{})}
	s.slots = &quota.Slots{
		Total: options.MaxTasks, Share: options.KeyShare,
		What: "tasks at once", Flag: "--max-tasks", Advice: "cancel one",
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close leaves the running tasks interrupted, and refuses new ones.
func (s *Service) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.work.Wait()
}

// Create starts a task, and returns it at once.
func (s *Service) Create(
	ctx context.Context, caller space.Caller, options protocol.TaskOptions,
) (protocol.Task, error) {
	if err := options.Validate(); err != nil {
		return protocol.Task{}, err
	}
	options.MaxAttempts = cmp.Or(options.MaxAttempts, s.options.Settings.MaxAttempts)
	return s.start(ctx, caller, caller.KeyID, options, func() (*solve.State, error) {
		state, err := s.options.Create(ctx, caller, options, "")
		if errors.Is(err, store.ErrUnavailable) {
			go s.interruptUnstarted(state.ID)
		}
		return state, err
	})
}

// Resume starts a failed or interrupted task again, and returns it at once.
func (s *Service) Resume(
	ctx context.Context, caller space.Caller, id string, how protocol.TaskResumption,
) (protocol.Task, error) {
	if err := how.Validate(); err != nil {
		return protocol.Task{}, err
	}
	state, command, err := s.options.Find(ctx, caller, id)
	if err != nil {
		return protocol.Task{}, err
	}
	if err := CheckResumable(state); err != nil {
		return protocol.Task{}, err
	}
	if command != "" { // its flags may name files of the host, which no API caller may
		return protocol.Task{}, protocol.Errorf(protocol.CodeConflict,
			"task %s was made on the command line; continue it there: spaces solve --resume %[1]s", id)
	}
	resumedBy := caller.KeyID
	if len(state.Options.Capabilities)+len(state.Options.Secrets) > 0 {
		// A name means the owner's capability or secret, never an admin's that is called the same.
		record, err := s.options.Store.GetTask(ctx, id)
		if err != nil {
			return protocol.Task{}, err
		}
		if record.KeyID != caller.KeyID {
			caller = space.Caller{KeyID: record.KeyID}
		}
	}
	return s.start(ctx, caller, resumedBy, state.Options, func() (*solve.State, error) {
		state, err := s.options.Claim(ctx, id, how.MaxAttempts, "")
		if errors.Is(err, store.ErrUnavailable) {
			go s.interruptUnstarted(id)
		}
		return state, err
	})
}

// interruptUnstarted interrupts a task whose work never began, in case a write before the outage did
// mark it as running.
func (s *Service) interruptUnstarted(id string) {
	// Once this process has ended, the task reads as interrupted anyway.
	_ = store.RetryWhileUnavailable(s.ctx, func() error {
		s.starting.Lock()
		defer s.starting.Unlock()
		s.mu.Lock()
		_, running := s.jobs[id]
		s.mu.Unlock()
		if running {
			return nil
		}
		return s.options.Store.InterruptTask(s.ctx, id, s.options.OwnerID)
	})
}

// start calls record once the task is sure to have a slot, a model, its capabilities and its secrets.
// Revoking the key startedBy interrupts the task. Its spaces leave no record, since the checkpoint holds all
// that a resumption needs.
func (s *Service) start(
	ctx context.Context, caller space.Caller, startedBy string,
	options protocol.TaskOptions, record func() (*solve.State, error),
) (protocol.Task, error) {
	if err := s.acquireSlot(caller); err != nil {
		return protocol.Task{}, err
	}
	grants := protocol.SpaceOptions{Capabilities: options.Capabilities, Secrets: options.Secrets}
	engine := solve.Engine{Runner: s.options.Settings.Runner(local.New(s.options.Spaces, caller), grants, 0)}
	if err := s.options.Models(ctx, &engine); err != nil {
		s.releaseSlot(caller)
		return protocol.Task{}, protocol.Errorf(protocol.CodeUnavailable, "the server has no model to use: %v", err)
	}
	if err := engine.DescribeGrants(ctx); err != nil {
		s.releaseSlot(caller)
		return protocol.Task{}, err
	}
	s.starting.RLock()
	defer s.starting.RUnlock()
	state, err := record()
	if err != nil {
		s.releaseSlot(caller)
		return protocol.Task{}, err
	}
	ctx, stop := s.options.Spaces.Keys().UntilRevoked(s.ctx, startedBy)
	task, j := state.Task(), &job{stop: stop, done: make(chan struct{})}
	s.mu.Lock()
	s.jobs[task.ID] = j
	s.mu.Unlock()
	if s.options.Member != nil {
		go s.stopIfCancelled(ctx, task.ID, stop)
	}
	go func() {
		defer close(j.done)
		defer s.releaseSlot(caller)
		defer stop()
		err := s.options.Work(ctx, engine, state, func(protocol.TaskEvent) { s.notifyChanged() })
		if err != nil && !errors.Is(err, context.Canceled) {
			s.options.Logger.Warn("a task failed", "task", task.ID, "error", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.jobs[task.ID] == j { // it may have been resumed already
			delete(s.jobs, task.ID)
		}
	}()
	return task, nil
}

// stopIfCancelled polls for a cancellation that another replica received, until ctx ends.
func (s *Service) stopIfCancelled(ctx context.Context, id string, stop func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
		if status, _ := s.options.Store.TaskStatus(ctx, id); status == protocol.TaskCancelled {
			stop()
		}
	}
}

func (s *Service) acquireSlot(caller space.Caller) error {
	if err := s.slots.Acquire(caller.KeyID, caller.Admin); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		s.slots.Release(caller.KeyID)
		return errClosing
	}
	s.work.Add(1)
	return nil
}

func (s *Service) releaseSlot(caller space.Caller) {
	s.slots.Release(caller.KeyID)
	s.notifyChanged()
	s.work.Done()
}

func (s *Service) notifyChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Cancel ends a running or interrupted task for good, and returns any other as
// it is. One that a command works on stops at its next checkpoint.
func (s *Service) Cancel(ctx context.Context, caller space.Caller, id string) (protocol.Task, error) {
	if _, err := s.Get(ctx, caller, id); err != nil {
		return protocol.Task{}, err
	}
	if err := s.options.Store.CancelTask(ctx, id); err != nil {
		return protocol.Task{}, err
	}
	s.mu.Lock()
	j := s.jobs[id]
	s.mu.Unlock()
	if j != nil {
		j.stop()
		<-j.done
	}
	return s.Get(ctx, caller, id)
}
