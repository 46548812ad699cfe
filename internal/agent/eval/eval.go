package eval

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/protocol"
)

// maxFaultsInARow is how many consecutive faults mean that the provider or the backend is down.
const maxFaultsInARow = 5

//go:embed prompts
var promptFiles embed.FS

var prompt = agent.Prompts(promptFiles)

// An Evaluator puts problems to a model.
type Evaluator struct {
	// Engine solves tasks. Scenarios use its Model, and its Runner's spaces and timeout.
	Engine solve.Engine
	// Swarm applies to tasks.
	Swarm       bool
	MaxAttempts int
	// Jobs is how many problems are worked on at once, and at least one.
	Jobs int
	// Space, if set, completes a scenario's options.
	Space func(own *protocol.SpaceOptions) protocol.SpaceOptions
	// Finished, if set, gets each result once it is saved, one at a time.
	Finished func(Result)

	// stubsMu is held by the scenario whose stubs are being served, since the next may use the same names.
	stubsMu *sync.Mutex
}

// Run gives the journal a result for each problem that has no verdict there.
// A fault is saved as a result, and is an error only if going on is useless.
func (e Evaluator) Run(ctx context.Context, journal *Journal, problems []Problem) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(max(e.Jobs, 1))
	e.stubsMu = new(sync.Mutex)
	var mu sync.Mutex
	faults := 0
	for _, problem := range journal.Pending(problems) {
		group.Go(func() error {
			if working.Err() != nil {
				return nil
			}
			result, fault := e.evaluate(working, problem)
			switch {
			case fault != nil && working.Err() != nil:
				return nil
			case errors.Is(fault, llm.ErrMisconfigured):
				return fault
			}
			mu.Lock()
			defer mu.Unlock()
			if err := journal.add(result); err != nil {
				return err
			}
			if e.Finished != nil {
				e.Finished(result)
			}
			if fault == nil {
				faults = 0
				return nil
			}
			faults++
			if faults >= maxFaultsInARow {
				return fmt.Errorf("stopped after %d faults in a row: %w", faults, fault)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

func (e Evaluator) evaluate(ctx context.Context, problem Problem) (Result, error) {
	if len(problem.Capabilities) > 0 {
		e.stubsMu.Lock()
		defer e.stubsMu.Unlock()
	}
	result, start := Result{ID: problem.ID, Kind: problem.Kind}, time.Now()
	work := e.task
	if problem.Kind == Scenario {
		work = e.scenario
	}
	err := work(ctx, problem, &result)
	if err != nil {
		result.FirstPassed, result.Passed, result.Reason, result.Fault = false, false, "", err.Error()
	}
	result.DurationMs = time.Since(start).Milliseconds()
	return result, err
}

// Pending returns the problems that have no verdict. Those that met a fault
// come last, so that a lasting one cannot hold up the rest.
func (j *Journal) Pending(problems []Problem) []Problem {
	var untried, faulted []Problem
	for _, problem := range problems {
		if result, ok := j.result(problem.ID); !ok {
			untried = append(untried, problem)
		} else if result.Fault != "" {
			faulted = append(faulted, problem)
		}
	}
	return slices.Concat(untried, faulted)
}
