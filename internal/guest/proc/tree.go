//go:build linux

package proc

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A Tag marks all that descends from one command. It is the soft value of
// RLIMIT_RSS, which Linux ignores but hands down through fork, exec, setsid
// and the death of a parent. Unlike a cgroup for each command it needs no
// privilege, so it works on every backend. A program can shed its tag, but
// gains only what it would by staying in the background.
type Tag uint64

func highestTag() (Tag, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_RSS, &limit); err != nil {
		return 0, fmt.Errorf("read RLIMIT_RSS: %w", err)
	}
	return Tag(min(limit.Max, 1<<62)), nil
}

// setForChildren gives the tag to the processes that the guest starts from now on.
func (t Tag) setForChildren() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_RSS, &limit); err != nil {
		return err
	}
	limit.Cur = uint64(t)
	return unix.Setrlimit(unix.RLIMIT_RSS, &limit)
}

// Rlimits returns the resource, soft limit and hard limit of each that the guest
// sets for a process: the tag, RLIMIT_FSIZE, the sandbox's wire.Allowance, and those given to WithRlimits.
func (t Tag) Rlimits(lowered map[int]uint64) (limits [][3]uint64) {
	for _, resource := range []int{
		unix.RLIMIT_RSS, unix.RLIMIT_FSIZE, unix.RLIMIT_DATA,
		unix.RLIMIT_NPROC, unix.RLIMIT_SIGPENDING, unix.RLIMIT_MSGQUEUE,
	} {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit) // cannot fail
		if value, ok := lowered[resource]; ok {
			limit = unix.Rlimit{Cur: min(value, limit.Max), Max: min(value, limit.Max)}
		} else if resource == unix.RLIMIT_RSS {
			limit.Cur = uint64(t)
		}
		limits = append(limits, [3]uint64{uint64(resource), limit.Cur, limit.Max})
	}
	return limits
}

// Pids lists the workload's processes.
func Pids() []int {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1)
	return workloadPids(names)
}

// workloadPids leaves out the guest, and also 0, as which gVisor lists a process
// that ends meanwhile. A signal to 0 would go to the guest's own group.
func workloadPids(names []string) []int {
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && pid > 0 && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// trees groups the workload's processes by tag.
func trees() map[Tag][]int {
	found := map[Tag][]int{}
	for _, pid := range Pids() {
		if value, ok := tagOf(pid); ok {
			found[Tag(value)] = append(found[Tag(value)], pid)
		}
	}
	return found
}

func tagOf(pid int) (uint64, bool) {
	if limits, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits"); err == nil {
		return numberAfter(limits, "Max resident set")
	}
	// gVisor has no such file. There the guest has the capability that this call needs.
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit)
	return limit.Cur, err == nil && limit.Cur != unix.RLIM_INFINITY
}

// numberAfter parses the number that follows label in a kernel's text file.
func numberAfter(text []byte, label string) (uint64, bool) {
	_, rest, _ := bytes.Cut(text, []byte(label))
	for field := range bytes.FieldsSeq(rest) {
		value, err := strconv.ParseUint(string(field), 10, 64)
		return value, err == nil
	}
	return 0, false
}

// killTimeout bounds the wait for killed processes, which must get their turn
// on a throttled CPU to die.
const killTimeout = 5 * time.Second

// kill ends every process with the tag but the spared, and waits until they are gone. It stops
// them all first: a fork loop would refill the places that killing frees.
func (t Tag) kill(spared ...int) {
	deadline := time.Now().Add(killTimeout)
	stopped := map[int]bool{}
	// When a process ends while another of its group is stopped, gVisor sends SIGHUP to the whole group,
	// and so to a spared shell. There, only what survives a second of plain killing is stopped.
	stopFrom := time.Now()
	if len(spared) > 0 && underGVisor() {
		stopFrom = stopFrom.Add(time.Second)
	}
	for pause := time.Millisecond; ; {
		members := slices.DeleteFunc(trees()[t], func(pid int) bool { return slices.Contains(spared, pid) })
		settled := true
		for _, pid := range members {
			if !stopped[pid] && !time.Now().Before(stopFrom) {
				_ = unix.Kill(pid, unix.SIGSTOP)
				stopped[pid], settled = true, false
			}
		}
		late := time.Now().After(deadline)
		if !settled && !late {
			continue
		}
		for _, pid := range members {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		// A spared shell may not reap its children before its next command.
		if len(spared) > 0 {
			members = slices.DeleteFunc(members, isZombie)
		}
		if len(members) == 0 || late {
			return
		}
		time.Sleep(pause)
		pause = min(2*pause, 50*time.Millisecond)
	}
}

func underGVisor() bool {
	_, err := os.Stat("/proc/self/limits")
	return err != nil
}

func isZombie(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	return bytes.Contains(status, []byte("\nState:\tZ"))
}

// KillTree ends the process and all that it started.
func (p *Process) KillTree() {
	p.Signal(unix.SIGSTOP)
	p.tag.kill()
	_ = unix.Kill(-p.pid, unix.SIGKILL) // for members of the group that changed the limit
}

// SignalSession signals every process in the session that a process leads.
func SignalSession(leader int, signal unix.Signal) {
	for _, pid := range Pids() {
		if session, err := unix.Getsid(pid); err == nil && session == leader {
			_ = unix.Kill(pid, signal)
		}
	}
}

// KillLeftovers is KillTree for a process that has ended, whose id may be another's.
func (p *Process) KillLeftovers() { p.tag.kill() }

// KillLargestLeftover ends the largest tree if its command has finished, and
// returns how many processes that was. It is the counterpart of the kernel's
// OOM killer for the process limit: without it, a fork loop in the background
// would leave no room for the command that could stop it.
func (s *Spawner) KillLargestLeftover() int {
	largest, processes := largestTree()
	if processes == 0 || s.running(largest) {
		return 0
	}
	s.mu.Lock()
	leaders := slices.Collect(maps.Keys(s.waiting)) // a session's shell keeps the tag of its last command
	s.mu.Unlock()
	largest.kill(leaders...)
	return processes
}

// largestTree returns the one with the most threads.
func largestTree() (largest Tag, processes int) {
	most := 0
	for t, pids := range trees() {
		threads := 0
		for _, pid := range pids {
			threads += Threads(pid)
		}
		if threads > most {
			largest, most, processes = t, threads, len(pids)
		}
	}
	return largest, processes
}

func (s *Spawner) running(t Tag) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, process := range s.waiting {
		if process.tag == t || process.onLoan == t {
			return true
		}
	}
	return false
}
