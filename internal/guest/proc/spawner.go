//go:build linux

// Package proc starts, reaps, measures and kills the workload's processes. Where no cgroup enforces the limit
// on memory or on processes, it does so by polling.
package proc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A Spawner starts every process from one thread, whose cgroups and namespaces
// they inherit, and is the only caller of wait4, since a second would steal
// exit codes.
type Spawner struct {
	work chan func()
	attr syscall.SysProcAttr
	// spawned wakes the reaper when it ran out of children.
	spawned chan struct{}
	thread  int
	// oomScore is set in a container, where the guest shares its cgroup with the workload.
	oomScore *oomScore
	freezer  freezer

	mu      sync.Mutex
	waiting map[int]*Process
	lastTag Tag
	busy    bool
	// started is signalled when busy becomes true.
	started sync.Cond
}

// A Process is the first process of a command, and the leader of its session.
type Process struct {
	pid int
	tag Tag
	// Warm says that it was adopted from a warm parent.
	Warm   bool
	done   chan struct{}
	status unix.WaitStatus
	// loans are the tags that were lent to a shell, and onLoan is that of its running command. Spawner.mu
	// guards them.
	loans  []Tag
	onLoan Tag
}

// NewSpawner runs prepare on the thread that will start processes. The main
// goroutine must be locked to the main thread, so that this is another.
func NewSpawner(prepare func() error) (*Spawner, error) {
	firstTag, err := highestTag()
	if err != nil {
		return nil, err
	}
	s := &Spawner{
		work:    make(chan func()),
		attr:    syscall.SysProcAttr{Setsid: true},
		spawned: make(chan struct{}, 1),
		waiting: map[int]*Process{},
		lastTag: firstTag,
	}
	s.started.L = &s.mu
	go func() {
		// The runtime never clones a new thread from a locked one, so the
		// workload's process limit cannot make it abort.
		runtime.LockOSThread()
		for job := range s.work {
			job()
		}
	}()
	go s.reap()
	return s, s.run(func() error {
		s.thread = unix.Gettid()
		return prepare()
	})
}

// Thread returns the id of the thread that starts processes.
func (s *Spawner) Thread() int { return s.thread }

// onThread runs job on the spawning thread. It first raises GOMAXPROCS to 2, which keeps the guest answering
// while that thread is blocked in a fork or throttled by the workload's CPU limit. An idle guest is cheaper
// with 1.
func (s *Spawner) onThread(job func() error) error {
	runtime.GOMAXPROCS(2)
	return s.run(job)
}

func (s *Spawner) run(job func() error) error {
	result := make(chan error, 1)
	s.work <- func() { result <- job() }
	return <-result
}

// RunAs gives processes this user and group. Call it before the first Start.
func (s *Spawner) RunAs(id uint32) {
	s.attr.Credential = &syscall.Credential{Uid: id, Gid: id}
}

// CloneInto starts processes in a cgroup v2 directory, which they see as the
// root of their cgroup namespace. Call it before the first Start.
func (s *Spawner) CloneInto(dir string) error {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open the cgroup %s: %w", dir, err)
	}
	s.attr.UseCgroupFD, s.attr.CgroupFD, s.attr.Cloneflags = true, fd, unix.CLONE_NEWCGROUP
	return nil
}

// A Program is what to start.
type Program struct {
	Path      string
	Argv, Env []string
	Dir       string
	// OpenDir, unless nil, is Dir, opened. The process enters that, whatever the path leads to by then.
	OpenDir *os.File
	// Files become descriptors 0, 1, 2 and so on.
	Files []*os.File
	// Terminal makes descriptor 0 the controlling terminal.
	Terminal bool
	// User, unless nil, replaces the one given to RunAs.
	User *syscall.Credential
}

