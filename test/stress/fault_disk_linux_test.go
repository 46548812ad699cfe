package stress

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/protocol"
)

// A smallDisk is a server whose data lies on a filesystem of the test's own.
type smallDisk struct {
	t      *testing.T
	server *clitest.Server
	api    *client.Client
	filler string
}

// mountDisk mounts a filesystem's image until the test ends. The journal commits only when it is asked to.
func mountDisk(t *testing.T, image string) (top string) {
	top, err := os.MkdirTemp("", "spaces-disk-") // where an ordinary user can reach it
	if err != nil {
		t.Fatal(err)
	}
	system(t, "mount", "-o", "loop,commit=600", image, top)
	t.Cleanup(func() {
		if err := errors.Join(unix.Unmount(top, unix.MNT_DETACH), os.Remove(top)); err != nil {
			t.Error(err)
		}
	})
	return top
}

func newDisk(t *testing.T, size string, inodes int) (image string) {
	if os.Geteuid() != 0 || unix.Access("/dev/loop-control", unix.W_OK) != nil {
		t.Skip("needs root and loop devices")
	}
	image = filepath.Join(t.TempDir(), "image")
	system(t, "mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-N", fmt.Sprint(inodes),
		"-J", "size=4", "-E", "lazy_journal_init=1", image, size)
	return image
}

