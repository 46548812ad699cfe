package protocol

import (
	"cmp"
	"strings"
)

// MaxDockerfileBytes bounds a Dockerfile, and a .dockerignore.
const MaxDockerfileBytes = 256 << 10

// BuildOptions describe an image to build from a Dockerfile.
type BuildOptions struct {
	Name string `json:"name" doc:"Of the image, written as a snapshot's. It replaces the key's earlier build of that name."`
	// File is the Dockerfile's path in the context. Any FILE.dockerignore takes the place of .dockerignore.
	File string `json:"file,omitempty" doc:"The Dockerfile's path in the context. By default Dockerfile."`
	// Dockerfile, unless empty, is the text to build in place of File's.
	Dockerfile string            `json:"dockerfile,omitempty" doc:"The text to build, in place of the file's."`
	Args       map[string]string `json:"args,omitempty" doc:"Values for ARG."`
	Target     string            `json:"target,omitempty" doc:"The stage to build. By default the last."`
	NoCache    bool              `json:"noCache,omitempty" doc:"Run every step again."`
	// Policy, PolicyOverrides and Limits are those of each step's space.
	Policy          string          `json:"policy,omitempty" doc:"That of each step's space. By default standard, which has no network."`
	PolicyOverrides PolicyOverrides `json:"policyOverrides,omitzero"`
	Limits          Limits          `json:"limits,omitzero"`
}

// Space returns the options of each step's space.
func (o BuildOptions) Space() SpaceOptions {
	return SpaceOptions{Policy: o.Policy, PolicyOverrides: o.PolicyOverrides, Limits: o.Limits}
}

// DockerfilePath returns File, or its default.
func (o BuildOptions) DockerfilePath() string { return cmp.Or(o.File, "Dockerfile") }

// Validate checks the options. Its error is an *Error that names the field.
func (o BuildOptions) Validate() error {
	if err := (SnapshotOptions{Name: o.Name}).Validate(); err != nil {
		return err
	}
	if len(o.Dockerfile) > MaxDockerfileBytes {
		return fieldError(CodeTooLarge, "dockerfile",
			"is over the limit of %d KiB; move long scripts to files, and COPY them", MaxDockerfileBytes>>10)
	}
	for name, value := range o.Args {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return Invalid("args", "%s must be a name with no =, and its value must hold no NUL", quote(name))
		}
	}
	if err := checkLabel("file", o.File, maxPathBytes); err != nil {
		return err
	}
	return o.Space().Validate()
}

// A BuildLog is a piece of a build's progress. The pieces' Text, joined, is the whole log.
type BuildLog struct {
	// Line is that of the instruction in the Dockerfile, or zero.
	Line int `json:"line" doc:"That of the instruction in the Dockerfile, or zero."`
	// Kind is LogStep when an instruction begins, or LogCached in its place. The streams are a RUN's.
	Kind BuildLogKind `json:"kind" enum:"step,cached,note,stdout,stderr" doc:"step when an instruction begins, or cached in its place. stdout and stderr are a RUN's output."`
	Text string       `json:"text" doc:"Ready to print, with its line ends."`
}

// BuildLogKind says what a BuildLog tells of.
type BuildLogKind string

// The kinds of log.
const (
	LogStep   BuildLogKind = "step"
	LogCached BuildLogKind = "cached"
	LogNote   BuildLogKind = "note"
	LogStdout BuildLogKind = "stdout"
	LogStderr BuildLogKind = "stderr"
)

// ClearedCache says how much a cache of build steps held.
type ClearedCache struct {
	Steps int `json:"steps"`
}