// Start starts a program in a session of its own.
func (s *Spawner) Start(program Program) (*Process, error) {
	process := &Process{done: make(chan struct{})}
	var files []uintptr
	for _, file := range program.Files {
		files = append(files, file.Fd())
	}
	defer runtime.KeepAlive(program.Files)
	if program.OpenDir != nil {
		program.Dir = wire.FDPath(program.OpenDir) // ForkExec has no fchdir
		defer runtime.KeepAlive(program.OpenDir)
	}
	err := s.onThread(func() (err error) {
		// Held across the fork, so that the reaper finds even a process that ends at once.
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lastTag--
		process.tag = s.lastTag
		if err := process.tag.setForChildren(); err != nil {
			return err
		}
		attr := s.attr
		attr.Setctty, attr.Credential = program.Terminal, cmp.Or(program.User, attr.Credential)
		process.pid, err = s.oomScore.forkWithRaisedScore(func() (int, error) {
			return syscall.ForkExec(program.Path, program.Argv,
				&syscall.ProcAttr{Dir: program.Dir, Env: program.Env, Files: files, Sys: &attr})
		})
		if err == nil {
			s.waiting[process.pid], s.busy = process, true
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.wakeReaper()
	return process, nil
}

// NewTag returns a tag for a process that is to be adopted.
func (s *Spawner) NewTag() Tag {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTag--
	return s.lastTag
}

// Adopt tracks a process that was reparented to the guest as if the spawner had started it, if check passes.
// check must show it to be the guest's child, and not yet reaped.
func (s *Spawner) Adopt(pid int, tag Tag, check func() error) (*Process, error) {
	defer s.wakeReaper() // for one that fails too
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting[pid] != nil {
		return nil, unix.EEXIST
	}
	if err := check(); err != nil {
		return nil, err
	}
	s.waiting[pid], s.busy = &Process{pid: pid, tag: tag, Warm: true, done: make(chan struct{})}, true
	return s.waiting[pid], nil
}

// wakeReaper comes after each start.
func (s *Spawner) wakeReaper() {
	s.started.Broadcast()
	select {
	case s.spawned <- struct{}{}:
	default:
	}
}

// reap collects every child, the orphans that PID 1 inherits included.
func (s *Spawner) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if err == nil && status.Stopped() {
			// A child asked to be traced. Left so, it would never run again.
			go s.onThread(func() error { return unix.PtraceDetach(pid) }) //nolint:errcheck // it may be dead by then
			continue
		}
		childless := errors.Is(err, unix.ECHILD)
		s.mu.Lock()
		if process := s.waiting[pid]; process != nil {
			delete(s.waiting, pid)
			process.status = status
			close(process.done)
		}
		s.busy = !childless || len(s.waiting) > 0
		s.mu.Unlock()
		if childless {
			<-s.spawned
		}
	}
}

// Busy reports whether the workload has any process.
func (s *Spawner) Busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busy
}

// awaitBusy waits until the workload has a process.
func (s *Spawner) awaitBusy() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.busy {
		s.started.Wait()
	}
}

// KillAll ends every process of the workload, which are all that PID 1 can see.
func (s *Spawner) KillAll() {
	switch {
	case unix.Getpid() != 1:
	case s.oomScore != nil:
		killAllButExternal()
	default:
		_ = unix.Kill(-1, unix.SIGKILL)
	}
}

// Pid returns the process's id, as the workload sees it.
func (p *Process) Pid() int { return p.pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the process, and returns its code as a shell would.
func (p *Process) ExitCode() int {
	<-p.done
	if p.status.Signaled() {
		return 128 + int(p.status.Signal())
	}
	return p.status.ExitStatus()
}

// KilledBy waits for the process, and returns the signal that ended it, or 0.
func (p *Process) KilledBy() unix.Signal {
	<-p.done
	return max(0, p.status.Signal())
}

// Signal signals the process group, unless the process has ended and its id
// may be another's.
func (p *Process) Signal(signal unix.Signal) {
	select {
	case <-p.done:
	default:
		_ = unix.Kill(-p.pid, signal)
	}
}
