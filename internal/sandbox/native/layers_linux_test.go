package native_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/protocol"
)

var onHost = sandbox.Spec{Image: sandbox.HostImage}

func snapshot(t *testing.T, box sandbox.Sandbox) string {
	t.Helper()
	saved, err := box.Snapshot(t.Context(), sandbox.NewSnapshotID())
	must(t, err)
	return saved.ID
}

func openWithDir(t *testing.T) (sandbox.Backend, datadir.Dir) {
	t.Helper()
	dir, err := datadir.Open(filepath.Join(t.TempDir(), "odd, name:here"))
	must(t, err)
	owner, err := dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(owner.Release(), datadir.RemoveTree(string(dir)))) })
	return nativetest.Open(t, dir, owner), dir
}

func TestLayersWorkForAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to change user")
	}
	rerun(t, &syscall.Credential{Uid: 4321, Gid: 4321}, "^TestLayers([^W]|With)")
}

func TestLayersKeepEveryKindOfFileToAnyDepth(t *testing.T) {
	backend, dir := openWithDir(t)
	box := startFrom(t, backend, "source", onHost)
	expect(t, box, `truncate -s 900M sparse; echo end >> sparse; mkfifo pipe; ln -s /etc/passwd out; echo a > a; ln a b
		mkdir -p shut/in d; echo secret > shut/in/f; chmod 0 shut/in/f shut; touch -d @5 d; chmod 750 ~
		mkdir marked; touch marked/f; python3 -c 'import os; os.setxattr("marked", "user.overlay.opaque", b"x"); os.setxattr("a", "user.note", b"kept")'
		sleep 300 & sleep 300 & kill -STOP $!; until grep -q 'State:.T' /proc/$!/status; do :; done`, "")
	for depth := range 4 {
		saved := snapshot(t, box)
		if depth == 0 {
			expect(t, box, "grep -l 'State:.T' /proc/[0-9]*/status 2>/dev/null | wc -l", "1")
		}
		must(t, box.Stop(t.Context()))
		box = startFrom(t, backend, fmt.Sprint("fork", depth), sandbox.Spec{Image: saved})
		must(t, backend.Images().RemoveSnapshot(t.Context(), saved))
		expect(t, box,
			`tail -c4 sparse; [ $(stat -c %b sparse) -lt 64 ] && [ -p pipe ] && [ a -ef b ] && readlink out; ls marked
			stat -c %a shut ~; stat -c %Y d; chmod 700 shut; chmod 400 shut/in/f; cat shut/in/f; chmod 0 shut/in/f shut
			python3 -c 'import os; print(os.getxattr("a", "user.note").decode())'`,
			"end\n/etc/passwd\nf\n0\n750\n5\nsecret\nkept")
	}
	must(t, box.Stop(t.Context()))
	if left, _ := os.ReadDir(dir.Path("snapshots")); len(left) > 0 {
		t.Errorf("%v were never freed", left)
	}
}

func TestLayersFollowRenamedDirectories(t *testing.T) {
	backend := nativetest.Backend(t)
	box := startFrom(t, backend, "source", onHost)
	expect(t, box, "mkdir -p a/b/c x; touch a/b/c/{kept,gone} x/y", "")
	spec := sandbox.Spec{Image: snapshot(t, box)}
	box = startFrom(t, backend, "renamer", spec)
	want := "EXDEV"
	if backend.Traits().Disk.Enforcement == sandbox.Hard {
		want = ""
	}
	expect(t, box, `python3 -c 'import os; os.rename("x", "z")' 2>/dev/null || { echo EXDEV; mv x z; }
		mv a/b z/b; rm z/b/c/gone; mkdir x`, want)
	must(t,
		errors.Join(box.Keep(t.Context()), box.Stop(t.Context()),
			backend.Images().RemoveSnapshot(t.Context(), spec.Image)))
	box = startFrom(t, backend, "renamer", spec)
	for _, each := range []sandbox.Sandbox{
		box, startFrom(t, backend, "fork", sandbox.Spec{Image: snapshot(t, box), ReadOnly: true}),
	} {
		expect(t, each, "echo $(find * | sort)", "a x z z/b z/b/c z/b/c/kept z/y")
	}
}

