package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/protocol"
)

// maxInstructions bounds the work that is done outside any space.
const maxInstructions = 2000

// A dockerfile is one that has been parsed. Its stages' BaseName and Platform are expanded.
type dockerfile struct {
	stages []instructions.Stage
	escape rune
	// globals holds the values of the ARGs before the first FROM, and declared the names of all ARGs.
	globals  map[string]string
	declared map[string]bool
	// needs holds, for each stage that the target needs, the earlier ones that it uses.
	needs map[int][]int
	// steps counts those that the target needs, and patternBytes what has gone into patterns so far.
	steps, patternBytes int
}

func instructionOf(command instructions.Command) instruction {
	return instruction{command.Location()[0].Start.Line, fmt.Sprint(command)}
}

func refuse(at instruction, err error) error { return at.explain(context.Background(), err) }

func unsupported(what, advice string) error {
	return protocol.Errorf(protocol.CodeNotSupported, "%.200s is not supported; %s", what, advice)
}

func parse(text string, args map[string]string) (*dockerfile, error) {
	tree, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, syntaxError(text, err)
	}
	if len(tree.AST.Children) > maxInstructions {
		return nil, protocol.Errorf(protocol.CodeTooLarge,
			"a Dockerfile has at most %d instructions; join some", maxInstructions)
	}
	stages, globals, err := instructions.Parse(tree.AST, nil)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	if len(stages) == 0 {
		return nil, invalid("the Dockerfile has no FROM; begin it with one, such as: FROM debian")
	}
	d := &dockerfile{
		stages: stages, escape: tree.EscapeToken, globals: map[string]string{},
		declared: map[string]bool{}, needs: map[int][]int{},
	}
	for _, machine := range []string{"BUILD", "TARGET"} {
		d.globals[machine+"OS"], d.globals[machine+"ARCH"], d.globals[machine+"VARIANT"] = "linux", runtime.GOARCH, ""
		d.globals[machine+"PLATFORM"] = "linux/" + runtime.GOARCH
	}
	for _, global := range globals {
		d.noteArgs(&global)
		if err := d.declare(&global, args, d.globals, d.expander(d.globals)); err != nil {
			return nil, refuse(instructionOf(&global), err)
		}
	}
	for i := range d.stages {
		s := &d.stages[i]
		if err := d.expander(d.globals).expandAll(&s.BaseName, &s.Platform); err != nil {
			return nil, refuse(instruction{s.Location[0].Start.Line, s.SourceCode}, err)
		}
		for _, command := range s.Commands {
			if arg, ok := command.(*instructions.ArgCommand); ok {
				d.noteArgs(arg)
			}
		}
	}
	return d, nil
}

// syntaxError words the parser's error as one of an instruction, if it has a line.
func syntaxError(text string, err error) error {
	lines := strings.Split(text, "\n")
	located, ok := errors.AsType[*parser.LocationError](err)
	if !ok || len(located.Locations) == 0 || len(located.Locations[0]) == 0 {
		return invalid("the Dockerfile cannot be read: %v", err)
	}
	line := min(max(located.Locations[0][0].Start.Line, 1), len(lines))
	return refuse(instruction{line, lines[line-1]}, invalid("%v", located))
}

func (d *dockerfile) noteArgs(command *instructions.ArgCommand) {
	for _, arg := range command.Args {
		d.declared[arg.Key] = true
	}
}

// declare carries out an ARG. Its value is the build's, or else its default, or else the global one.
func (d *dockerfile) declare(command *instructions.ArgCommand, given, into map[string]string, e *expander) error {
	for _, arg := range command.Args {
		value, isSet := given[arg.Key]
		switch {
		case isSet:
		case arg.Value != nil:
			value, isSet = *arg.Value, true
			if err := e.expandAll(&value); err != nil {
				return err
			}
		default:
			value, isSet = d.globals[arg.Key]
		}
		if isSet {
			into[arg.Key] = value
		}
	}
	return checkSize(into)
}

// stageNamed returns the index of a stage that comes before another, or -1.
func (d *dockerfile) stageNamed(name string, before int) int {
	return slices.IndexFunc(d.stages[:before], func(s instructions.Stage) bool {
		return s.Name != "" && strings.EqualFold(s.Name, name)
	})
}

// sourceStage is stageNamed for COPY --from, which also takes a number.
func (d *dockerfile) sourceStage(from string, before int) int {
	if number, err := strconv.Atoi(from); err == nil && number >= 0 && number < before {
		return number
	}
	return d.stageNamed(from, before)
}

// checkTarget returns the index of the stage to build, unless that needs something which is not supported.
func (d *dockerfile) checkTarget(name string) (int, error) {
	target := len(d.stages) - 1
	if name != "" {
		target = d.stageNamed(name, len(d.stages))
	}
	if target < 0 {
		return 0, protocol.Invalid("target", "the Dockerfile has no stage %.200q; name one that follows AS", name)
	}
	return target, d.checkStage(target)
}

