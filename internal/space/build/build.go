// Package build turns a Dockerfile into an image, on any backend.
//
// Each RUN, COPY and ADD is a step: a new space on the image so far, and then a snapshot of that space. So a
// step starts from the same state whether the one before it ran or came from the cache, and no process outlives
// it. Every other instruction only changes the settings of later steps, and of the result.
//
// A step's cache key is a hash of the id of the image below it and of all that it reads. A step that runs again
// gets a new id, and so do all above it.
//
// The Dockerfile, the context and all that comes from a step's space are hostile.
package build

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// A Space is where one step runs.
type Space struct {
	// Files are as root sees them.
	Files files.FS
	// Exec judges a program, and runs it as the space's user.
	Exec func(argv []string, dir string, stdout, stderr io.Writer) (protocol.Event, error)
	// Network makes requests as the space's own, of up to MaxDownload.
	Network http.RoundTripper
	// Audit records an action on the files.
	Audit    func(action, target string, err error)
	Snapshot func(imageID string) (sandbox.Image, error)
}

// Options configure Run.
type Options struct {
	protocol.BuildOptions
	Context *Context
	Images  *catalog.Build
	// InSpace calls work with a new space, which it then destroys. It explains work's error.
	InSpace func(ctx context.Context, imageID string, login store.Login, work func(Space) error) error
	// Log is called one at a time, and first once the Dockerfile has been accepted.
	Log func(protocol.BuildLog)
}

type builder struct {
	Options
	file *dockerfile
	// built holds the stages that are done, by index.
	built map[int]*stage
}

// Run builds an image. An error in an instruction names its line.
func Run(ctx context.Context, options Options) (protocol.Image, error) {
	text, err := options.Context.dockerfile(options.BuildOptions)
	if err != nil {
		return protocol.Image{}, err
	}
	b := &builder{Options: options, built: map[int]*stage{}}
	if b.file, err = parse(text, options.Args); err != nil {
		return protocol.Image{}, err
	}
	target, err := b.file.checkTarget(options.Target)
	if err != nil {
		return protocol.Image{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(options.Args)) {
		if !b.file.declared[name] {
			b.log(0, protocol.LogNote, "the Dockerfile has no ARG %.200s, so that value is not used", name)
		}
	}
	result, err := b.buildStage(ctx, target)
	if err != nil {
		return protocol.Image{}, err
	}
	if !result.isSnapshot { // a key's image is always a snapshot
		if err := b.flush(ctx, result); err != nil {
			return protocol.Image{}, err
		}
	}
	return options.Images.Finish(ctx, result.imageID, result.login())
}

// buildStage builds a stage, after those that it needs.
func (b *builder) buildStage(ctx context.Context, index int) (*stage, error) {
	if done := b.built[index]; done != nil {
		return done, nil
	}
	for _, needed := range b.file.needs[index] {
		if _, err := b.buildStage(ctx, needed); err != nil {
			return nil, err
		}
	}
	described := b.file.stages[index]
	from := instruction{described.Location[0].Start.Line, described.SourceCode}
	b.announce(from, protocol.LogStep)
	s, err := b.open(ctx, described.BaseName, b.file.stageNamed(described.BaseName, index))
	if err != nil {
		return nil, from.explain(ctx, err)
	}
	s.index, s.last = index, from
	for _, command := range described.Commands {
		s.last = instructionOf(command)
		if err := b.apply(ctx, s, command); err != nil {
			return nil, s.last.explain(ctx, err)
		}
	}
	if len(s.newDirs) > 0 {
		if err := b.flush(ctx, s); err != nil {
			return nil, err
		}
	}
	b.built[index] = s
	return s, nil
}

// open returns a stage that starts from the built one with that index, or else from the image with that name.
func (b *builder) open(ctx context.Context, name string, index int) (*stage, error) {
	if index >= 0 {
		return b.built[index].clone(), nil
	}
	image, config, err := b.Images.Base(ctx, name)
	if err != nil {
		return nil, err
	}
	return newStage(image, config), nil
}

// A step is an instruction that changes files.
type step struct {
	// inputs are all that it depends on beside the image, and can be written as JSON.
	inputs any
	login  store.Login
	// work is nil for the step that only makes a stage's new directories.
	work func(Space) error
}

// runStep moves a stage on to the image that a step gives, from the cache if it can.
func (b *builder) runStep(ctx context.Context, s *stage, next step) error {
	inputs, err := json.Marshal([]any{s.imageID, s.newDirs, next.inputs})
	if err != nil {
		return err
	}
	key, imageID := fmt.Sprintf("%x", sha256.Sum256(inputs)), ""
	if !b.NoCache {
		if imageID, err = b.Images.Cached(ctx, key); err != nil {
			return err
		}
	}
	switch {
	case next.work == nil:
	case imageID != "":
		b.announce(s.last, protocol.LogCached)
	default:
		b.announce(s.last, protocol.LogStep)
	}
	if imageID == "" {
		err = b.InSpace(ctx, s.imageID, next.login, func(space Space) (err error) {
			for _, dir := range s.newDirs {
				if err := makeDir(ctx, space.Files, dir.Path, dir.Owner); err != nil {
					return fmt.Errorf("WORKDIR %s: %w", dir.Path, err)
				}
			}
			if next.work != nil {
				if err := next.work(space); err != nil {
					return err
				}
			}
			imageID, err = b.Images.Save(ctx, key, space.Snapshot)
			return err
		})
	}
	if err == nil {
		s.imageID, s.isSnapshot, s.newDirs = imageID, true, nil
	}
	return err
}

// asRoot is the login of a step that runs no command.
var asRoot = store.Login{User: protocol.UserRoot}

// flush is a step that does nothing but make the directories of WORKDIR that no step has.
func (b *builder) flush(ctx context.Context, s *stage) error {
	if err := b.runStep(ctx, s, step{login: asRoot}); err != nil {
		return s.last.explain(ctx, err)
	}
	return nil
}

func (b *builder) log(line int, kind protocol.BuildLogKind, format string, args ...any) {
	b.Log(protocol.BuildLog{Line: line, Kind: kind, Text: "=> " + fmt.Sprintf(format, args...) + "\n"})
}

func (b *builder) announce(at instruction, kind protocol.BuildLogKind) {
	suffix := ""
	if kind == protocol.LogCached {
		suffix = " (cached)"
	}
	b.log(at.line, kind, "line %d: %s%s", at.line, at.short(), suffix)
}

// An instruction is a place in the Dockerfile.
type instruction struct {
	line int
	text string
}

func (i instruction) short() string {
	const longest = 120
	text := strings.Join(strings.Fields(i.text), " ")
	if len(text) > longest {
		return output.Prefix(text, longest) + "…"
	}
	return text
}

// explain adds the line to an error, and keeps its code and details.
func (i instruction) explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, context.Canceled) {
		err = protocol.Errorf(protocol.CodeBuildFailed, "the build was cancelled; the steps before this one are cached")
	} else if cause != nil {
		err = cause
	}
	place := fmt.Sprintf("Dockerfile line %d (%s)", i.line, i.short())
	cause, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		return fmt.Errorf("%s: %w", place, err)
	}
	details := map[string]any{"line": i.line}
	maps.Copy(details, cause.Details)
	return &protocol.Error{Code: cause.Code, Message: place + ": " + output.Clip(err.Error()), Details: details}
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeValidation, format, args...)
}
