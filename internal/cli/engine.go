package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
)

// An engine is all that this process needs to run spaces itself.
type engine struct {
	owner   *datadir.Owner
	backend sandbox.Backend
	// why says how the backend came to be chosen.
	why    string
	meter  *meter
	spaces *space.Service
}

// startEngine completes options from the settings. It starts nothing on a
// backend that admit refuses.
func (a *app) startEngine(ctx context.Context, dir datadir.Dir, options space.Options, admit func(sandbox.Traits) error) (*engine, error) {
	owner, err := dir.NewOwner()
	if err != nil {
		return nil, err
	}
	return a.startEngineAs(ctx, dir, owner, options, func(backend sandbox.Backend) error { return admit(backend.Traits()) })
}

// startEngineAs is startEngine under a claim that the engine then owns.
func (a *app) startEngineAs(ctx context.Context, dir datadir.Dir, owner *datadir.Owner, options space.Options, admit func(sandbox.Backend) error) (*engine, error) {
	progress := &meter{app: a}
	backend, why, err := a.openBackend(ctx, dir, owner, progress.show)
	if err != nil {
		return nil, errors.Join(err, owner.Release())
	}
	e := &engine{owner: owner, backend: backend, why: why, meter: progress}
	options.Backend, options.Dir, options.Owner = backend, dir, owner
	options.Images.DefaultImage, options.Rules.Ceilings = a.config.Image, a.config.EffectiveCeilings()
	options.Rules.Policies, options.Rules.Network = a.config.Catalog, egress.Config(a.config.Network)
	options.Capabilities.Servers = a.config.MCPServers
	if err = admit(backend); err == nil {
		e.spaces, err = space.New(ctx, options)
	}
	if err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

// stop lets runs go on until ctx ends, and then stops every sandbox.
func (e *engine) stop(ctx context.Context) error {
	if err := e.spaces.Close(ctx); err != nil {
		return errors.Join(err, e.backend.Close())
	}
	return e.release()
}

// release gives up the claim only when nothing is left under it. Otherwise the
// next process finds a dead owner, and finishes the clean-up.
func (e *engine) release() error {
	e.meter.clear()
	if err := e.backend.Close(); err != nil {
		return err
	}
	return e.owner.Release()
}

// describeWeakLimits says in one line which limits are weak, and how to mend that.
func describeWeakLimits(traits sandbox.Traits) string {
	var limits, fixes []string
	for _, limit := range guarantees(traits) {
		if limit.vital && limit.Enforcement != sandbox.Hard {
			limits = append(limits, limit.name)
			if limit.Fix != "" && (len(fixes) == 0 || fixes[0] != limit.Fix) {
				fixes = append(fixes, limit.Fix)
			}
		}
	}
	problem := "only the guest watches a space's " + strings.Join(limits, " and ") + ", so a hostile one could exhaust this machine"
	if traits.Unlimited() {
		problem = strings.Join(limits, " and ") + " cannot be limited for a space as a whole, so one space could exhaust this machine"
	}
	return strings.Join(append([]string{problem}, fixes...), "; ")
}

type namedGuarantee struct {
	sandbox.Guarantee
	name string
	// vital is set for the limits that Traits.WeakLimits looks at.
	vital bool
}

func guarantees(traits sandbox.Traits) []namedGuarantee {
	return []namedGuarantee{{traits.Memory, "memory", true}, {traits.CPU, "cpu", false}, {traits.Processes, "processes", true}, {traits.Disk, "disk", false}}
}
