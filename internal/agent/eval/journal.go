package eval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	journalVersion = 1
	journalsDir    = "evals"
)

// A Setup is what results were measured under. It is stored, so fields are only ever added.
type Setup struct {
	// Suite is Builtin or an absolute path. The file may move, but Digest may not change.
	Suite       string                `json:"suite"`
	Digest      string                `json:"digest"`
	Model       string                `json:"model"`
	Roles       map[swarm.Role]string `json:"roles,omitempty"`
	Swarm       bool                  `json:"swarm"`
	MaxAttempts int                   `json:"maxAttempts"`
	// Spaces is a digest of the spaces' options and the timeout.
	Spaces string `json:"spaces"`
	// Limit, unless zero, is how many problems were first asked for. A resumption may ask for others.
	Limit int `json:"limit,omitempty"`
}

// Setup describes the evaluator's work on a suite.
func (e Evaluator) Setup(suite Suite, limit int) (Setup, error) {
	options := e.Engine.Runner.Options
	options.Env = nil // it may hold secrets, which may be renewed
	setup := Setup{
		Suite: suite.Name, Digest: suite.Digest(), Model: e.Engine.Model.Name(), Roles: map[swarm.Role]string{},
		Swarm: e.Swarm, MaxAttempts: e.MaxAttempts,
		Spaces: digest([]any{options, e.Engine.Runner.Timeout}), Limit: limit,
	}
	for role, model := range e.Engine.Roles {
		if model.Name() != setup.Model {
			setup.Roles[role] = model.Name()
		}
	}
	var err error
	if suite.Name != Builtin {
		setup.Suite, err = filepath.Abs(suite.Name)
	}
	return setup, err
}

// A Journal is an evaluation's file: a line of JSON for the setup, and one for
// each result as it comes. A later result for a problem replaces the earlier.
// One process at a time holds it. It is a file, not a table, so that a crash
// loses one line at most, and scripts can read it as it grows.
type Journal struct {
	ID    string
	Setup Setup

	mu      sync.Mutex
	file    *os.File
	results map[string]Result
}

type journalHeader struct {
	Version int `json:"version"`
	Setup
}

// NewJournal starts an evaluation.
func NewJournal(dir datadir.Dir, setup Setup) (*Journal, error) {
	id := store.NewID("evl_")
	header, err := json.Marshal(journalHeader{journalVersion, setup})
	if err == nil {
		err = os.MkdirAll(dir.Path(journalsDir), 0o700)
	}
	if err == nil {
		err = dir.WriteFile(journalName(id), append(header, '\n'))
	}
	if err != nil {
		return nil, err
	}
	return OpenJournal(dir, id)
}

func journalName(id string) string { return filepath.Join(journalsDir, id+".jsonl") }

// OpenJournal reopens an evaluation.
func OpenJournal(dir datadir.Dir, id string) (*Journal, error) {
	var file *os.File
	err := fs.ErrNotExist
	if filepath.Base(id) == id {
		file, err = os.OpenFile(dir.Path(journalName(id)), os.O_RDWR|os.O_APPEND, 0)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, protocol.Invalid("",
			"no evaluation %q; the ids are the names of the files in %s", id, dir.Path(journalsDir))
	}
	if err != nil {
		return nil, err
	}
	j := &Journal{ID: id, file: file, results: map[string]Result{}}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("%s is still running in another process", id)
	} else if err == nil {
		err = j.read()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return j, nil
}

func (j *Journal) read() error {
	text, err := io.ReadAll(j.file)
	if err != nil {
		return err
	}
	// A crash may have cut the last line short. Its problem is then worked on again.
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	var version struct{ Version int }
	if json.Unmarshal(first, &version) == nil && version.Version > journalVersion {
		return fmt.Errorf("%s has version %d, and this release reads up to %d; upgrade spaces",
			j.file.Name(), version.Version, journalVersion)
	}
	if version.Version < 1 || json.Unmarshal(first, &j.Setup) != nil {
		return fmt.Errorf("%s:1: this is not an evaluation's first line; start a new evaluation", j.file.Name())
	}
	number := 1
	for line := range bytes.Lines(rest) {
		var result Result
		number++
		if json.Unmarshal(line, &result) != nil || result.ID == "" {
			return fmt.Errorf("%s:%d: this is not a result; remove the line", j.file.Name(), number)
		}
		j.results[result.ID] = result
	}
	return j.file.Truncate(int64(len(text)))
}

// CheckSetup refuses to mix results that were measured under different setups.
func (j *Journal) CheckSetup(now Setup) error {
	var change string
	was := j.Setup
	switch {
	case was.Digest != now.Digest:
		change = fmt.Sprintf("the problems of %s are not those that it began with", now.Suite)
	case was.Model != now.Model:
		change = fmt.Sprintf("it began with the model %s, not %s", was.Model, now.Model)
	case !maps.Equal(was.Roles, now.Roles):
		change = fmt.Sprintf("it began with other models for the roles: %v", was.Roles)
	case was.Swarm != now.Swarm:
		change = fmt.Sprintf("it began with --swarm=%t", was.Swarm)
	case was.MaxAttempts != now.MaxAttempts:
		change = fmt.Sprintf("it began with --max-attempts %d", was.MaxAttempts)
	case was.Spaces != now.Spaces:
		change = "it began with another image, policy, limit or timeout"
	default:
		return nil
	}
	return protocol.Invalid("", "cannot resume %s: %s; restore that, or leave out --resume to start anew", j.ID, change)
}

func (j *Journal) add(result Result) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := errors.Join(json.NewEncoder(j.file).Encode(result), j.file.Sync()); err != nil {
		return fmt.Errorf("save a result: %w", err)
	}
	j.results[result.ID] = result
	return nil
}

func (j *Journal) result(id string) (Result, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	result, ok := j.results[id]
	return result, ok
}

// Close lets another process resume the evaluation.
func (j *Journal) Close() error { return j.file.Close() }
