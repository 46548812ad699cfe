package solve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func (m *machine) plan(ctx context.Context) error {
	round, err := m.round(swarm.Architect)
	if err != nil {
		return err
	}
	plan, err := round.Speak(ctx, m.ask, swarm.Architect)
	if err != nil && !isBadReply(err) {
		return err
	}
	return m.finish(swarm.Architect, func(s *State) {
		s.Step = stepWrite
		if err == nil { // the Coder can do without a plan
			m.addRemark(plan)
		}
	})
}

// remarkOf returns what a role said about the latest attempt.
func (m *machine) remarkOf(role swarm.Role) (protocol.Remark, bool) {
	for _, remark := range m.state.Transcript {
		if remark.Attempt == len(m.state.Attempts) && swarm.Role(remark.Role) == role {
			return remark, true
		}
	}
	return protocol.Remark{}, false
}

// review runs the reviewers who have no verdict yet, and then decides.
func (m *machine) review(ctx context.Context) error {
	code := m.state.latest().Code
	refuse := func(why string) error {
		return m.commit(func(*State) {
			m.endAttempt(protocol.Attempt{Code: code, Problem: "The program was not run. " + why}, stepWrite)
		})
	}
	if _, spoke := m.remarkOf(swarm.Security); !spoke && slices.Contains(m.state.Vetoed, strings.TrimSpace(code)) {
		return refuse("Security has vetoed this same program before.")
	}

	var turns []func()
	var failures [2]error
	for i, role := range []swarm.Role{swarm.Security, swarm.Critic} {
		if _, spoke := m.remarkOf(role); spoke {
			continue
		}
		round, err := m.round(role)
		if err != nil {
			return err
		}
		round.Code = code
		turns = append(turns, func() { failures[i] = m.runReviewer(ctx, role, round) })
	}
	// One's failure does not stop the other, whose reply is being paid for.
	var reviewers sync.WaitGroup
	for _, turn := range turns {
		reviewers.Go(turn)
	}
	reviewers.Wait()
	if err := cmp.Or(failures[:]...); err != nil {
		return err
	}

	security, _ := m.remarkOf(swarm.Security)
	critic, _ := m.remarkOf(swarm.Critic)
	switch {
	case security.Blocks:
		return refuse("Security vetoed it: " + tool.Clip(security.Text, 500))
	case critic.Blocks && critic.Test == "":
		return refuse("The Critic did not pass it: " + tool.Clip(critic.Text, 500))
	}
	return m.commit(func(s *State) {
		s.Step = stepRun
		if critic.Blocks {
			s.Step = stepChallenge
		}
	})
}

// runReviewer records one reviewer's verdict. A reply that is no verdict blocks the program.
func (m *machine) runReviewer(ctx context.Context, role swarm.Role, round swarm.Round) error {
	remark, err := round.Speak(ctx, m.ask, role)
	if err != nil && !isBadReply(err) {
		return err
	}
	return m.finish(role, func(s *State) {
		if err != nil {
			remark = protocol.Remark{Role: string(role), Blocks: true, Text: fmt.Sprintf("No verdict, since %v.", err)}
		} else if role == swarm.Security && remark.Blocks {
			s.Vetoed = append(s.Vetoed, strings.TrimSpace(round.Code))
		}
		m.addRemark(remark)
	})
}

// challenge runs the Critic's cases on a program that Security has passed. A
// case may itself be wrong, so in the last round it is only put on record.
func (m *machine) challenge(ctx context.Context) error {
	critic, _ := m.remarkOf(swarm.Critic)
	result, err := m.Runner.Run(ctx, m.program(critic.Test))
	if err != nil {
		return err
	}
	return m.commit(func(s *State) {
		m.addRemark(report("The Critic's cases ran.", result))
		s.Step = stepRun
		if result.Problem != "" && !m.onLastAttempt() {
			result.Problem = "It did not pass the Critic's cases. " + result.Problem
			result.Score = min(result.Score, 2) // its asserts were not those of the task's test
			m.endAttempt(result, stepWrite)
		}
	})
}
