//go:build linux

package proc

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A task is a process as /proc showed it at one moment.
type task struct {
	pid, parent, group, threads int
	// state is the letter of its first thread.
	state byte
	// depth counts its ancestors below the guest.
	depth int
	// external is set for what the container runtime added, and for its descendants; see IsExternal.
	external bool
}

// allTasks lists every process but the guest, parents before their children.
func allTasks() []task {
	byPid := map[int]task{}
	for _, pid := range Pids() {
		if stat := statOf(pid); len(stat) > 0 {
			byPid[pid] = task{
				pid: pid, state: stat[0][0],
				parent: int(stat.field(4)), group: int(stat.field(5)), threads: int(stat.field(20)),
			}
		}
	}
	tasks := make([]task, 0, len(byPid))
	for _, each := range byPid {
		top := each
		for byPid[top.parent].pid != 0 && each.depth < len(byPid) { // a pid that was reused meanwhile could loop
			top = byPid[top.parent]
			each.depth++
		}
		each.external = top.parent == 0
		tasks = append(tasks, each)
	}
	slices.SortFunc(tasks, func(a, b task) int { return cmp.Or(a.depth-b.depth, a.pid-b.pid) })
	return tasks
}

func workloadTasks() []task {
	return slices.DeleteFunc(allTasks(), func(each task) bool { return each.external })
}

// target is what to give kill(2). gVisor needs the whole group stopped and continued at once, since it sends
// SIGHUP to a group in which one process is reaped while another is stopped.
func (t task) target(wholeGroup bool) int {
	if wholeGroup && t.group > 1 {
		return -t.group
	}
	return t.pid
}

// runningAmong returns, by pid, the tasks with a thread that has neither stopped nor ended.
func runningAmong(tasks []task) map[int]task {
	hasChild, running := map[int]bool{}, map[int]task{}
	for _, each := range tasks {
		hasChild[each.parent] = true
	}
	for _, each := range tasks {
		still := "TtZX"
		if hasChild[each.pid] {
			still += "D" // in vfork it cannot stop before its child goes on
		}
		if strings.Trim(each.threadStates(), still) != "" {
			running[each.pid] = each
		}
	}
	return running
}

func (t task) threadStates() string {
	states := []byte{t.state}
	if t.threads != 1 {
		dir := "/proc/" + strconv.Itoa(t.pid) + "/task/"
		threads, _ := os.ReadDir(dir)
		for _, thread := range threads {
			if stat := readStat(dir + thread.Name()); len(stat) > 0 {
				states = append(states, stat[0][0])
			}
		}
	}
	return string(states)
}

// A progress changes whenever a process runs, even if it stops itself again before anyone looks.
type progress struct {
	state byte
	// cpu is exact on Linux. gVisor samples it, so there the state shows a process that mostly sleeps.
	cpu unix.Timespec
}

func progressOf(tasks []task) map[int]progress {
	all := make(map[int]progress, len(tasks))
	for _, each := range tasks {
		const schedulerClock = 2
		now := progress{state: each.state}
		// The id that clock_getcpuclockid(3) gives. A process that has gone keeps zero.
		_ = unix.ClockGettime(int32(^each.pid<<3|schedulerClock), &now.cpu)
		all[each.pid] = now
	}
	return all
}

// HasLeftovers reports whether a process runs that the guest did not start, such as one that a command or a cell left.
func (s *Spawner) HasLeftovers() bool {
	return slices.ContainsFunc(workloadTasks(), func(each task) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.waiting[each.pid] == nil && each.state != 'Z'
	})
}
