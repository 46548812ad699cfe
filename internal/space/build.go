package space

import (
	"context"
	"io"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/build"
	"github.com/agent-spaces/spaces/internal/space/pool"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Build makes an image of the caller's from a Dockerfile. archive is the context as a tar archive, or nil for none.
// log is first called once the request has been accepted and the archive read. Ending ctx cancels the build.
func (s *Service) Build(
	ctx context.Context, caller Caller, options protocol.BuildOptions, archive io.Reader, log func(protocol.BuildLog),
) (protocol.Image, error) {
	if err := options.Validate(); err != nil {
		return protocol.Image{}, err
	}
	planned, err := s.plan(ctx, caller, "", options.Space(), oneShot)
	if err != nil {
		return protocol.Image{}, err
	}
	if err := s.rules.checkSudo(store.Login{User: protocol.UserRoot, Sudo: true}, s.traits); err != nil {
		return protocol.Image{}, protocol.Errorf(protocol.CodeOf(err), "a build runs as its spaces' root, and %v", err)
	}
	done, err := s.admit()
	if err != nil {
		return protocol.Image{}, err
	}
	defer done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(errShutdown) })()

	images, err := s.images.NewBuild(ctx, caller, options.Name)
	if err != nil {
		return protocol.Image{}, err
	}
	defer images.Close()
	files, err := build.ReadContext(ctx, archive, options.DockerfilePath(), s.scratchDir,
		int64(planned.record.Limits.DiskMB)<<20)
	if err != nil {
		return protocol.Image{}, err
	}
	defer files.Close()
	return build.Run(ctx, build.Options{
		BuildOptions: options, Context: files, Images: images, InSpace: planned.inStepSpace, Log: log,
	})
}

// inStepSpace calls work with a space of a build's plan, and destroys that.
func (p plan) inStepSpace(ctx context.Context, imageID string, login store.Login, work func(build.Space) error) error {
	login.Sudo, login.Workdir = true, wire.Workspace
	p.record.Name, p.record.Image, p.record.ImageID, p.record.Login = "build", imageID, imageID, login
	sp, err := p.start(ctx, func(ctx context.Context, spec sandbox.Spec) (pool.Sandbox, error) {
		spec.KeepOwners = true
		return p.service.pool.Start(ctx, spec) // not Take: no other space will want this image
	})
	if err != nil {
		return err
	}
	defer func() {
		sp.end(spaceEnded(sp.id, "ended with its step"))
		sp.close()
	}()
	ctx, cancel := sp.within(ctx)
	defer cancel(nil)
	client, err := sp.guest(ctx)
	if err != nil {
		return err
	}
	files, err := sp.fs(client, protocol.UserRoot)
	if err != nil {
		return err
	}
	return sp.explain(work(build.Space{
		Files: files, Network: sp.gate.Transport(build.MaxDownload),
		Exec: func(argv []string, dir string, stdout, stderr io.Writer) (protocol.Event, error) {
			return Space{sp, p.caller}.Exec(ctx, Command{Argv: argv, Dir: dir, Stdout: stdout, Stderr: stderr})
		},
		Audit: func(action, target string, err error) {
			sp.auditDecision(protocol.AuditEntry{Action: action, Target: target}, err)
		},
		Snapshot: func(id string) (sandbox.Image, error) {
			box, err := sp.enter(ctx, snapshotting)
			if err != nil {
				return sandbox.Image{}, err
			}
			defer sp.settle()
			return box.Snapshot(ctx, id)
		},
	}))
}
