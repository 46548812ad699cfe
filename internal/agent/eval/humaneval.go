package eval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A humanEvalRecord leaves out the canonical solution, which is never used:
// not even to drop a wrong example, which would tell the loop what is hidden.
type humanEvalRecord struct {
	TaskID     string `json:"task_id"`
	Prompt     string `json:"prompt"`
	EntryPoint string `json:"entry_point"`
	Test       string `json:"test"`
}

func looksLikeHumanEval(text []byte) bool {
	var first humanEvalRecord
	return json.NewDecoder(bytes.NewReader(text)).Decode(&first) == nil && first.TaskID != ""
}

func parseHumanEval(name string, text []byte) (problems []Problem, err error) {
	lines := map[string]int{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for line, counted := 1, 0; ; {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		var record humanEvalRecord
		var problem Problem
		err = decoder.Decode(&record)
		switch {
		case errors.Is(err, io.EOF):
			return problems, nil
		case err != nil:
			err = fmt.Errorf(
				"want a JSON object with the strings task_id, prompt, entry_point and test on each line: %w", err)
		case lines[record.TaskID] > 0:
			err = fmt.Errorf("task_id %q is already on line %d", record.TaskID, lines[record.TaskID])
		default:
			problem, err = record.problem()
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, line, err)
		}
		lines[record.TaskID] = line
		problems = append(problems, problem)
	}
}

func (r humanEvalRecord) problem() (Problem, error) {
	for _, field := range [][2]string{
		{"task_id", r.TaskID}, {"prompt", r.Prompt}, {"entry_point", r.EntryPoint}, {"test", r.Test},
	} {
		if strings.TrimSpace(field[1]) == "" {
			return Problem{}, fmt.Errorf("no %s; a HumanEval problem has task_id, prompt, entry_point and test",
				field[0])
		}
	}
	if !strings.Contains(r.Test, "def check(") {
		return Problem{}, errors.New("test must be Python that defines check(candidate)")
	}
	// Stored evaluations know a suite by the digest of this text, so it cannot change with the question.
	text, err := prompt("humaneval_digest", r)
	if err == nil {
		err = checkTask(text, "")
	}
	return Problem{
		ID:       r.TaskID,
		Kind:     Task,
		Prompt:   text,
		Question: "Complete this Python function.\n\n```python\n" + strings.TrimSpace(r.Prompt) + "\n```",
		Preamble: r.Prompt,
		Test:     strings.Join(docstringTests(r.Prompt, r.EntryPoint), ""),
		Grader:   fmt.Sprintf("%s\ncheck(%s)\n", r.Test, r.EntryPoint),
	}, err
}
