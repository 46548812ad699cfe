package solve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// maxKeptOutput is how much of each stream a failed attempt keeps, since every checkpoint holds them all.
const maxKeptOutput = 32 << 10

// Continue takes a task's steps until it ends, and sets its status as Solve
// describes. It calls checkpoint, one call at a time, after each reply of a
// model and each step, with the events since the last call. Only then may state
// be read. The status that ends the task is for the caller to save.
func (e Engine) Continue(ctx context.Context, state *State, checkpoint func([]protocol.TaskEvent) error) error {
	m := &machine{Engine: e, state: state, checkpoint: checkpoint}
	defer m.keep(ctx, nil)
	// A resumed task may have been given others.
	state.Options.Capabilities, state.Options.Secrets = e.Runner.Options.Capabilities, e.Runner.Options.Secrets
	steps := map[step]func(context.Context) error{
		stepPlan: m.plan, stepWrite: m.write, stepReview: m.review,
		stepChallenge: m.challenge, stepRun: m.run, stepReflect: m.reflect,
	}
	for state.Step != stepDone {
		if len(state.failures()) >= state.Limit {
			state.Status = protocol.TaskFailed
			state.Error = fmt.Sprintf("no working program by attempt %d. %s", state.Limit, state.latest().Problem)
			if best := state.best(); best >= 0 && best < len(state.Attempts)-1 {
				state.Error += fmt.Sprintf(" The best was attempt %d.", best+1)
			}
			if m.bestSpace == nil || m.bestAttempt != state.best() { // the best may have run only the Critic's cases
				return nil
			}
			return m.Collect(ctx, m.bestSpace)
		}
		take, known := steps[state.Step]
		err := context.Cause(ctx)
		if !known {
			err = fmt.Errorf("the checkpoint names the unknown step %q", state.Step)
		}
		if err == nil {
			err = take(ctx)
		}
		switch {
		case err == nil:
		case ctx.Err() != nil:
			state.Status = protocol.TaskInterrupted
			return context.Cause(ctx)
		default:
			state.Status, state.Error = protocol.TaskFailed, err.Error()
			return err
		}
	}
	state.Status = protocol.TaskRan
	if state.Options.Test != "" {
		state.Status = protocol.TaskVerified
	}
	return nil
}

// A machine is the state machine of one running task.
type machine struct {
	Engine
	checkpoint func([]protocol.TaskEvent) error
	// bestSpace is that of the best failed attempt, if it may have to be collected.
	bestSpace host.Space
	// bestAttempt is the index of the attempt that ran in it.
	bestAttempt int

	// mu is for the reviewers, who work side by side.
	mu     sync.Mutex
	state  *State
	events []protocol.TaskEvent
}

// commit makes a change and saves it, with its events, as one.
func (m *machine) commit(change func(*State)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = nil
	change(m.state)
	return m.checkpoint(m.events)
}

// finish commits the result of a role's step, and drops the replies that were saved for it.
func (m *machine) finish(role swarm.Role, change func(*State)) error {
	return m.commit(func(s *State) {
		delete(s.Replies, role)
		change(s)
	})
}

// The next three methods are for use inside a commit.

func (m *machine) emit(event protocol.TaskEvent) {
	event.Timestamp, event.Attempt = store.Now(), max(1, len(m.state.Attempts))
	m.events = append(m.events, event)
}

func (m *machine) addRemark(remark protocol.Remark) {
	remark.Attempt = max(1, len(m.state.Attempts))
	m.state.Transcript = append(m.state.Transcript, remark)
	m.emit(protocol.TaskEvent{Type: protocol.TaskRemark, Remark: &remark})
}

// endAttempt ends the latest attempt with a result.
func (m *machine) endAttempt(result protocol.Attempt, next step) {
	if result.Problem != "" {
		result.Stdout, result.Stderr = tool.Clip(result.Stdout, maxKeptOutput), tool.Clip(result.Stderr, maxKeptOutput)
	}
	*m.state.latest(), m.state.Step = result, next
	m.emit(protocol.TaskEvent{Type: protocol.TaskResult, Result: &result})
}

