package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/eval"
	"github.com/agent-spaces/spaces/internal/agent/llm"
)

// printReport prints a table of the problems, and one of the totals.
func (a *app) printReport(report eval.Report) error {
	rows := [][]string{{"PROBLEM", "FIRST", "FINAL", "ATTEMPTS", "TIME", "TOKENS IN", "TOKENS OUT"}}
	verdicts := map[bool]string{true: "pass", false: "fail"}
	for _, result := range report.Results {
		first, final := verdicts[result.FirstPassed], verdicts[result.Passed]
		if result.Fault != "" {
			first, final = "fault", "fault"
			a.note("%s: %s", result.ID, result.Fault)
		}
		rows = append(rows,
			append([]string{result.ID, first, final}, costCells(result.Attempts, result.DurationMs, result.Usage)...))
	}
	rows = append(rows, nil, []string{
		"TOTAL", "FIRST (95% INTERVAL)", "FINAL (95% INTERVAL)",
		"FAULTS", "ATTEMPTS", "TIME", "TOKENS IN", "TOKENS OUT",
	})
	if len(report.Kinds) > 1 {
		rows = append(rows, totalRow("tasks", report.Kinds[eval.Task]),
			totalRow("scenarios", report.Kinds[eval.Scenario]))
	}
	return a.printResult(report, append(rows, totalRow("all", report.Summary))...)
}

func totalRow(name string, summary eval.Summary) []string {
	rate := func(r eval.Rate) string {
		if summary.Graded == 0 {
			return "-"
		}
		return fmt.Sprintf("%d/%d %.1f%% (%.1f-%.1f)", r.Passed, summary.Graded, 100*r.Rate, 100*r.Low, 100*r.High)
	}
	row := []string{name, rate(summary.FirstAttempt), rate(summary.Final), strconv.Itoa(summary.Faults)}
	return append(row, costCells(summary.Attempts, summary.DurationMs, summary.Usage)...)
}

func costCells(attempts int, durationMs int64, usage llm.Usage) []string {
	took := (time.Duration(durationMs) * time.Millisecond).Round(100 * time.Millisecond)
	return []string{
		strconv.Itoa(attempts), took.String(), strconv.Itoa(usage.InputTokens), strconv.Itoa(usage.OutputTokens),
	}
}
