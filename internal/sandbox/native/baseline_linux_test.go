package native_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/protocol"
)

// describe prints all that a snapshot owes of the working directory.
const describe = `python3 - <<'END'
import hashlib, os, stat
first = {}
for path in sorted(os.path.join(top, name) for top, dirs, files in os.walk(".") for name in dirs + files):
    s = os.lstat(path)
    line = [path, oct(s.st_mode), s.st_uid, s.st_gid, s.st_mtime_ns]
    if stat.S_ISLNK(s.st_mode):
        line.append(os.readlink(path))
    elif stat.S_ISREG(s.st_mode):
        line += [first.setdefault(s.st_ino, path), hashlib.sha256(open(path, "rb").read()).hexdigest()[:8]]
        line += [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))]
    print(*line)
END`

// A source is a sandbox whose snapshots are all released at once, as those of destroyed forks are.
type source struct {
	*testing.T
	backend sandbox.Backend
	dir     datadir.Dir
	spec    sandbox.Spec
	box     sandbox.Sandbox
}

func newSource(t *testing.T) *source {
	t.Helper()
	backend, dir := openWithDir(t)
	var disk unix.Statfs_t
	must(t, unix.Statfs(string(dir), &disk))
	known := disk.Type == unix.EXT4_SUPER_MAGIC ||
		disk.Type == unix.XFS_SUPER_MAGIC || disk.Type == unix.BTRFS_SUPER_MAGIC
	if dir.Free() < 2<<30 || (!known && backend.Traits().Disk.Enforcement != sandbox.Hard) {
		t.Skip("needs TMPDIR on ext4, XFS or Btrfs, with 2 GiB free")
	}
	return &source{T: t, backend: backend, dir: dir, spec: onHost}
}

func (s *source) start() { s.box = startFrom(s.T, s.backend, "source", s.spec) }

func (s *source) run(script string) {
	s.Helper()
	expect(s.T, s.box, "set -e\n"+script, "")
}

// fork checks that a new fork has the source's files, and returns its snapshot.
func (s *source) fork() string {
	s.Helper()
	saved := snapshot(s.T, s.box)
	fork := startFrom(s.T, s.backend, "fork", sandbox.Spec{Image: saved, Root: s.spec.Root})
	want := output(s.T, s.box, describe)
	if !strings.HasPrefix(want, "./") {
		s.Fatalf("the source's files are %q", want)
	}
	expect(s.T, fork, describe, want)
	must(s.T, errors.Join(fork.Stop(s.Context()), s.backend.Images().RemoveSnapshot(s.Context(), saved)))
	return saved
}

// inode returns that of a snapshot's file, which it keeps open so that the number is not used again.
func (s *source) inode(snapshot, path string) uint64 {
	s.Helper()
	file, err := os.OpenFile(s.dir.Path("snapshots", snapshot, path), unix.O_PATH|unix.O_NOFOLLOW, 0)
	must(s.T, err)
	s.Cleanup(func() { must(s.T, file.Close()) })
	var stat unix.Stat_t
	must(s.T, unix.Fstat(int(file.Fd()), &stat))
	return stat.Ino
}

// copies forks, and checks that these files are copied each time or else never again.
func (s *source) copies(want bool, between func(), paths ...string) {
	s.Helper()
	var before []uint64
	saved := s.fork()
	for _, path := range paths {
		before = append(before, s.inode(saved, path))
	}
	between()
	saved = s.fork()
	for i, path := range paths {
		if copied := s.inode(saved, path) != before[i]; copied != want {
			s.Errorf("%s: copied again is %v, want %v", path, copied, want)
		}
	}
}

func (s *source) awaitSnapshots(want ...string) {
	s.Helper()
	slices.Sort(want)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		entries, err := os.ReadDir(s.dir.Path("snapshots"))
		must(s.T, err)
		if slices.EqualFunc(entries, want, func(entry os.DirEntry, id string) bool { return entry.Name() == id }) {
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("the snapshots are %v, want %v", entries, want)
		}
	}
}