func (m *machine) write(ctx context.Context) error {
	model := m.replay(swarm.Coder)
	answer, err := m.askProgram(ctx, model, "program")
	// Shown its own program, a model tends to copy it. A swarm's Coder may mean to.
	if err == nil && !m.state.Options.Swarm && m.state.hasFailed(answer.Code) {
		answer, err = m.askProgram(ctx, model, "fresh")
	}
	if err != nil && !isBadReply(err) {
		return err
	}
	return m.finish(swarm.Coder, func(s *State) {
		s.Attempts = append(s.Attempts, protocol.Attempt{})
		if err != nil {
			m.endAttempt(protocol.Attempt{Problem: fmt.Sprintf("There was no program to run: %v.", err)}, stepWrite)
			return
		}
		if s.Options.Swarm && len(s.Attempts) > 1 && answer.Comment != "" {
			m.addRemark(protocol.Remark{Role: string(swarm.Coder), Text: answer.Comment})
		}
		s.latest().Code, s.Step = answer.Code, stepRun
		if s.Options.Swarm {
			s.Step = stepReview
		}
		m.emit(protocol.TaskEvent{Type: protocol.TaskCode, Text: answer.Code})
	})
}

func (m *machine) program(test string) Program {
	return Program{Language: m.state.Options.Language, Code: m.state.latest().Code, Test: test}
}

func (m *machine) onLastAttempt() bool { return len(m.state.Attempts) >= m.state.Limit }

// keep replaces bestSpace.
func (m *machine) keep(ctx context.Context, target host.Space) {
	if m.bestSpace != nil {
		_ = host.Discard(ctx, m.bestSpace) // a space that is left ends with its host, or when it expires
	}
	m.bestSpace = target
}

// runAndCollect collects the space of a program that works, and keeps that of the best one that does not.
func (m *machine) runAndCollect(ctx context.Context, program Program) (result protocol.Attempt, err error) {
	runner := m.Runner.withDefaults()
	target, err := runner.Spaces.Create(ctx, runner.Options)
	if err != nil {
		return result, err
	}
	runner.Spaces = agent.Reuse(runner.Spaces, target)
	result, err = runner.Run(ctx, program)
	sofar := protocol.Task{Attempts: append(slices.Clone(m.state.failures()), result)}
	switch {
	case err != nil:
	case result.Problem == "":
		err = m.Collect(ctx, target)
	case sofar.Best() == len(sofar.Attempts)-1:
		m.keep(ctx, target)
		m.bestAttempt = sofar.Best()
		return result, nil
	}
	return result, errors.Join(err, host.Discard(ctx, target))
}

func (m *machine) run(ctx context.Context) error {
	run := m.Runner.Run
	if m.Collect != nil {
		run = m.runAndCollect
	}
	result, err := run(ctx, m.program(m.state.Options.Test))
	if err != nil {
		return err
	}
	return m.commit(func(s *State) {
		if result.Problem == "" {
			m.endAttempt(result, stepDone)
			return
		}
		if s.Options.Swarm {
			m.addRemark(report("The program ran.", result))
		}
		m.endAttempt(result, stepReflect)
	})
}

func (m *machine) reflect(ctx context.Context) error {
	reflection, err := m.askReflection(ctx)
	if err != nil && !isBadReply(err) {
		return err
	}
	return m.finish(swarm.Critic, func(s *State) {
		// Without a reflection, the rewrite still sees the error itself.
		s.Step = stepWrite
		if err == nil {
			s.latest().Reflection = reflection
			m.emit(protocol.TaskEvent{Type: protocol.TaskReflection, Text: reflection})
		}
	})
}

// report tells a swarm what came of a run.
func report(what string, result protocol.Attempt) protocol.Remark {
	text := what + " " + cmp.Or(result.Problem, "They passed.")
	if result.Problem != "" && result.Stderr != "" {
		text += "\n" + tool.Clip(result.Stderr, 1500)
	}
	return protocol.Remark{Role: string(swarm.Space), Text: text}
}
