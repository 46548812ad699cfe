package protocol

import (
	"slices"
	"strings"
	"time"
)

// Limits on a task.
const (
	maxTaskBytes    = 64 << 10
	maxTestBytes    = 256 << 10
	maxTaskAttempts = 50
)

// Language is what a task's program and test are written in.
type Language string

// The languages.
const (
	Python     Language = "python"
	TypeScript Language = "typescript"
	Shell      Language = "shell"
)

// TaskStatus is where a task stands in its life.
type TaskStatus string

// The statuses of a task.
const (
	TaskRunning TaskStatus = "running"
	// TaskVerified means that the test ran to its end and passed.
	TaskVerified TaskStatus = "verified"
	// TaskRan means that the program exited with 0, and no test was given.
	TaskRan         TaskStatus = "ran"
	TaskFailed      TaskStatus = "failed"
	TaskInterrupted TaskStatus = "interrupted"
	TaskCancelled   TaskStatus = "cancelled"
)

// TaskOptions describe a job for a model to write a program for.
type TaskOptions struct {
	Task        string   `json:"task" minLength:"1" doc:"The job, in plain words."`
	Test        string   `json:"test,omitempty" doc:"Code in the task's language that runs after the program, in its namespace."`
	Language    Language `json:"language,omitempty" enum:"python,typescript,shell" doc:"python by default."`
	Swarm       bool     `json:"swarm,omitempty" doc:"Have an Architect plan, and a Critic and Security review each program."`
	MaxAttempts int      `json:"maxAttempts,omitempty" minimum:"0" maximum:"50" doc:"The most programs to write. Zero means the server's default."`
	// Capabilities names those that the program may import and call.
	Capabilities []string `json:"capabilities,omitempty" doc:"The names of those that the program may import and call."`
	// Secrets is as in SpaceOptions, for the space of each program.
	Secrets map[string]string `json:"secrets,omitempty" doc:"Maps a variable to the name of a secret. In each program the variable holds a placeholder."`
}

// Validate checks the options. Its error is an *Error that names the field.
func (o TaskOptions) Validate() error {
	switch {
	case strings.TrimSpace(o.Task) == "":
		return Invalid("task", "is required; say what the program should do")
	case o.Test != "" && !hasCode(o.Test):
		return Invalid("test", "is blank but for any comments, so any program would pass it")
	case !slices.Contains([]Language{"", Python, TypeScript, Shell}, o.Language):
		return Invalid("language", "must be python, typescript or shell, not %.40q", o.Language)
	}
	if err := checkText("task", o.Task, maxTaskBytes); err != nil {
		return err
	}
	if err := checkText("test", o.Test, maxTestBytes); err != nil {
		return err
	}
	if err := (SpaceOptions{Capabilities: o.Capabilities, Secrets: o.Secrets}).Validate(); err != nil {
		return err
	}
	return TaskResumption{MaxAttempts: o.MaxAttempts}.Validate()
}

func hasCode(test string) bool {
	for line := range strings.Lines(test) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "//") {
			return true
		}
	}
	return false
}

// A TaskResumption says how a task goes on.
type TaskResumption struct {
	MaxAttempts int `json:"maxAttempts,omitempty" minimum:"0" maximum:"50" doc:"The most attempts from here on. By default those that are left or, if none is, as many again."`
}

// Validate checks the resumption. Its error is an *Error that names the field.
func (r TaskResumption) Validate() error {
	return checkRange("maxAttempts", r.MaxAttempts, 0, maxTaskAttempts).orNil()
}

// A Task is a job and the programs that were written for it.
type Task struct {
	ID          string     `json:"id"`
	Task        string     `json:"task"`
	Status      TaskStatus `json:"status" enum:"running,verified,ran,failed,interrupted,cancelled"`
	Error       string     `json:"error,omitempty" doc:"Why the task failed."`
	Language    Language   `json:"language" enum:"python,typescript,shell"`
	Swarm       bool       `json:"swarm"`
	MaxAttempts int        `json:"maxAttempts"`
	Code        string     `json:"code" doc:"The program that worked, or else the best that ran."`
	Stdout      string     `json:"stdout" doc:"What that program printed."`
	Attempts    []Attempt  `json:"attempts"`
	Transcript  []Remark   `json:"transcript,omitempty" doc:"What the members of a swarm said to each other."`
	Usage       Usage      `json:"usage"`
	CreatedAt   time.Time  `json:"createdAt"`
	// Capabilities names those that its programs may import and call.
	Capabilities []string `json:"capabilities,omitempty"`
	// Secrets maps its programs' variables to the names of secrets.
	Secrets map[string]string `json:"secrets,omitempty"`
}

// Succeeded reports whether the task ended with a program that works.
func (t Task) Succeeded() bool { return t.Status == TaskVerified || t.Status == TaskRan }

// Best returns the index of the attempt that worked. Failing that, it is the one with the highest
// score that ran, or the latest of several. It is -1 if none ran.
func (t Task) Best() int {
	best := -1
	for i, attempt := range t.Attempts {
		if attempt.ExitCode != nil && (best < 0 || attempt.Problem == "" || attempt.Score >= t.Attempts[best].Score) {
			best = i
		}
	}
	return best
}

// An Attempt is one program, and what came of it.
type Attempt struct {
	Code       string `json:"code"`
	ExitCode   *int   `json:"exitCode" nullable:"true" doc:"Null for a program that has not run."`
	Stdout     string `json:"stdout"`
	Stderr     string `json:"stderr"`
	DurationMs int64  `json:"durationMs"`
	Problem    string `json:"problem,omitempty" doc:"Why the attempt failed, in words."`
	Reflection string `json:"reflection,omitempty" doc:"The model's account of the failure."`
	Score      int    `json:"score,omitempty" doc:"How far it came: 1 if it compiled, 2 if it reached its test, and 1 more for each assert that held."`
}

// A Remark is one turn in a swarm's transcript.
type Remark struct {
	Role    string `json:"role" enum:"architect,coder,critic,security,space" doc:"space reports what happened when code ran."`
	Attempt int    `json:"attempt" doc:"Counted from 1."`
	Text    string `json:"text"`
	Blocks  bool   `json:"blocks,omitempty" doc:"The reviewer objects to the program, or vetoes it."`
	Test    string `json:"test,omitempty" doc:"The Critic's cases."`
}

// Usage counts what a model was asked.
type Usage struct {
	Calls        int `json:"calls"`
	InputTokens  int `json:"inputTokens" doc:"Cached ones included."`
	CachedTokens int `json:"cachedTokens"`
	OutputTokens int `json:"outputTokens"`
}

// TaskEventType says what a TaskEvent reports.
type TaskEventType string

// The types of a task's events.
const (
	// TaskCode has a new program in Text.
	TaskCode TaskEventType = "code"
	// TaskResult has the attempt as it ended in Result.
	TaskResult TaskEventType = "result"
	// TaskReflection has the model's account of a failure in Text.
	TaskReflection TaskEventType = "reflection"
	// TaskRemark has a turn of a swarm in Remark.
	TaskRemark TaskEventType = "remark"
)

// A TaskEvent is one finished step of a task.
type TaskEvent struct {
	Type      TaskEventType `json:"type" enum:"code,result,reflection,remark"`
	Timestamp time.Time     `json:"timestamp"`
	Attempt   int           `json:"attempt" doc:"Counted from 1."`
	Text      string        `json:"text,omitempty" doc:"The program, or the reflection."`
	Result    *Attempt      `json:"result,omitempty"`
	Remark    *Remark       `json:"remark,omitempty"`
}