func system(t *testing.T, argv ...string) {
	t.Helper()
	argv = append([]string{"-c", `PATH=$PATH:/usr/sbin:/sbin; exec "$@"`, "sh"}, argv...)
	if output, err := exec.CommandContext(t.Context(), "sh", argv...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// serveOnSmallDisk leaves some 80 MiB above the reserve.
func serveOnSmallDisk(t *testing.T) *smallDisk { return serveOn(t, newDisk(t, "384M", 4096), nil) }

func serveOn(t *testing.T, image string, adjust func(*exec.Cmd)) *smallDisk {
	top := mountDisk(t, image)
	d := &smallDisk{t: t, server: serveNative(t, "--pool-size=1"), filler: filepath.Join(top, "filler")}
	d.end(syscall.SIGTERM)
	d.must(os.Chmod(top, 0o777))
	d.server.DataDir, d.server.Adjust = filepath.Join(top, "data"), adjust
	d.server.Start()
	d.api = d.server.Client()
	return d
}

func (d *smallDisk) end(signal syscall.Signal) {
	d.server.Signal(signal)
	if code := d.server.Wait(); signal == syscall.SIGTERM && code != 0 {
		d.t.Fatalf("the server exited with %d", code)
	}
}

func (d *smallDisk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// fill takes every free block at once, as another program might.
func (d *smallDisk) fill() {
	d.t.Helper()
	file, err := os.OpenFile(d.filler, os.O_WRONLY|os.O_CREATE, 0o600)
	d.must(err)
	defer file.Close()
	if err := unix.Fallocate(int(file.Fd()), 0, 0, 1<<30); !errors.Is(err, unix.ENOSPC) {
		d.t.Fatalf("fill the disk: %v", err)
	}
}

func (d *smallDisk) create() string {
	d.t.Helper()
	made, err := d.api.CreateSpace(d.t.Context(), protocol.SpaceOptions{})
	d.must(err)
	return made.ID
}

func (d *smallDisk) prints(id, command string) string {
	d.t.Helper()
	event, err := d.api.Exec(d.t.Context(), id, command)
	if err != nil || !event.Success {
		d.t.Fatalf("%s: %+v, %v", command, event, err)
	}
	return event.Stdout
}

func (d *smallDisk) refused(what string, err error) {
	d.t.Helper()
	code := protocol.CodeOf(err)
	if code != protocol.CodeAtCapacity && code != protocol.CodeTooLarge || !strings.Contains(err.Error(), "disk") {
		d.t.Errorf("%s: got %s %v, and not that the disk is full", what, code, err)
	}
}

func (d *smallDisk) refusesAllGrowth(id string) {
	d.t.Helper()
	ctx := d.t.Context()
	_, err := d.api.CreateSpace(ctx, protocol.SpaceOptions{})
	d.refused("create", err)
	_, err = d.api.ForkSpace(ctx, id, protocol.ForkOptions{})
	d.refused("fork", err)
	_, err = d.api.SnapshotSpace(ctx, id, "refused")
	d.refused("snapshot", err)
	_, err = d.api.UpdateSpace(ctx, id, protocol.SpaceUpdate{Limits: protocol.Limits{DiskMB: 64}})
	d.refused("resize", err)
	d.refused("upload", d.api.WriteFile(ctx, id, "kept", strings.NewReader(contentOf(0))))
}

func (d *smallDisk) awaitWritable(id string) {
	d.t.Helper()
	eventually(d.t, "the space takes writes again", func() bool {
		return d.api.WriteFile(d.t.Context(), id, "later", strings.NewReader(contentOf(0))) == nil
	})
}

func TestFaultASpaceThatFillsTheDataDiskIsStoppedAndLosesNothing(t *testing.T) {
	d, ctx := serveOnSmallDisk(t), t.Context()
	before := takeCensus(t, d.server)
	greedy, neighbour := d.create(), d.create()
	d.must(d.api.WriteFile(ctx, neighbour, "kept", strings.NewReader(contentOf(1))))

	// Its own disk would take more of this than the data disk can spare.
	event, err := d.api.Exec(ctx, greedy, `test $HOME = /home/agent -a $PWD = /workspace || exit 9
		for i in $(seq 100); do yes | head -c 5M >$i || exit 1; echo $i; done`)
	if err != nil || event.ExitCode != 1 || !event.DiskFull {
		t.Fatalf("got %+v, %v", event, err)
	}
	if free := datadir.Dir(d.server.DataDir).Free(); free < 64<<20 {
		t.Errorf("only %d bytes are free", free)
	}
	d.refusesAllGrowth(neighbour)

	d.end(syscall.SIGKILL) // so that what follows comes from the disk
	d.server.Start()
	written := strings.Fields(event.Stdout)
	got := d.prints(greedy, "cat "+strings.Join(written, " ")+" | cksum")
	want := d.prints(greedy, fmt.Sprintf("yes | head -c %dM | cksum", 5*len(written)))
	if got != want {
		t.Errorf("the files that were written sum to %q, not %q", got, want)
	}
	d.prints(greedy, "rm *")
	d.awaitWritable(neighbour)
	if got, err := fileText(ctx, d.api, neighbour, "kept"); got != contentOf(1) {
		t.Errorf("the neighbour's file has changed: %v", err)
	}
	d.must(errors.Join(d.api.DestroySpace(ctx, greedy), d.api.DestroySpace(ctx, neighbour)))
	awaitCensus(t, d.server, before)
}

func TestFaultADataDiskThatOthersFillLosesNothingAndRecovers(t *testing.T) {
	d, ctx := serveOnSmallDisk(t), t.Context()
	before := takeCensus(t, d.server)
	id, first, second := d.create(), d.create(), d.create()
	_, err := d.api.SnapshotSpace(ctx, id, "old")
	d.must(err)
	_, err = d.api.PutSecret(ctx, "leaked", protocol.SecretOptions{Value: "value", Hosts: []string{"a.test"}})
	d.must(err)
	// This has not reached the data disk yet.
	d.must(d.api.WriteFile(ctx, id, "kept", strings.NewReader(strings.Repeat(contentOf(1), 24))))
	sum := d.prints(id, "cksum kept")

	d.fill()
	eventually(t, "writes are refused", func() bool {
		return d.api.WriteFile(ctx, first, "probe", strings.NewReader("x")) != nil
	})
	// The disks are blocked one after another.
	eventually(t, "this space has no room either", func() bool { return d.prints(id, "stat -f -c %a .") == "0\n" })
	d.refusesAllGrowth(id)
	if got := d.prints(id, "cksum kept"); got != sum {
		t.Errorf("on a full disk the file sums to %q, not %q", got, sum)
	}

	// The filling goes on until the database has no room either.
	var revision any
	for i := 0; ; i++ {
		d.fill()
		note := fmt.Sprint(i, strings.Repeat("x", 30<<10))
		_, err := d.api.UpdateSpace(ctx, id, protocol.SpaceUpdate{Metadata: map[string]any{"note": note}})
		if err != nil || i == 1000 {
			d.refused("update", err)
			break
		}
		revision = note
	}
	d.fill()
	d.must(d.api.DeleteSecret(ctx, "leaked")) // which gives up the room that the database's log had
	d.fill()
	d.must(d.api.DestroySpace(ctx, first))
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		d.end(signal)
		d.fill()
		d.server.Start()
	}
	d.fill()
	d.must(errors.Join(d.api.DestroySpace(ctx, second), d.api.RemoveImage(ctx, "old")))
	if found, err := d.api.GetSpace(ctx, id); err != nil || found.Metadata["note"] != revision {
		t.Errorf("the last update that was acknowledged is lost: %.9v, not %.9v: %v",
			found.Metadata["note"], revision, err)
	}

	d.must(os.Remove(d.filler))
	d.awaitWritable(id)
	if got := d.prints(id, "cksum kept"); got != sum {
		t.Errorf("afterwards the file sums to %q, not %q", got, sum)
	}
	d.must(errors.Join(d.api.DestroySpace(ctx, d.create()), d.api.DestroySpace(ctx, id)))
	eventually(t, "the spare room is set aside again", func() bool {
		return countNow(t, d.server).diskKB > before.diskKB-1<<10
	})
	awaitCensus(t, d.server, before)

	d.end(syscall.SIGTERM)
	d.fill()
	d.server.Start() // with no space, which it would otherwise try to make
}

func TestFaultAPreallocationThatTheDataDiskCannotTakeFailsAlone(t *testing.T) {
	d := serveOn(t, newDisk(t, "1480M", 4096), nil)
	greedy, neighbour := d.create(), d.create()
	const inside = "test $HOME = /home/agent -a $PWD = /workspace || exit 9; "
	d.shows(greedy, inside+"fallocate -l 1900M f 2>&1 | grep -o 'No space'; fallocate -l 100M f && stat -c %s f",
		fmt.Sprint("No space\n", 100<<20, "\n"))
	d.prints(neighbour, "echo hi >x")
	// It then fills all that it can get, in small pieces.
	d.prints(greedy, inside+`for i in $(seq 200); do fallocate -l 10M $i 2>/dev/null || break; done
		for f in *; do yes | head -c $(stat -c %s $f) | dd of=$f bs=1M conv=notrunc status=none; done; sync -f .`)
	d.prints(neighbour, "echo hi >y")
	if free := datadir.Dir(d.server.DataDir).Free(); free < 256<<20 {
		t.Errorf("only %d bytes are free", free)
	}
}