// eachKind runs a test on plain directories, on an overlay, and in a root space.
func eachKind(t *testing.T, test func(*source)) {
	t.Run("Plain", func(t *testing.T) {
		s := newSource(t)
		s.start()
		test(s)
	})
	t.Run("OnASnapshot", func(t *testing.T) {
		s := newSource(t)
		parent := startFrom(t, s.backend, "parent", onHost)
		expect(t, parent, "echo lower > lower", "")
		s.spec.Image = snapshot(t, parent)
		s.start()
		test(s)
	})
	if os.Geteuid() != 0 {
		return
	}
	t.Run("AsRoot", func(t *testing.T) {
		s := newSource(t)
		if s.backend.Traits().Disk.Enforcement != sandbox.Hard {
			t.Skip("needs loop devices")
		}
		s.spec = sandbox.Spec{Image: importDebian(t, s.backend), Root: true}
		s.start()
		test(s)
	})
}

func TestLaterSnapshotsWorkForAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to change user")
	}
	rerun(t, &syscall.Credential{Uid: 4321, Gid: 4321}, "^TestALaterSnapshot")
}

func TestALaterSnapshotCopiesNoUnchangedFile(t *testing.T) {
	eachKind(t, func(s *source) {
		s.run("mkdir -p d/e; echo 1 > d/e/f; echo 2 > a; ln a b; " +
			"ln -s a soft; mkfifo pipe; echo 3 > ~/shut; chmod 0 ~/shut")
		paths := []string{
			"files/workspace/d/e/f", "files/workspace/a", "files/workspace/b",
			"files/workspace/soft", "files/workspace/pipe",
		}
		if s.spec.Root {
			s.run("echo 4 > /usr/added")
			paths = append(paths, "system/usr/added")
		}
		restart := func() {
			must(s.T, errors.Join(s.box.Keep(s.Context()), s.box.Stop(s.Context())))
			s.start()
		}
		s.copies(false, func() {
			s.run("echo new > d/e/other; cat a d/e/f >/dev/null")
			s.fork()
			restart()
			s.fork()
			s.spec.Limits = protocol.DefaultLimits()
			s.spec.Limits.DiskMB *= 2
			restart()
		}, paths...)
	})
}

func TestALaterSnapshotMissesNoChange(t *testing.T) {
	// Each starts in a directory whose files all have one size and mtime, and nearly one ctime.
	const prepare = "mkdir x y; echo 1 > a; echo 2 > b; echo 3 > x/f; " +
		"echo 4 > y/f; echo 5 > h; ln h x/h; ln -s a s; touch -h -d @9 a b h s x/f y/f"
	changes := map[string]string{
		"same-size":         "echo 7 1<> a; touch -d @9 a",
		"truncated":         "truncate -s 0 a; truncate -s 2 a; touch -d @9 a",
		"swapped":           "mv a t; mv b a; mv t b",
		"swapped-dirs":      "mv x t; mv y x; mv t y",
		"inode-reused":      "rm a; echo 7 > a; touch -d @9 a",
		"dir-inode-reused":  "rm -r y; mkdir y; echo 7 > y/f; touch -d @9 y/f",
		"chmod":             "chmod 600 a",
		"chown":             "[ $(id -u) != 0 ] || chown 12:34 a",
		"xattr":             `python3 -c 'import os; os.setxattr("a", "user.note", b"7")'`,
		"by-another-name":   "echo 7 1<> x/h; touch -d @9 h",
		"linked":            "ln -f a b",
		"unlinked":          "cp -p h t; mv t h",
		"one-name-moved":    "mv x z",
		"retargeted":        "ln -sf b s; touch -h -d @9 s",
		"deleted":           "rm -r a y",
		"kinds-traded":      "mv a t; mv y a; mv t y",
		"mapped-afterwards": `python3 -c 'import mmap, os; m = mmap.mmap(os.open("a", 2), 2); m[0] = m[0] + 1'`,
	}
	eachKind(t, func(s *source) {
		var before, after strings.Builder
		for name, change := range changes {
			fmt.Fprintf(&before, "mkdir %s; (cd %[1]s; %s)\n", name, prepare)
			fmt.Fprintf(&after, "(cd %s; %s)\n", name, change)
		}
		s.run(before.String())
		s.fork()
		s.run(after.String())
		s.fork()
		s.fork()
	})
}

