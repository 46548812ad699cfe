// Package eval measures a model on a suite of problems. Each has a grader that
// the model's loop never sees, and that alone decides whether an answer passed.
package eval

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	_ "embed" // for the built-in suite
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/config/textfile"
	"github.com/agent-spaces/spaces/protocol"
)

// Builtin is the name of the suite that comes with the program.
const Builtin = "builtin"

const (
	suiteVersion  = 1
	maxSuiteBytes = 256 << 20
)

//go:embed builtin.yaml
var builtinSuite []byte

// A Kind says how a problem is answered.
type Kind string

// The kinds.
const (
	// Task is answered with a Python program, by the loop of solve.
	Task Kind = "task"
	// Scenario is answered with operations messages, in one space.
	Scenario Kind = "scenario"
)

// A Suite is a list of problems with distinct ids.
type Suite struct {
	Name     string
	Problems []Problem
}

// A Problem is a task or a scenario. Its JSON form gives a suite's digest, so a
// new field must be left out of that when it is empty.
type Problem struct {
	ID     string `json:"id"`
	Kind   Kind   `json:"kind"`
	Prompt string `json:"prompt"`
	// Question, if set, is what a task's model gets in place of Prompt.
	Question string `json:"-"`
	// Grader is Python. An answer passes if that runs to its end.
	Grader string `json:"grader"`

	// Preamble runs before a task's program, and Test after it, in the loop.
	Preamble string `json:"preamble,omitempty"`
	Test     string `json:"test,omitempty"`

	// Space and Files are what a scenario starts from.
	Space protocol.SpaceOptions  `json:"space,omitzero"`
	Files map[string]config.Text `json:"files,omitempty"`
	// Capabilities are granted to a scenario's space, besides those that Space names.
	Capabilities []StubCapability `json:"capabilities,omitempty"`
}

// Load reads the built-in suite, a HumanEval file or a YAML suite.
func Load(name string) (Suite, error) {
	text := builtinSuite
	var err error
	if name != Builtin {
		if text, err = readSuite(name); err != nil {
			return Suite{}, err
		}
	}
	suite := Suite{Name: name}
	if strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz"), ".jsonl") || looksLikeHumanEval(text) {
		suite.Problems, err = parseHumanEval(name, text)
	} else {
		suite.Problems, err = parseYAML(name, text)
	}
	if err == nil && len(suite.Problems) == 0 {
		err = fmt.Errorf("%s holds no task and no scenario; see: spaces eval --help", name)
	}
	return suite, err
}

func readSuite(path string) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no suite %q; give %s, a YAML file or a HumanEval file", path, Builtin)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := readAtMost(file)
	if err == nil && bytes.HasPrefix(text, []byte{0x1f, 0x8b}) {
		var unpacked io.Reader
		unpacked, err = gzip.NewReader(bytes.NewReader(text))
		if err == nil {
			text, err = readAtMost(unpacked)
		}
	}
	if err == nil {
		text, err = textfile.ReadAll(bytes.NewReader(text))
	}
	if err != nil {
		return nil, fmt.Errorf("read the suite %s: %w", path, err)
	}
	return text, nil
}

func readAtMost(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxSuiteBytes+1))
	if len(text) > maxSuiteBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB; split it", maxSuiteBytes>>20)
	}
	return text, err
}

// Digest changes with the problems, but not with the file's layout or comments.
func (s Suite) Digest() string { return digest(s.Problems) }

func digest(value any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(value) // validation has encoded all that could fail
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// A suiteFile is the YAML format.
type suiteFile struct {
	Version int `json:"version"`
	Tasks   []struct {
		statement
		Preamble config.Text `json:"preamble"`
		Test     config.Text `json:"test"`
	} `json:"tasks"`
	Scenarios []struct {
		statement
		Space        protocol.SpaceOptions  `json:"space"`
		Files        map[string]config.Text `json:"files"`
		Capabilities []StubCapability       `json:"capabilities"`
	} `json:"scenarios"`
}

type statement struct {
	ID     string      `json:"id"`
	Prompt string      `json:"prompt"`
	Grader config.Text `json:"grader"`
}

func parseYAML(name string, text []byte) (problems []Problem, err error) {
	var file suiteFile
	if err := config.Decode(name, text, &file); err != nil {
		return nil, err
	}
	for _, t := range file.Tasks {
		problems = append(problems, Problem{
			ID: t.ID, Kind: Task, Prompt: t.Prompt, Grader: string(t.Grader),
			Preamble: string(t.Preamble), Test: string(t.Test),
		})
	}
	for _, s := range file.Scenarios {
		problems = append(problems, Problem{
			ID: s.ID, Kind: Scenario, Prompt: s.Prompt, Grader: string(s.Grader),
			Space: s.Space, Files: s.Files, Capabilities: s.Capabilities,
		})
	}
	return problems, nil
}

// Validate makes a suiteFile a config.Document.
func (f *suiteFile) Validate() error {
	if f.Version > suiteVersion {
		return fmt.Errorf("version is %d, and this release reads up to %d; upgrade spaces", f.Version, suiteVersion)
	}
	places := map[string]string{}
	for i, t := range f.Tasks {
		place := fmt.Sprintf("tasks[%d]", i)
		if err := t.check(place, places); err != nil {
			return err
		}
		if err := checkTask(t.Prompt, string(t.Test)); err != nil {
			return fmt.Errorf("%s.%w", place, err)
		}
	}
	for i, s := range f.Scenarios {
		place := fmt.Sprintf("scenarios[%d]", i)
		if err := s.check(place, places); err != nil {
			return err
		}
		if err := checkFiles(place, s.Files); err != nil {
			return err
		}
		if err := checkStubs(place, s.Capabilities); err != nil {
			return err
		}
		if err := s.Space.Validate(); err != nil {
			return fmt.Errorf("%s.space.%w", place, err)
		}
	}
	return nil
}

// check notes in places where each id was given.
func (s statement) check(place string, places map[string]string) error {
	switch {
	case s.ID == "":
		return fmt.Errorf("%s needs an id, which names it in the results", place)
	case places[s.ID] != "":
		return fmt.Errorf("%s.id: %q is already the id of %s", place, s.ID, places[s.ID])
	case s.Prompt == "":
		return fmt.Errorf("%s needs a prompt, which tells the model what to do", place)
	case !hasCode(string(s.Grader)):
		return fmt.Errorf("%s needs a grader: Python that fails for a wrong answer, such as assert add(1, 2) == 3",
			place)
	}
	places[s.ID] = place
	return nil
}

// hasCode is false for a grader of comments alone, which would pass every answer.
func hasCode(python string) bool {
	for line := range strings.Lines(python) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			return true
		}
	}
	return false
}

// checkTask refuses now what the loop would refuse on every resumption.
func checkTask(prompt, test string) error {
	if err := (protocol.TaskOptions{Task: prompt, Test: test}).Validate(); err != nil {
		return errors.New(strings.Replace(err.Error(), "task:", "prompt:", 1))
	}
	return nil
}

func checkFiles(place string, files map[string]config.Text) error {
	for _, path := range slices.Sorted(maps.Keys(files)) {
		message := protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpCreateFile, Path: path}}}
		if err := message.Validate(); err != nil {
			return fmt.Errorf("%s.files.%s: %s", place, path, strings.TrimPrefix(err.Error(), "operations[0].path: "))
		}
	}
	return nil
}
