package space

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// NoKey is the id of no key. It is for sandboxes in which no caller has run code: those of the pool, and a trial.
const NoKey = "\x00"

// specOf returns what a record's sandbox starts from. It is asked at every
// start, since the operator may have taken away a volume or root.
func (s *Service) specOf(record store.Space, rules *policy.Policy) (sandbox.Spec, error) {
	if err := s.rules.checkSudo(record.Login, s.traits); err != nil {
		return sandbox.Spec{}, err
	}
	mounts, err := s.rules.mountsOf(record)
	for i := range mounts {
		mounts[i].ReadOnly = mounts[i].ReadOnly || rules.ReadOnly()
	}
	login := wire.Login{Home: record.Home}
	for _, mount := range mounts {
		login.WorkspaceIsMount = login.WorkspaceIsMount || record.Sudo && mount.Target == wire.Workspace
		login.HomeIsMount = login.HomeIsMount || record.Sudo && strings.HasPrefix(wire.Home+"/", mount.Target+"/")
	}
	if record.User != protocol.UserAgent && record.User != protocol.UserRoot {
		login.User = string(record.User)
	}
	return sandbox.Spec{
		Image: record.ImageID, Limits: record.Limits, ReadOnly: rules.ReadOnly(),
		Sudo: record.Sudo, Root: record.User == protocol.UserRoot, Login: login,
		Modules: len(record.Capabilities) > 0, Mounts: sandbox.MountsOf(mounts),
		Tenant: s.tenants.of(record.KeyID),
	}, err
}

// defaultSpec is that of a space that asks for nothing, as of now.
func (s *Service) defaultSpec(ctx context.Context) (sandbox.Spec, error) {
	imageID, err := s.images.DefaultID(ctx)
	if err != nil {
		return sandbox.Spec{}, err
	}
	record := store.Space{KeyID: NoKey, Policy: policy.Default, Limits: s.rules.defaultLimits(), ImageID: imageID}
	record.User = protocol.UserAgent
	spec, err := s.specOf(record, s.rules.policyOf(record, s.log))
	spec.Temporary = s.poolsTemporary()
	return spec, err
}

// poolsTemporary reports whether the default sandbox is one that is never kept, and so needs
// no volume on a cluster. Otherwise it serves lasting spaces and one-shots alike.
func (s *Service) poolsTemporary() bool {
	return s.history == history.Discard || s.traits.Cluster != "" && !s.traits.Ephemeral
}

// tenants keeps the sandboxes of different keys apart, where they could share a warm parent or a disk.
type tenants struct {
	enabled bool
	// firstKey is the first that has had a sandbox. The pool fills before any
	// key is known, so that one takes the pool's empty name.
	firstKey atomic.Pointer[string]
}

func (t *tenants) of(keyID string) string {
	if keyID == NoKey || !t.enabled {
		return ""
	}
	t.firstKey.CompareAndSwap(nil, &keyID)
	if *t.firstKey.Load() == keyID {
		return ""
	}
	return "key " + keyID
}