func TestALaterSnapshotSeesStoresToAMappingThatWasAlreadyDirty(t *testing.T) {
	eachKind(t, func(s *source) {
		// Only the mapping holds the file, and it is gone by the second snapshot.
		s.run(`mkfifo /dev/shm/go /dev/shm/done; echo 0 > mapped
python3 - >/dev/null 2>&1 <<'END' &
import mmap, os
m = mmap.mmap(os.open("mapped", os.O_RDWR), 2)
os.closerange(3, 64)
m[0] = ord("1")
open("/dev/shm/done", "w").close()
open("/dev/shm/go").read()
m[0] = ord("2")
m.close()
open("/dev/shm/done", "w").close()
END
timeout 60 cat /dev/shm/done`)
		s.copies(true, func() {
			s.run("timeout 60 sh -c ': > /dev/shm/go; cat /dev/shm/done'; grep -q 2 mapped")
		}, "files/workspace/mapped")
	})
}

func TestALaterSnapshotSeesWritesThatRacedTheLastOne(t *testing.T) {
	s := newSource(t)
	s.start()
	s.run("echo 00000000 > racing")
	for range 10 {
		// Its timer ends the hold, so it writes while the snapshot is taken.
		s.run(`rm -f /dev/shm/{stop,up}; mkfifo /dev/shm/up
python3 - >/dev/null 2>&1 <<'END' &
import ctypes, os, signal, struct, time
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
assert libc.timer_create(1, struct.pack("Pii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
assert libc.timer_settime(timer, 0, struct.pack("4l", 0, 500000, 0, 500000), None) == 0
open("/dev/shm/up", "w").close()
end = time.time() + 30
while time.time() < end and not os.path.exists("/dev/shm/stop"):
    with open("racing", "r+b") as file:
        file.write(os.urandom(8))
    os.utime("racing", (9, 9))
    time.sleep(0.001)
open("/dev/shm/up", "w").close()
END
timeout 60 cat /dev/shm/up`)
		snapshot(t, s.box)
		s.run("touch /dev/shm/stop; timeout 60 cat /dev/shm/up")
		s.fork()
	}
}

func TestALaterSnapshotCountsLinkedFilesTowardsItsSize(t *testing.T) {
	s := newSource(t)
	s.start()
	s.run("head -c 3M /dev/urandom > big; touch empty; truncate -s 1G sparse; ln -s big soft")
	first, err := s.box.Snapshot(t.Context(), sandbox.NewSnapshotID())
	must(t, err)
	second, err := s.box.Snapshot(t.Context(), sandbox.NewSnapshotID())
	must(t, err)
	if first.Size < 3<<20 || second.Size != first.Size {
		t.Errorf("the sizes are %d and %d", first.Size, second.Size)
	}
}

func TestALaterSnapshotCopiesAllIfTheLastOneIsDamaged(t *testing.T) {
	s := newSource(t)
	s.start()
	s.run("echo 1 > a")
	for _, damage := range []string{
		"rm files.manifest", "truncate -s -1 files.manifest", "sed -i '1s/^1/0/' files.manifest", "rm -r files",
	} {
		s.copies(true, func() {
			id, err := os.Readlink(s.baselineLink())
			must(t, err)
			command := exec.CommandContext(t.Context(), "sh", "-c", damage)
			command.Dir = s.dir.Path("snapshots", id)
			must(t, command.Run())
		}, "files/workspace/a")
	}
}

func (s *source) baselineLink() string {
	must(s.T, s.box.Keep(s.Context()))
	return s.dir.Path("spaces", "source", "baseline")
}

func TestALaterSnapshotFreesTheLastOneAndGoesWithItsSource(t *testing.T) {
	s := newSource(t)
	s.start()
	s.run("echo 1 > a")
	must(t, s.box.Keep(t.Context()))
	s.awaitSnapshots(s.fork())
	last := snapshot(t, s.box)
	s.awaitSnapshots(last)
	must(t, errors.Join(s.backend.Images().RemoveSnapshot(t.Context(), last),
		s.box.Stop(t.Context()), s.backend.Remove(t.Context(), "source")))
	s.awaitSnapshots()
}