func (d *dockerfile) checkStage(index int) error {
	if _, checked := d.needs[index]; checked {
		return nil
	}
	s := d.stages[index]
	// A stage may end with a step for its WORKDIR, and its variables are kept until the build ends.
	if err := cmp.Or(checkFrom(s), d.countStep()); err != nil {
		return refuse(instruction{s.Location[0].Start.Line, s.SourceCode}, err)
	}
	needs := []int{d.stageNamed(s.BaseName, index)}
	for _, command := range s.Commands {
		if err := d.checkCommand(command, index); err != nil {
			return refuse(instructionOf(command), err)
		}
		if copying, ok := command.(*instructions.CopyCommand); ok && copying.From != "" {
			needs = append(needs, d.sourceStage(copying.From, index))
		}
	}
	d.needs[index] = slices.DeleteFunc(needs, func(needed int) bool { return needed < 0 })
	for _, needed := range d.needs[index] {
		if err := d.checkStage(needed); err != nil {
			return err
		}
	}
	return nil
}

func checkFrom(s instructions.Stage) error {
	platform := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(s.Platform))
	architecture, _, _ := strings.Cut(strings.TrimPrefix(platform, "linux/"), "/")
	switch {
	case s.BaseName == "":
		return invalid("the image's name is empty; give its ARG a value")
	case s.BaseName == "scratch":
		return unsupported("FROM scratch", "start from a small image, such as busybox")
	case cmp.Or(architecture, runtime.GOARCH) != runtime.GOARCH:
		return unsupported("--platform="+s.Platform,
			"this machine builds for linux/"+runtime.GOARCH+", so leave it out")
	}
	return nil
}

func (d *dockerfile) checkCommand(command instructions.Command, stage int) (err error) {
	switch c := command.(type) {
	case *instructions.OnbuildCommand:
		return unsupported("ONBUILD", "put its instruction in the Dockerfile that builds on this image")
	case *instructions.RunCommand:
		err = checkRun(c)
	case *instructions.CopyCommand:
		err = d.checkCopy(c, stage)
	case *instructions.AddCommand:
		err = checkAdd(c)
	default:
		return nil
	}
	return cmp.Or(err, d.countStep())
}

func (d *dockerfile) countStep() error {
	d.steps++
	if d.steps > catalog.MaxCachedSteps {
		return protocol.Errorf(protocol.CodeTooLarge,
			"a build has at most %d FROM, RUN, COPY and ADD instructions; join some", catalog.MaxCachedSteps)
	}
	return nil
}

func checkRun(c *instructions.RunCommand) error {
	for _, flag := range c.FlagsUsed {
		if flag != "mount" && (flag != "network" || instructions.GetNetwork(c) != instructions.NetworkDefault) {
			return unsupported("RUN --"+flag, "the build's policy decides what a step may do, so leave it out")
		}
	}
	// The parser reads a mount's fields only now. No variable matters to its type.
	if err := c.Expand(func(word string) (string, error) { return word, nil }); err != nil {
		return invalid("%v", err)
	}
	for _, mount := range instructions.GetMounts(c) {
		if mount.Type != instructions.MountTypeCache || mount.From != "" {
			return unsupported("RUN --mount=type="+string(mount.Type),
				"COPY the files in a stage of their own, and take only its result with COPY --from")
		}
	}
	return nil
}

func (d *dockerfile) checkCopy(c *instructions.CopyCommand, stage int) error {
	_, notNumber := strconv.Atoi(c.From)
	switch {
	case c.Parents:
		return unsupported("COPY --parents", "write a COPY for each directory")
	case len(c.ExcludePatterns) > 0:
		return unsupported("COPY --exclude", "list the files in .dockerignore")
	case strings.Contains(c.From, "$"):
		return unsupported("a variable in --from", "give the image a stage, as in FROM $IMAGE AS source, and name that")
	case d.sourceStage(c.From, stage) < 0 && (notNumber == nil || d.stageNamed(c.From, len(d.stages)) >= 0):
		return invalid("--from=%.200s names no stage before this one; move that stage up", c.From)
	}
	return nil
}

func checkAdd(c *instructions.AddCommand) error {
	if len(c.ExcludePatterns) > 0 {
		return unsupported("ADD --exclude", "list the files in .dockerignore")
	}
	for _, source := range c.SourcePaths {
		if !isURL(source) {
			continue
		}
		if c.Unpack != nil && *c.Unpack {
			return unsupported("ADD --unpack of a URL", "unpack it in a RUN")
		}
		if err := checkURL(source); err != nil {
			return err
		}
	}
	return nil
}
