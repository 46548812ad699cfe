package native_test

import (
	"fmt"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/wire"
)

func TestSudoOnAnOCIImage(t *testing.T) {
	backend := withSudo(t)
	spec := sandbox.Spec{Image: importDebian(t, backend), Root: true}

	t.Run("InstallsAPackageThatSurvivesRestartsAndSnapshots", func(t *testing.T) {
		box := startFrom(t, backend, "installer", spec)
		expect(t, box, `mkdir -p p/DEBIAN p/usr/bin
			printf 'Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: a <a@example.com>\nDescription: greets\n' > p/DEBIAN/control
			printf '#!/bin/sh\nuseradd -r greeter && chown greeter /usr/bin/greet\n' > p/DEBIAN/postinst
			printf '#!/bin/sh\necho hello\n' > p/usr/bin/greet; chmod 755 p/DEBIAN/postinst p/usr/bin/greet
			dpkg-deb -b p p.deb >/dev/null && dpkg -i p.deb >/dev/null; su agent -c 'id -un'
			mv /usr/share/doc /opt/doc; mv -T /home /gone 2>/dev/null`, "agent")
		must(t, box.Keep(t.Context()))
		must(t, box.Stop(t.Context()))
		box = startFrom(t, backend, "installer", spec)
		const look, want = "greet; stat -c %U /usr/bin/greet; dpkg-query -W greet; ls -d /opt/doc/dpkg; " +
			"test ! -e /usr/share/doc || echo kept", "hello\ngreeter\ngreet\t1\n/opt/doc/dpkg"
		expect(t, box, look, want)
		asAgent := startFrom(t, backend, "agent", sandbox.Spec{Image: snapshot(t, box)})
		expect(t, asAgent, look, want)
		expect(t, startFrom(t, backend, "again", sandbox.Spec{Image: snapshot(t, asAgent), Root: true}), look, want)
	})
	t.Run("TheWorkloadOwnsItsFilesWhoeverItWasBefore", func(t *testing.T) {
		box := startFrom(t, backend, "first", spec)
		expect(t, box, "mkdir d; touch d/first other; chown 12:34 other", "")
		for i, user := range []string{"agent", "root", "agent"} {
			box = startFrom(t, backend, user+string(rune('0'+i)), sandbox.Spec{
				Image: snapshot(t, box), Root: user == "root",
			})
			must(t, box.Keep(t.Context()))
			expect(t, box,
				"echo more >> d/first; mktemp -p d >/dev/null; stat -c %U:%G . ~ d d/* | sort -u; stat -c %u:%g other",
				user+":"+user+"\n12:34")
		}
	})
	t.Run("BetweenSandboxesWithSudoNoFileChangesHands", func(t *testing.T) {
		// The first has one user, so its file goes to the next one's.
		box := startFrom(t, backend, "plain", sandbox.Spec{Image: spec.Image})
		expect(t, box, "touch first", "")
		want := "first root"
		for i, root := range []bool{true, false, false, true} {
			box = startFrom(t, backend, fmt.Sprint("hands", i),
				sandbox.Spec{Image: snapshot(t, box), Sudo: true, Root: root})
			want += fmt.Sprintf("\nm%da agent\nm%[1]dr root", i)
			expect(t, box, fmt.Sprintf("sudo touch m%da m%[1]dr; sudo chown agent m%[1]da; stat -c '%%n %%U' *", i), want)
		}
	})
	t.Run("WithSudoAloneTheWorkloadIsAgent", func(t *testing.T) {
		box := startFrom(t, backend, "sudo", sandbox.Spec{Image: spec.Image, Sudo: true})
		expect(t, box, `id -u; grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u
			awk '$2 == "/" {print substr($4, 1, 2)}' /proc/mounts; stat -c %U / /workspace
			`+wire.GuestProgram+` 2>&1 | grep -c 'runs inside a space'`, "1000\n0000000000000000\nrw\nroot\nagent\n1")
		if box.Guest().Mkdir(t.Context(), "/usr/made", 0) == nil {
			t.Error("a file call had root's rights")
		}
	})
	t.Run("FileCallsHaveItsRights", func(t *testing.T) {
		box := startFrom(t, backend, "files", spec)
		expect(t, box, "mkdir -m 0 shut; chown 12 shut", "")
		must(t, box.Guest().Mkdir(t.Context(), "/workspace/shut/made", 0))
		expect(t, box, "stat -c %U shut/made", "root")
	})
	t.Run("CannotReachTheGuestOrTheKernel", func(t *testing.T) {
		box := startFrom(t, backend, "confined", spec)
		expect(t, box,
			`grep -E '^Cap(Eff|Bnd)' /proc/self/status | cut -f2 | sort -u; awk '{print $2 != 0}' /proc/self/uid_map | uniq
			exec 2>/dev/null
			for signal in $(seq 64); do kill -$signal 1; done
			for attempt in 'cat /proc/1/environ' 'head -c0 /proc/1/mem' 'readlink /proc/1/fd/3' 'ls /proc/1/root/' 'renice -n 5 -p 1' \
				'prlimit -p 1 -n1' 'setpriv --reuid 65536 prlimit -p 1 -n1' 'mknod node c 1 3' 'mount -t tmpfs x /mnt' 'umount /proc/sys' \
				'unshare -U true' 'touch /dev/x' 'touch /sys/x' 'chmod 600 /dev/null' 'test -w /proc/sys/user/max_user_namespaces'; do
				$attempt >/dev/null && echo "$attempt"
			done`, "00000000000000fb\n1")
		must(t, box.Guest().Ping(t.Context()))
	})
	t.Run("ChangesToTheImageCountAsDisk", func(t *testing.T) { wantChangesCounted(t, backend, spec) })
	t.Run("TheImagesFilesHaveTheirOwners", func(t *testing.T) {
		expect(t, startFrom(t, backend, "owners", spec),
			"stat -c '%U:%G %a' / /etc /etc/passwd /etc/shadow /usr/bin/chage /var/cache/apt/archives/partial",
			"root:root 755\nroot:root 755\nroot:root 644\nroot:shadow 640\nroot:shadow 2755\n_apt:root 700")
	})
}
