package build

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A stage is an image so far, with the settings that its instructions have made.
type stage struct {
	index int
	// last is the instruction in progress, or else the latest.
	last instruction

	imageID string
	// isSnapshot is set once a step has made the image.
	isSnapshot bool
	// newDirs are those of WORKDIR, which the next step makes. That saves each a snapshot.
	newDirs []newDir

	// baseEnv is the OCI image's, which the backend applies. env is what Dockerfiles have laid over it.
	baseEnv, env, args map[string]string
	user               protocol.User
	// workdir is empty until something sets it.
	workdir string
	shell   []string
}

type newDir struct{ Path, Owner string }

func newStage(image catalog.Image, config sandbox.ImageConfig) *stage {
	s := &stage{
		imageID: image.ID, baseEnv: map[string]string{"PATH": wire.SystemPath}, env: map[string]string{},
		args: map[string]string{}, shell: []string{"/bin/sh", "-c"},
		user:    userOf(cmp.Or(string(image.Login.User), config.User)),
		workdir: cmp.Or(image.Login.Workdir, config.Workdir),
	}
	maps.Copy(s.baseEnv, config.Env)
	maps.Copy(s.env, image.Login.ImageEnv)
	return s
}

func (s *stage) clone() *stage {
	copied := *s
	copied.env, copied.args = maps.Clone(s.env), maps.Clone(s.args)
	return &copied
}

func userOf(text string) protocol.User {
	if slices.Contains([]string{"", "0", "0:0", "root:root"}, text) {
		return protocol.UserRoot
	}
	return protocol.User(text)
}

// login returns the defaults of the spaces on the stage's image. A space's home depends on its user alone.
func (s *stage) login() store.Login {
	login := store.Login{User: s.user, Sudo: s.user != protocol.UserAgent, ImageEnv: maps.Clone(s.env)}
	if s.workdir != "" {
		login.Workdir = s.resolve(".")
	}
	delete(login.ImageEnv, "HOME")
	return login
}

// resolve returns the absolute path that one in an instruction stands for.
func (s *stage) resolve(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.workdir, name)
}

// apply carries out an instruction.
func (b *builder) apply(ctx context.Context, s *stage, command instructions.Command) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	e := b.file.expander(s.env, s.args, s.baseEnv)
	switch c := command.(type) {
	case *instructions.RunCommand:
		return b.run(ctx, s, c)
	case *instructions.CopyCommand:
		return b.copy(ctx, s, e, transfer{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod}, c.From)
	case *instructions.AddCommand:
		return b.copy(ctx, s, e, transfer{
			SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod, Checksum: c.Checksum,
			Unpack: c.Unpack == nil || *c.Unpack, isAdd: true,
		}, "")
	}
	b.announce(s.last, protocol.LogStep)
	switch c := command.(type) {
	case *instructions.ArgCommand:
		return b.file.declare(c, b.Args, s.args, e)
	case *instructions.EnvCommand:
		return s.setEnv(c, e)
	case *instructions.WorkdirCommand:
		if err := c.Expand(e.expand); err != nil {
			return err
		}
		s.workdir = s.resolve(c.Path)
		s.newDirs = append(s.newDirs, newDir{s.workdir, string(s.user)})
		return protocol.SpaceOptions{Workdir: s.workdir}.Validate()
	case *instructions.UserCommand:
		if err := c.Expand(e.expand); err != nil {
			return err
		}
		s.user = userOf(c.User)
		return s.user.Validate()
	case *instructions.ShellCommand:
		s.shell = c.Shell
	case *instructions.LabelCommand, *instructions.MaintainerCommand:
	default:
		b.log(s.last.line, protocol.LogNote, "%s has no effect on a space", strings.ToUpper(command.Name()))
	}
	return nil
}

// setEnv expands all the values before it sets any, as Docker does.
func (s *stage) setEnv(command *instructions.EnvCommand, e *expander) error {
	if err := command.Expand(e.expand); err != nil {
		return err
	}
	for _, pair := range command.Env {
		if pair.Key == "" || strings.Contains(pair.Key, "=") {
			return invalid("%.200q cannot name a variable; write ENV NAME=VALUE", pair.Key)
		}
		s.env[pair.Key] = pair.Value
	}
	return checkSize(s.env)
}
