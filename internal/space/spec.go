package space

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// NoKey is the id of no key. It is for sandboxes in which no caller has run code: those of the pool, and a trial.
const NoKey = "\x00"

// A Volume is a host directory or file that callers may ask for by name.
type Volume struct {
	Path     string
	ReadOnly bool
}

// mountsOf returns a space's mounts, or says what it asks for that the operator does not give.
func (s *Service) mountsOf(record store.Space) ([]sandbox.Mount, error) {
	mounts := slices.Clone(s.options.Mounts)
	for i, asked := range record.Volumes {
		volume, ok := s.options.Volumes[asked.Name]
		if !ok {
			known := "it names none"
			if len(s.options.Volumes) > 0 {
				known = "it names " + strings.Join(slices.Sorted(maps.Keys(s.options.Volumes)), ", ")
			}
			return nil, protocol.Invalid(fmt.Sprintf("volumes[%d].name", i), "the configuration has no volume %q; %s", asked.Name, known)
		}
		mounts = append(mounts, sandbox.Mount{Source: volume.Path, Target: asked.Target(), ReadOnly: volume.ReadOnly || asked.ReadOnly})
	}
	return mounts, nil
}

func (s *Service) checkUser(user protocol.User) error {
	switch {
	case user != protocol.UserRoot:
		return nil
	case s.options.ForbidRoot:
		return protocol.Errorf(protocol.CodeForbidden, `user "root" is turned off here (--allow-root); ask for user "agent"`)
	case !s.backend.Traits().RootUser:
		return protocol.Errorf(protocol.CodeNotSupported, `user "root" needs spaces to run as root, or with --backend docker; otherwise ask for user "agent"`)
	}
	return nil
}

// specOf returns what a record's sandbox starts from. It is asked at every
// start, since the operator may have taken away a volume or root.
func (s *Service) specOf(record store.Space, rules *policy.Policy) (sandbox.Spec, error) {
	if err := s.checkUser(record.User); err != nil {
		return sandbox.Spec{}, err
	}
	mounts, err := s.mountsOf(record)
	for i := range mounts {
		mounts[i].ReadOnly = mounts[i].ReadOnly || rules.ReadOnly()
	}
	return sandbox.Spec{
		Image: record.ImageID, Limits: record.Limits, ReadOnly: rules.ReadOnly(),
		Root: record.User == protocol.UserRoot, Modules: len(record.Capabilities) > 0, Mounts: sandbox.MountsOf(mounts),
		Tenant: s.tenantOf(record.KeyID),
	}, err
}

// tenantOf keeps the sandboxes of different keys apart, where they could share a warm parent
// or a disk. The pool fills before any key is known, so the first to come takes its empty name.
func (s *Service) tenantOf(keyID string) string {
	if keyID == NoKey || !s.tenants {
		return ""
	}
	if s.firstKey.CompareAndSwap(nil, &keyID); *s.firstKey.Load() == keyID {
		return ""
	}
	return "key " + keyID
}

// spec is specOf for a space that exists, where a refusal is no fault of the request.
func (sp *space) spec(record store.Space, rules *policy.Policy) (sandbox.Spec, error) {
	spec, err := sp.service.specOf(record, rules)
	if err != nil {
		return spec, protocol.Errorf(protocol.CodeConflict, "space %s cannot start until the server is set up as it was: %v", sp.id, err)
	}
	return spec, nil
}

// volumesOf returns a space's volumes as they are in force.
func (s *Service) volumesOf(record store.Space, rules *policy.Policy) []protocol.Volume {
	volumes := slices.Clone(record.Volumes)
	for i, asked := range volumes {
		volumes[i].Path = asked.Target()
		volumes[i].ReadOnly = asked.ReadOnly || s.options.Volumes[asked.Name].ReadOnly || rules.ReadOnly()
	}
	return volumes
}