func TestLayersAndMountsDoNotCountAsDisk(t *testing.T) {
	backend, shared := nativetest.Backend(t), t.TempDir()
	box := startFrom(t, backend, "source", onHost)
	expect(t, box, "head -c 20M /dev/zero > big", "")
	spec := sandbox.Spec{
		Image: snapshot(t, box), Limits: protocol.DefaultLimits(),
		Mounts: sandbox.MountsOf([]sandbox.Mount{{Source: shared, Target: "/workspace/shared"}}),
	}
	spec.Limits.DiskMB = 16
	box = startFrom(t, backend, "small", spec)
	expect(t, box, "for i in 1 2 3; do head -c 8M big > shared/$i; done", "")
	expect(t, box, "head -c 8M big > own; stat -c %s own", "8388608")
	output(t, box, inside+"for i in 1 2 3; do cp own own$i; done")
	if got := output(t, box, "echo more > last && head -c 4M big >> last && echo wrote"); got == "wrote" {
		t.Error("the space writes past its limit")
	}
}

func TestLayersWithAMountIgnoreALinkSwappedInBetweenRestarts(t *testing.T) {
	backend, shared := nativetest.Backend(t), t.TempDir()
	file := filepath.Join(shared, "private")
	must(t, os.WriteFile(file, []byte("host\n"), 0o600))
	spec := sandbox.Spec{Image: sandbox.HostImage, Mounts: sandbox.MountsOf([]sandbox.Mount{
		{Source: shared, Target: "/workspace/in/passwd"},
		{Source: file, Target: "/opt/deep/file", ReadOnly: true},
	})}
	box := startFrom(t, backend, "swapper", spec)
	expect(t, box, "cat /opt/deep/file; mv in moved; ln -s /etc in", "host")
	must(t, errors.Join(box.Keep(t.Context()), box.Stop(t.Context())))
	spec.ReadOnly = true
	expect(t, startFrom(t, backend, "swapper", spec),
		"cat in/passwd/private; readlink in.displaced-*; grep -c agent /etc/passwd; "+
			"touch f in/passwd/f 2>&1 | grep -c Read-only", "host\n/etc\n1\n2")
}

func TestLayersWithAWritableMountWriteAsItsOwnerAndLeaveNoSetID(t *testing.T) {
	shared := t.TempDir()
	spec := sandbox.Spec{
		Image: sandbox.HostImage, Mounts: sandbox.MountsOf([]sandbox.Mount{{Source: shared, Target: "/data"}}),
	}
	expect(t, startFrom(t, nativetest.Backend(t), "writer", spec),
		`cd /data; echo x > made; chmod 755 made; exec 2>/dev/null
		chmod u+s made; chmod g+s made
		for call in 'open("a", os.O_CREAT, 0o4755)' 'mknod("b", 0o104755)' 'fchmod(os.open("made", 0), 0o6755)' 'open(".", os.O_TMPFILE | 2, 0o2755)'; do
			python3 -c "import os; os.$call" && echo "$call"
		done; grep -c ' /data .*nosuid,nodev' /proc/self/mountinfo`, "1")
	var made syscall.Stat_t
	must(t, syscall.Stat(filepath.Join(shared, "made"), &made))
	if int(made.Uid) != os.Geteuid() || int(made.Gid) != os.Getegid() || made.Mode&0o7777 != 0o755 {
		t.Errorf("the host has owner %d:%d and mode %o", made.Uid, made.Gid, made.Mode)
	}
}

func TestLayersWithABadMountAreRefused(t *testing.T) {
	backend, dir := openWithDir(t)
	shared := t.TempDir()
	must(t, errors.Join(os.Symlink(string(dir), shared+"/data"), os.Symlink(t.TempDir(), shared+"/planted")))
	for _, bad := range [][3]string{
		{string(dir), "/x", "data directory"},
		{filepath.Dir(string(dir)), "/x", "data directory"},
		{dir.Path("owners"), "/x", "data directory"},
		{shared + "/data", "/x", "data directory"},
		{shared + "/planted", "/x", "reached by a link"},
		{shared + "/missing", "/x", "no such file"},
		{shared, "/proc/x", "outside /proc"},
		{shared, "/", "below /"},
		{shared, "/good", "two mounts"},
		{shared, "/usr/missing", "read-only directory"},
	} {
		mounts := []sandbox.Mount{{Source: shared, Target: "/good"}, {Source: bad[0], Target: bad[1], ReadOnly: true}}
		_, err := backend.Start(t.Context(), "bad", sandbox.Spec{
			Image: sandbox.HostImage, Limits: protocol.DefaultLimits(), Mounts: sandbox.MountsOf(mounts),
		})
		refused(t, err, protocol.CodeValidation, bad[2])
	}
}
