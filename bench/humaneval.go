package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// A problem is one line of the HumanEval data set.
type problem struct {
	ID         string `json:"task_id"`
	Prompt     string `json:"prompt"`
	Solution   string `json:"canonical_solution"`
	Test       string `json:"test"`
	EntryPoint string `json:"entry_point"`
}

// A variant is a body for every problem's function, and the end that it must come to.
type variant struct {
	body     func(problem) string
	exitCode int
	ended    func(problem, protocol.Event) bool
}

// passMark shows that a program got past its checks, and did not merely exit 0.
func (p problem) passMark() string { return p.ID + " passed\n" }

func (p problem) program(v variant) string {
	return fmt.Sprintf("%s%s\n%s\ncheck(%s)\nprint(%q, end='')\n",
		p.Prompt, v.body(p), p.Test, p.EntryPoint, p.passMark())
}

var reference = variant{
	body:  func(p problem) string { return p.Solution },
	ended: func(p problem, e protocol.Event) bool { return e.Success && strings.HasSuffix(e.Stdout, p.passMark()) },
}

// broken must fail in its checks: a failure of the space would prove nothing.
var broken = variant{
	body:     func(problem) string { return "    return None\n" },
	exitCode: 1,
	ended: func(_ problem, e protocol.Event) bool {
		return !e.Success && e.ExitCode == 1 && strings.Contains(e.Stderr, ", in check\n")
	},
}

func humanEval(ctx context.Context, r *rig) error {
	if r.humanEval == "" {
		return skipped(
			"needs HUMANEVAL=path/to/HumanEval.jsonl.gz, " +
				"which is data/HumanEval.jsonl.gz in https://github.com/openai/human-eval")
	}
	problems, err := readProblems(r.humanEval)
	if err != nil {
		return fmt.Errorf("read %s: %w", r.humanEval, err)
	}
	fmt.Fprintf(r.out, "%d programs, a fresh space each, %d at a time\n", len(problems), jobs)
	if err := r.batch(problems, broken)(ctx); err != nil {
		return fmt.Errorf("with broken bodies: %w", err)
	}

	file := func(i int) string { return filepath.Join(r.python.dir, strconv.Itoa(i)+".py") }
	for i, p := range problems {
		if err := os.WriteFile(file(i), []byte(p.program(reference)), 0o600); err != nil {
			return err
		}
	}
	peers := contendersOf(r.peers, func(ctx context.Context, launch launcher) error {
		return inParallel(ctx, jobs, len(problems), func(ctx context.Context, i int) error {
			stdout, err := launch(ctx, r.python.Executable, file(i))
			if err == nil && !bytes.HasSuffix(stdout, []byte(problems[i].passMark())) {
				err = fmt.Errorf("%s printed %q", problems[i].ID, stdout)
			}
			return err
		})
	})
	err = r.withServer(ctx, func(spaces *client.Client) error {
		if err := postEach(spaces, problems, broken)(ctx); err != nil {
			return fmt.Errorf("with broken bodies, over HTTP: %w", err)
		}
		return r.compare(ctx, schedule{rounds: 9, callsPerTurn: 1, pause: 500 * time.Millisecond}, append(peers,
			contender{name: "spaces run", work: r.batch(problems, reference), goal: 0.7},
			contender{name: "POST /v1/runs", work: postEach(spaces, problems, reference), goal: 0.7}))
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(r.out, "all %d reference solutions passed, and all %[1]d failed with broken bodies\n", len(problems))
	return nil
}

func (v variant) messages(problems []problem) []protocol.OneShot {
	messages := make([]protocol.OneShot, len(problems))
	for i, p := range problems {
		messages[i].ID, messages[i].Operations = p.ID, runScript(p.program(v))
	}
	return messages
}

// check takes a run for each problem, in their order.
func (v variant) check(problems []problem, runs []protocol.Run) error {
	used := map[string]bool{}
	for i, run := range runs {
		p := problems[i]
		if run.InputID != p.ID || used[run.SpaceID] || len(run.Events) != 2 || !v.ended(p, run.Events[1]) {
			return fmt.Errorf("%s did not end as it should, in a space of its own: %+v", p.ID, run)
		}
		used[run.SpaceID] = true
	}
	return nil
}

// postEach returns work that sends each problem as a request of its own, and checks every result.
func postEach(spaces *client.Client, problems []problem, v variant) func(context.Context) error {
	messages := v.messages(problems)
	return func(ctx context.Context) error {
		runs := make([]protocol.Run, len(messages))
		err := inParallel(ctx, jobs, len(messages), func(ctx context.Context, i int) (err error) {
			runs[i], err = spaces.RunOnce(ctx, messages[i])
			return err
		})
		if err != nil {
			return err
		}
		return v.check(problems, runs)
	}
}

// batch returns work that puts the problems through one `spaces run`, and checks every result.
func (r *rig) batch(problems []problem, v variant) func(context.Context) error {
	messages := v.messages(problems)
	return func(ctx context.Context) error {
		input, err := json.Marshal(messages)
		if err != nil {
			return err
		}
		command := r.command(ctx, "run", "--jobs", strconv.Itoa(jobs), "-")
		command.Stdin = bytes.NewReader(input)
		stdout, exitErr := output(command)
		runs, err := decodeLines[protocol.Run](bytes.NewReader(stdout))
		if err != nil || len(runs) != len(problems) {
			return errors.Join(fmt.Errorf("got %d runs, want %d", len(runs), len(problems)), err, exitErr)
		}
		if err := v.check(problems, runs); err != nil {
			return err
		}
		if code := command.ProcessState.ExitCode(); code != v.exitCode {
			return errors.Join(fmt.Errorf("exit code %d, want %d", code, v.exitCode), exitErr)
		}
		return nil
	}
}

func readProblems(path string) ([]problem, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var lines io.Reader = file
	if filepath.Ext(path) == ".gz" {
		if lines, err = gzip.NewReader(file); err != nil {
			return nil, err
		}
	}
	problems, err := decodeLines[problem](lines)
	if err == nil && len(problems) == 0 {
		err = errors.New("it holds no problem")
	}
	return problems, err
}

func decodeLines[T any](lines io.Reader) (values []T, err error) {
	for decoder := json.NewDecoder(lines); ; {
		var value T
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return values, err
		}
		values = append(values, value)
	}
}
