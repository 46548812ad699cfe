package cli_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// descendants lists the /proc directories of all that a process has started.
func descendants(pid string) (found []string) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(children)) {
			found = append(append(found, "/proc/"+child), descendants(child)...)
		}
	}
	return found
}

func isRunning(procDir string) bool {
	stat, err := os.ReadFile(procDir + "/stat")
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

// holdings lists an owner's cgroups, and the mounts and loop devices that use the data directory.
func (u *user) holdings(owner string) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "agent-spaces-"+owner {
			found = append(found, path)
		}
		return nil
	})
	tables, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, table := range append(tables, "/proc/self/mountinfo") {
		if text, _ := os.ReadFile(table); bytes.Contains(text, []byte(u.dataDir)) {
			found = append(found, table)
		}
	}
	return found
}

func TestAfterKill9AllThatWasAcknowledgedIsThereAndNothingIsOrphaned(t *testing.T) {
	u := newUser(t)
	hard := strings.Contains(u.run("doctor", "--json").line(), `"weakLimits":false`)
	first := u.serve()
	id := u.run("create", "survivor").line()
	u.feed("uploaded\n", "cp", "-", id+":a").exits(0)
	finished, err := first.client().Run(t.Context(), id, shell("echo written | tee b; setsid sleep 100 &"))
	u.must(err)
	inFlight, _ := first.begin(id, "echo begun; sleep 25")

	owner, processes := u.owners()[0], descendants(fmt.Sprint(first.cmd.Process.Pid))
	if held := u.holdings(owner); len(processes) < 2 || hard && len(held) == 0 {
		t.Fatalf("the test sees too little of the live server: %q, %q", processes, held)
	}
	first.end(syscall.SIGKILL)
	// With no pool, whatever uses the data directory is the dead server's.
	second := u.serve("--pool-size", "0")
	u.eventually("the dead server's processes are gone", func() bool {
		return !slices.ContainsFunc(processes, isRunning)
	})
	u.eventually("its cgroups, mounts and loop devices are gone", func() bool { return len(u.holdings(owner)) == 0 })
	u.eventually("its claim is gone", func() bool { return !slices.Contains(u.owners(), owner) })

	c := second.client()
	if run, err := c.GetRun(t.Context(), id, finished.ID); err != nil ||
		!run.Succeeded() || run.Events[0].Stdout != "written\n" {
		t.Errorf("the finished run reads %+v, %v", run, err)
	}
	if run, err := c.GetRun(t.Context(), id, inFlight); err != nil || run.Status != protocol.RunError {
		t.Errorf("the run in flight reads %+v, %v", run, err)
	}
	u.run("ls", "-q").exits(0).prints(id + "\n")
	u.run("exec", "--space", id, "--", "cat", "a", "b").exits(0).prints("uploaded\nwritten\n")
}

func TestTheNextCommandCleansUpAfterAKilledOne(t *testing.T) {
	u := newUser(t)
	p := u.start("exec", "--", "sh", "-c", "echo ready; sleep 100")
	p.readLine()
	owner, processes := u.owners()[0], descendants(fmt.Sprint(p.cmd.Process.Pid))
	p.end(syscall.SIGKILL)
	u.eventually("its processes are gone", func() bool { return !slices.ContainsFunc(processes, isRunning) })
	u.run("exec", "--", "true").exits(0)
	u.wantNoOwners()
	u.eventually("its cgroups, mounts and loop devices are gone", func() bool { return len(u.holdings(owner)) == 0 })
}

func TestAnExtendedExpirySurvivesKill9(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	first := u.serve()
	space, err := first.client().CreateSpace(t.Context(), protocol.SpaceOptions{TTLSeconds: new(int64(5))})
	u.must(err)
	_, err = first.client().ExtendSpace(t.Context(), space.ID, 10*time.Second)
	u.must(err)
	u.feed("kept", "cp", "-", space.ID+":f").exits(0)
	first.end(syscall.SIGKILL)
	c := u.serve().client()

	hasFiles := func() (found bool) {
		_ = filepath.WalkDir(u.dataDir, func(path string, _ fs.DirEntry, _ error) error {
			found = found || strings.Contains(path, space.ID)
			return nil
		})
		return found
	}
	time.Sleep(time.Until(space.CreatedAt.Add(10 * time.Second))) // the clock is the subject here
	u.run("exec", "--space", space.ID, "--", "cat", "f").exits(0).prints("kept")
	if !hasFiles() {
		t.Fatal("the test cannot see the live space's files")
	}
	u.eventually("the files are gone", func() bool { return !hasFiles() })
	gone, err := c.GetSpace(t.Context(), space.ID)
	if err != nil || gone.Status != protocol.SpaceDestroyed {
		t.Fatalf("got %+v, %v", gone, err)
	}
	if age := gone.DestroyedAt.Sub(space.CreatedAt); age < 15*time.Second || age > 20*time.Second {
		t.Errorf("destroyed after %v", age)
	}
}