func TestSnapshotsShareARootUntilItChanges(t *testing.T) {
	s := newSource(t)
	if s.backend.Traits().Disk.Enforcement != sandbox.Hard {
		t.Skip("needs root, with loop devices")
	}
	s.spec = sandbox.Spec{Image: importDebian(t, s.backend), Root: true}
	s.start()
	s.run("cd /usr/lib/apt; mkdir -p d/e; echo 1 > d/e/f; ln d/e/f hard; echo 0 > still; touch -d @9 hard")
	var all []sandbox.Image
	take := func() (system uint64) {
		t.Helper()
		saved, err := s.box.Snapshot(t.Context(), sandbox.NewSnapshotID())
		must(t, err)
		all = append(all, saved)
		fork := startFrom(t, s.backend, "fork", sandbox.Spec{Image: saved.ID, Root: true})
		const look = "cd /usr/lib/apt\n" + describe
		expect(t, fork, look, output(t, s.box, look))
		must(t, fork.Stop(t.Context()))
		return s.inode(saved.ID, "system/usr")
	}
	last := take()
	if take() != last || all[1].Size != all[0].Size {
		t.Errorf("an unchanged root was written again, or has another size: %v", all)
	}
	for _, change := range []string{
		"echo 2 1<> hard; touch -d @9 hard", "rm methods/http", "mv methods renamed", "chmod 700 d/e",
	} {
		s.run("cd /usr/lib/apt; " + change)
		changed := take()
		s.run("echo more >> /workspace/note")
		if again := take(); changed == last || again != changed {
			t.Errorf("%s: the roots are %d, then %d and %d", change, last, changed, again)
		}
		last = changed
	}
	const still = "system/usr/lib/apt/still"
	if s.inode(all[0].ID, still) != s.inode(all[len(all)-1].ID, still) {
		t.Error("an unchanged file was copied again")
	}
	s.run("exec 3>>/usr/lib/apt/hard; sleep 60 >/dev/null 2>&1 &\necho 3 >&3")
	if first, second := take(), take(); first == second {
		t.Error("a root was shared while a file in it was open for writing")
	}

	// The third snapshot wrote the root that the fourth has.
	kept := all[3].ID
	must(t, s.box.Stop(t.Context()))
	for _, saved := range all {
		if saved.ID != kept {
			must(t, s.backend.Images().RemoveSnapshot(t.Context(), saved.ID))
		}
	}
	box := startFrom(t, s.backend, "last", sandbox.Spec{Image: kept})
	expect(t, box, "cat /usr/lib/apt/hard", "2")
	must(t, errors.Join(box.Stop(t.Context()), s.backend.Images().RemoveSnapshot(t.Context(), kept)))
	if left, err := os.ReadDir(s.dir.Path("systems")); err != nil || len(left) > 0 {
		t.Errorf("%v were never freed: %v", left, err)
	}
}

func TestAReleasedSnapshotGivesWayOnAFillingDisk(t *testing.T) {
	if os.Geteuid() != 0 || unix.Access("/dev/loop-control", unix.W_OK) != nil {
		t.Skip("needs root and loop devices")
	}
	image, top := filepath.Join(t.TempDir(), "image"), t.TempDir()
	const script = `PATH=$PATH:/usr/sbin:/sbin; ` +
		`mkfs.ext4 -q -m 0 -J size=4 -E lazy_journal_init=1 "$0" 2G && mount -o loop "$0" "$1"`
	if printed, err := exec.CommandContext(t.Context(), "sh", "-c", script, image, top).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	t.Cleanup(func() { must(t, unix.Unmount(top, unix.MNT_DETACH)) })
	dir, err := datadir.Open(filepath.Join(top, "data"))
	must(t, err)
	owner, err := dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, owner.Release()) })
	s := &source{T: t, backend: nativetest.Open(t, dir, owner), dir: dir, spec: onHost}
	s.start()
	s.run("echo 1 > a")
	named := snapshot(t, s.box)
	s.awaitSnapshots(named, s.fork())

	filler, err := os.Create(filepath.Join(top, "filler"))
	must(t, err)
	must(t, errors.Join(unix.Fallocate(int(filler.Fd()), 0, 0, dir.Free()-512<<20), filler.Close()))
	s.awaitSnapshots(named)
	s.fork()
}

func TestALaterSnapshotCannotBeMisledByAnExchangeOfExtents(t *testing.T) {
	// On a pipe, the kernel itself would answer ENOTTY.
	expect(t, start(t, nativetest.Backend(t)), `python3 -c '
import errno, fcntl, os
for request in 0xc028660f, 0xc0c0586d:
    try:
        fcntl.ioctl(os.pipe()[0], request, bytes(192))
    except OSError as refusal:
        print(refusal.errno == errno.EOPNOTSUPP)'`, "True\nTrue")
}
