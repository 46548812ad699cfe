package sandboxtest

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// withVolumes returns the suite with a service of its own, which offers the volumes.
func (s *suite) withVolumes(t *testing.T, volumes map[string]space.Volume) *suite {
	owner, err := s.dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, owner.Release()) })
	database, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "volumes.db"))
	must(t, err)
	t.Cleanup(func() { must(t, database.Close()) })
	other := *s
	other.service, err = space.New(t.Context(), space.Options{
		Backend: s.backend, Store: database, Dir: s.dir, Owner: owner, Rules: space.Rules{Volumes: volumes},
	})
	must(t, err)
	t.Cleanup(func() { must(t, other.service.Close(context.Background())) })
	return &other
}

func (s *suite) mounts(t *testing.T) {
	volumes := map[string]space.Volume{}
	for name, readOnly := range map[string]bool{"open": false, "sealed": true} {
		dir := t.TempDir()
		//nolint:gosec // so that only the mount can refuse a write
		must(t, os.Chmod(dir, 0o777))
		//nolint:gosec // for the space's user to read
		must(t, os.WriteFile(filepath.Join(dir, "given"), []byte(name), 0o644))
		volumes[name] = space.Volume{Path: dir, ReadOnly: readOnly}
	}
	s = s.withVolumes(t, volumes)
	with := func(asked ...protocol.Volume) protocol.SpaceOptions { return protocol.SpaceOptions{Volumes: asked} }
	readOnly := func(space subject, dir string) {
		space.Helper()
		space.expect("touch "+dir+"/x 2>&1 | grep -c 'Read-only file system'", "1")
	}
	open := protocol.Volume{Name: "open"}
	if s.onCluster() {
		_, err := s.service.Create(t.Context(), caller, with(open))
		wantCode(t, err, protocol.CodeNotSupported)
		return
	}

	s.test(t, "AWritableVolumeIsTheHostsDirectory", with(open), func(space subject) {
		space.expect("cat /mnt/open/given; echo written > /mnt/open/made; test ! -e /mnt/sealed", "open")
		if got, err := os.ReadFile(filepath.Join(volumes["open"].Path, "made")); string(got) != "written\n" {
			space.Errorf("the host has %q, %v", got, err)
		}
		space.pause()
		space.expect("cat /mnt/open/made", "written")
	})
	asked := with(protocol.Volume{Name: "sealed", Path: "data"}, protocol.Volume{
		Name: "open", Path: "/srv/open", ReadOnly: true,
	})
	s.test(t, "EitherSideCanMakeAVolumeReadOnly", asked, func(space subject) {
		space.expect("cat data/given /srv/open/given", "sealedopen")
		readOnly(space, "data")
		readOnly(space, "/srv/open")
	})
	s.test(t, "AReadOnlyPolicyCoversVolumes", with(open), func(space subject) {
		update := protocol.SpaceUpdate{}
		update.PolicyOverrides.Filesystem.ReadOnly = new(true)
		_, err := space.space().Update(space.Context(), update)
		must(space, err)
		readOnly(space, "/mnt/open")
	})
	s.test(t, "AForkSharesAVolumeAndASnapshotLeavesItOut",
		with(protocol.Volume{Name: "open", Path: "shared"}), func(source subject) {
			fork := source.fork()
			source.output("echo after > shared/later")
			fork.expect("cat shared/later", "after")
			s.newSpace(source.T, source.snapshot("unmounted")).expect("find . -type f", "")
		})
}
