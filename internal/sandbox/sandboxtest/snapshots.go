package sandboxtest

import (
	"context"
	"slices"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	// prepare leaves one of each kind of thing that must be kept, and a process, which must not.
	prepare = `echo one > a; printf '#!/bin/sh\necho ran\n' > tool; chmod 751 tool; ln -s a soft; ln a hard; mkdir -p empty dir/in
echo home > ~/b; echo tmp > /tmp/c; echo x > gone; echo x > dir/in/gone; touch -d @1000000000 a; rm gone
sleep 301 >/dev/null 2>&1 &`
	// A link count may include the names that other snapshots have for the file.
	inspect = `cat a soft ~/b /tmp/c; ./tool; stat -c '%a %u' tool; ` +
		`[ $(stat -c %h a) -ge 2 ] && stat -c %Y a; readlink soft; ls -d empty; test ! -e gone && touch new`
	prepared = "one\none\nhome\ntmp\nran\n751 1000\n1000000000\na\nempty"
)

var sleepers = count(`"sleep 301"`)

func (s subject) prepare() {
	s.Helper()
	s.output(prepare)
	eventually(s, "the process runs", func() bool { return s.output(sleepers) == "1\n" })
}

// expectPrepared checks for the files of prepare, and for this many of its processes.
func (s subject) expectPrepared(processes string) {
	s.Helper()
	s.expect(inspect, prepared)
	s.expect(sleepers, processes)
}

// snapshot names an image that goes at the end of the test, after the spaces that are made later.
func (s subject) snapshot(name string) protocol.SpaceOptions {
	s.Helper()
	_, err := s.space().Snapshot(s.Context(), protocol.SnapshotOptions{Name: name})
	must(s, err)
	// The test may have removed it.
	s.Cleanup(func() { _ = s.service.Images().Remove(context.Background(), caller, name) })
	return protocol.SpaceOptions{Image: name}
}

func (s subject) fork() subject {
	s.Helper()
	fork, err := s.space().Fork(s.Context(), protocol.ForkOptions{})
	must(s, err)
	forked := subject{T: s.T, service: s.service, id: fork.ID()}
	s.Cleanup(forked.destroy)
	return forked
}

func (s subject) destroy() {
	s.Helper()
	_, err := s.service.Destroy(context.Background(), caller, s.id)
	must(s, err)
}

func (s subject) pause() {
	s.Helper()
	_, err := s.space().Pause(s.Context())
	must(s, err)
	s.expectStatus(protocol.SpacePaused)
}

func (s subject) expectStatus(want protocol.SpaceStatus) {
	s.Helper()
	if got, err := s.service.Get(s.Context(), caller, s.id); got.Status != want {
		s.Errorf("the space is %q, not %q: %v", got.Status, want, err)
	}
}

func (s *suite) snapshots(t *testing.T) {
	if s.backend.Traits().NoSnapshots {
		s.test(t, "ASpaceCanBePausedThoughNotCopied", plain, func(space subject) {
			space.prepare()
			_, err := space.space().Snapshot(space.Context(), protocol.SnapshotOptions{Name: "refused"})
			wantCode(space, err, protocol.CodeNotSupported)
			_, err = space.space().Fork(space.Context(), protocol.ForkOptions{})
			wantCode(space, err, protocol.CodeNotSupported)
			space.expectPrepared("1")
			space.pause()
			space.expectPrepared("0")
		})
		return
	}
	held := func() []string {
		ids, err := s.backend.Images().Snapshots(t.Context())
		must(t, err)
		return slices.Sorted(slices.Values(ids))
	}
	before := held()

	s.test(t, "ASnapshotKeepsFilesButNoProcessAndOutlivesItsSpace", plain, func(source subject) {
		source.prepare()
		saved := source.snapshot("prepared")
		source.expectPrepared("1")
		source.output("echo later > a")
		source.destroy()
		first := s.newSpace(source.T, saved)
		first.expectPrepared("0")
		first.expect("stat -c %h a tool", "2\n1")
		first.output("echo changed > a; rm -r tool ~/b")
		s.newSpace(source.T, saved).expectPrepared("0")
	})
	s.test(t, "AForkAndItsSourceGoTheirOwnWays", plain, func(source subject) {
		source.prepare()
		fork := source.fork()
		fork.expectPrepared("0")
		fork.output("echo fork > a; touch only-fork")
		source.expectPrepared("1")
		source.expect("echo source > ~/b; ls only-* 2>/dev/null; true", "")
		source.destroy()
		fork.pause()
		fork.expect("cat a ~/b", "fork\nhome")
	})
	s.test(t, "APausedSpaceWakesWithItsFilesAndNoProcess", plain, func(space subject) {
		space.prepare()
		space.pause()
		fork, saved := space.fork(), space.snapshot("paused")
		space.expectStatus(protocol.SpacePaused)
		for _, each := range []subject{fork, s.newSpace(space.T, saved), space} {
			each.expectPrepared("0")
			each.expectStatus(protocol.SpaceReady)
		}
	})
	s.test(t, "DeletionsSurviveASnapshotOfAForkAndTheRemovalOfItsParents", plain, func(source subject) {
		source.prepare()
		child := s.newSpace(source.T, source.snapshot("parent"))
		child.output("rm tool ~/b; rm -r dir; mkdir dir; echo 2 > dir/second")
		fork := child.fork()
		fork.output("rm soft; rmdir empty; echo 3 > empty")
		saved := fork.snapshot("grandchild")
		source.destroy()
		child.destroy()
		must(source, s.service.Images().Remove(source.Context(), caller, "parent"))
		const look, want = "ls; ls dir; cat a empty; test ! -e ~/b", "a\ndir\nempty\nhard\nsecond\none\n3"
		fork.pause()
		fork.expect(look, want)
		fork.destroy()
		s.newSpace(source.T, saved).expect(look, want)
	})
	if after := held(); !slices.Equal(before, after) {
		t.Errorf("the backend held the snapshots %q, and now holds %q", before, after)
	}
}
