package eval

import (
	"math"

	"github.com/agent-spaces/spaces/internal/agent/llm"
)

// A Result is what became of one problem. It is stored, so fields are only ever added.
type Result struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// FirstPassed and Passed are the grader's verdicts on the first attempt and on the final answer.
	FirstPassed bool `json:"firstPassed"`
	Passed      bool `json:"passed"`
	// Reason says why the final answer did not pass.
	Reason string `json:"reason,omitempty"`
	// Fault says what kept the problem from a verdict. It counts in no rate.
	Fault      string    `json:"fault,omitempty"`
	Attempts   int       `json:"attempts"`
	DurationMs int64     `json:"durationMs"`
	Usage      llm.Usage `json:"usage"`
	// Answers holds each attempt's program or operations message. That of an unusable reply is empty.
	Answers []string `json:"answers,omitempty"`
}

// A Rate is a share of the graded problems, with its Wilson 95% interval.
type Rate struct {
	Passed int     `json:"passed"`
	Rate   float64 `json:"rate"`
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
}

func newRate(passed, graded int) Rate {
	if graded == 0 {
		return Rate{High: 1}
	}
	const z = 1.959963984540054
	n := float64(graded)
	// The upper bound of one share is what the lower bound of the other leaves, so both ends are exact.
	low := func(k float64) float64 {
		if k == 0 {
			return 0
		}
		return (k + z*z/2 - z*math.Sqrt(k*(n-k)/n+z*z/4)) / (n + z*z)
	}
	return Rate{Passed: passed, Rate: float64(passed) / n, Low: low(float64(passed)), High: 1 - low(n-float64(passed))}
}

// A Summary adds results up. Attempts and time are those of the graded ones.
type Summary struct {
	Graded       int       `json:"graded"`
	Faults       int       `json:"faults"`
	FirstAttempt Rate      `json:"firstAttempt"`
	Final        Rate      `json:"final"`
	Attempts     int       `json:"attempts"`
	DurationMs   int64     `json:"durationMs"`
	Usage        llm.Usage `json:"usage"`
}

func summarize(results []Result) (s Summary) {
	first, final := 0, 0
	for _, result := range results {
		s.Usage.Add(result.Usage)
		if result.Fault != "" {
			s.Faults++
			continue
		}
		s.Graded++
		s.Attempts += result.Attempts
		s.DurationMs += result.DurationMs
		if result.FirstPassed {
			first++
		}
		if result.Passed {
			final++
		}
	}
	s.FirstAttempt, s.Final = newRate(first, s.Graded), newRate(final, s.Graded)
	return s
}

// A Report is the state of an evaluation, finished or not.
type Report struct {
	ID          string `json:"id"`
	Suite       string `json:"suite"`
	Model       string `json:"model"`
	Swarm       bool   `json:"swarm"`
	MaxAttempts int    `json:"maxAttempts"`
	// Problems counts those that were asked for, with a result or without.
	Problems int `json:"problems"`
	Summary
	Kinds map[Kind]Summary `json:"kinds"`
	// Results are in the suite's order.
	Results []Result `json:"results"`
}

// Report adds up what the journal holds on these problems.
func (j *Journal) Report(problems []Problem) Report {
	report := Report{
		ID: j.ID, Suite: j.Setup.Suite, Model: j.Setup.Model, Swarm: j.Setup.Swarm, MaxAttempts: j.Setup.MaxAttempts,
		Problems: len(problems), Kinds: map[Kind]Summary{}, Results: []Result{},
	}
	byKind := map[Kind][]Result{}
	for _, problem := range problems {
		if result, ok := j.result(problem.ID); ok {
			report.Results = append(report.Results, result)
			byKind[result.Kind] = append(byKind[result.Kind], result)
		}
	}
	report.Summary = summarize(report.Results)
	for kind, results := range byKind {
		report.Kinds[kind] = summarize(results)
	}
	return report
}
