package store

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAnOlderRootGetsSudoAndKeepsItsHome(t *testing.T) {
	const rows = `
		INSERT INTO spaces (id, key_id, name, description, policy, image, limits, env, metadata, created_at, run_as) VALUES
			('root', 'k', '', '', 'standard', 'i', '{}', '{}', '{}', 1, 'root'),
			('agent', 'k', '', '', 'standard', 'i', '{}', '{}', '{}', 1, 'agent');
		INSERT INTO snapshots (id, key_id, name, backend, image_id, run_as, size, owner_id, created_at) VALUES
			('a', 'k', 'root', 'native', 'a', 'root', 1, 'o', 1), ('b', 'k', 'agent', 'native', 'b', 'agent', 1, 'o', 1)`
	atBoth(t, func(t *testing.T, target string) {
		s := openOld(t, target, 11, rows)
		for name, want := range map[string]Login{
			"root":  {User: protocol.UserRoot, Sudo: true, Home: "/home/agent", Workdir: "/workspace"},
			"agent": {User: protocol.UserAgent, Workdir: "/workspace"},
		} {
			space, err := s.GetSpace(t.Context(), name)
			must(t, err)
			snapshot, err := s.NamedSnapshot(t.Context(), "k", name)
			must(t, err)
			if diff := cmp.Diff([]Login{want, want}, []Login{space.Login, snapshot.Login}); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
	})
}
