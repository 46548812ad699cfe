package native_test

import (
	"fmt"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// Each round changes the root of a sandbox on the last round's snapshot.
func TestSudoSnapshotsHoldOnlyTheChangesAndShowTheSameRoot(t *testing.T) {
	backend := withSudo(t)
	image := importDebian(t, backend)
	const look = `cd /; find etc/{apt,moved,dpkg,default,issue*} opt srv usr/share usr/bin var/lib/dpkg -printf '%p %y %m %l ` +
		`%U\n' 2>/dev/null | sort | md5sum; cat etc/issue* 2>/dev/null | md5sum`
	for round, change := range []string{
		"rm /etc/issue.net /usr/bin/tac; rm -r /usr/share/perl5; echo more >> /etc/issue",
		"mkdir /usr/share/perl5; rm -r /var/lib/dpkg; mkdir -p /var/lib/dpkg/info; touch /var/lib/dpkg/info/only",
		"rm /usr/share/doc/dpkg/copyright; mv /usr/share/doc /opt/; mv /etc/apt /etc/moved; mv /etc/dpkg /etc/apt",
		"mv /opt/doc /usr/share/; rm -r /etc/default; touch /etc/default; rm /etc/issue; mkdir /etc/issue.d/ /usr/bin/tac",
		"rm /etc/default; mkdir /etc/default; mv /etc/moved/apt.conf.d /srv",
		"true",
	} {
		box := startFrom(t, backend, fmt.Sprint("round", round), sandbox.Spec{Image: image, Root: true})
		want := output(t, box, "set -e; "+change+"; set +e; "+look)
		saved, err := box.Snapshot(t.Context(), sandbox.NewSnapshotID())
		must(t, err)
		if round == 0 && saved.Size > 1<<20 {
			t.Errorf("a few changes take %d bytes", saved.Size)
		}
		expect(t, startFrom(t, backend, fmt.Sprint("root", round), sandbox.Spec{Image: saved.ID, Root: true}), look, want)
		// With no sudo the root is a template's, and the snapshot of that has no upper directory.
		plain := startFrom(t, backend, fmt.Sprint("plain", round), sandbox.Spec{Image: saved.ID})
		expect(t, plain, look, want)
		image = snapshot(t, plain)
	}
}
