//go:build linux

package proc

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A freeze uses SIGSTOP, which needs no freezer cgroup and so works on every backend and for any user. That has
// two costs. A parent can see its child stop, and a shell then takes the terminal from its foreground job: so
// parents stop first, and continue last. And a timer or a descriptor can deliver SIGCONT with no process running:
// so a freeze that is to last is watched.
const (
	// orderTimeout bounds the attempt to stop parents first, and stillTimeout the wait for all to have stopped.
	orderTimeout, stillTimeout = 2 * time.Second, 3 * time.Second
	frozenPollInterval         = 250 * time.Millisecond
	// maxRestops allows for what a kill by a limit, or the end of slow I/O, sets off in a frozen workload.
	maxRestops = 3
)

// The ways in which a watched freeze fails.
var (
	ErrNotStill = errors.New("its processes would not stay stopped")
	ErrRanOn    = errors.New("its processes kept waking while it was frozen, and were ended")
)

// A freezer counts the freezes in force.
type freezer struct {
	mu    sync.Mutex
	holds int
	// stoppedBefore are the processes that the first of them found stopped.
	stoppedBefore map[int]bool
}

// Freeze stops the workload's processes until every freeze is released. Those that were stopped before stay so.
func (s *Spawner) Freeze() (release func()) {
	if unix.Getpid() != 1 {
		return func() {}
	}
	f := &s.freezer
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holds++
	if f.holds == 1 {
		f.stoppedBefore = map[int]bool{}
		for _, each := range workloadTasks() {
			f.stoppedBefore[each.pid] = each.state == 'T'
		}
		s.stopParentsFirst()
	}
	s.stopAll()
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.holds--
		if f.holds == 0 {
			continueChildrenFirst(f.stoppedBefore)
		}
	}
}

// FreezeUntil keeps the workload frozen until done is closed, and calls frozen once nothing in it runs. If that
// moment does not come it returns ErrNotStill, and the processes go on. If they keep waking later, it kills them
// and returns ErrRanOn.
func (s *Spawner) FreezeUntil(done <-chan struct{}, frozen func()) error {
	defer s.Freeze()()
	still, ok := s.awaitStill()
	if !ok {
		return ErrNotStill
	}
	frozen()
	for restops := 0; ; {
		select {
		case <-done:
			return nil
		case <-time.After(frozenPollInterval):
		}
		if maps.Equal(still, progressOf(workloadTasks())) {
			continue
		}
		restops++
		if restops <= maxRestops {
			if still, ok = s.awaitStill(); ok {
				continue
			}
		}
		s.KillAll()
		return ErrRanOn
	}
}

// stopParentsFirst signals a process only once all the threads of its parent have stopped.
func (s *Spawner) stopParentsFirst() {
	deadline := time.Now().Add(orderTimeout)
	for pause := 100 * time.Microsecond; time.Now().Before(deadline); pause = min(2*pause, 10*time.Millisecond) {
		running := runningAmong(workloadTasks())
		if len(running) == 0 {
			return
		}
		byGroup := underGVisor()
		s.signalOnThread(func() {
			for _, each := range running {
				if _, parentRuns := running[each.parent]; !parentRuns {
					_ = unix.Kill(each.target(byGroup), unix.SIGSTOP)
				}
			}
		})
		time.Sleep(pause)
	}
}

// stopAll is one system call, which no fork loop can outrun.
func (s *Spawner) stopAll() {
	s.signalOnThread(func() { _ = unix.Kill(-1, unix.SIGSTOP) })
	for _, each := range allTasks() {
		if each.external { // it carries the connection that will end the freeze
			_ = unix.Kill(each.pid, unix.SIGCONT)
		}
	}
}

// signalOnThread keeps a child from being stopped between vfork and exec, which would block the guest.
func (s *Spawner) signalOnThread(send func()) {
	_ = s.onThread(func() error {
		send()
		return nil
	})
}

// awaitStill stops the workload until two looks in a row find it stopped and unchanged.
func (s *Spawner) awaitStill() (still map[int]progress, ok bool) {
	for deadline := time.Now().Add(stillTimeout); ; time.Sleep(10 * time.Millisecond) {
		tasks := workloadTasks()
		now := progressOf(tasks)
		switch {
		case len(runningAmong(tasks)) > 0:
			s.stopAll()
			now = nil
		case still != nil && maps.Equal(still, now):
			return still, true
		}
		if still = now; time.Now().After(deadline) {
			return nil, false
		}
	}
}

func continueChildrenFirst(stayStopped map[int]bool) {
	tasks := workloadTasks()
	splitGroups := map[int]bool{}
	for _, each := range tasks {
		splitGroups[each.group] = splitGroups[each.group] || stayStopped[each.pid]
	}
	var targets []int
	byGroup := underGVisor()
	for _, each := range tasks {
		target := each.target(byGroup && !splitGroups[each.group])
		if !stayStopped[each.pid] && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	for _, target := range slices.Backward(targets) {
		_ = unix.Kill(target, unix.SIGCONT)
	}
}
