//go:build linux

package proc

import (
	"slices"

	"golang.org/x/sys/unix"
)

// ulimitUnit is how many bytes of RLIMIT_RSS one unit of `ulimit -m` stands for.
const ulimitUnit = 1024

// Lend returns a new tag for a shell to give itself, so that the processes of its next command differ from
// those of the earlier ones. They count as a running command until EndLoan.
func (s *Spawner) Lend(shell *Process) Tag {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTag = (s.lastTag - 1) &^ (ulimitUnit - 1)
	shell.loans, shell.onLoan = append(shell.loans, s.lastTag), s.lastTag
	return s.lastTag
}

// CountAsLoan has KillWithLoans end a process too, which was started in place of a shell's command.
func (s *Spawner) CountAsLoan(shell, process *Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shell.loans = append(shell.loans, process.tag)
}

// EndLoan says that a shell's command has ended.
func (s *Spawner) EndLoan(shell *Process) {
	const pruneEvery = 1024
	s.mu.Lock()
	defer s.mu.Unlock()
	shell.onLoan = 0
	if len(shell.loans)%pruneEvery == 0 {
		shell.loans = inUse(shell.loans)
	}
}

func inUse(tags []Tag) []Tag {
	all := trees()
	return slices.DeleteFunc(tags, func(t Tag) bool { return all[t] == nil })
}

// KillWithLoans ends a shell, and all that its commands started.
func (s *Spawner) KillWithLoans(shell *Process) {
	shell.Signal(unix.SIGKILL)
	s.mu.Lock()
	tags := append(slices.Clone(shell.loans), shell.tag)
	s.mu.Unlock()
	for _, t := range inUse(tags) {
		t.kill()
	}
}

// Ulimit returns the argument of `ulimit -m` that sets a tag from Lend.
func (t Tag) Ulimit() uint64 { return uint64(t) / ulimitUnit }

// Kill ends every process with the tag, but for the shell that it was lent to.
func (t Tag) Kill(shell *Process) { t.kill(shell.pid) }

// KillUntagged ends the members of a shell's process group that have shed their tags, as `ulimit -m` does.
// Nothing says which command started those.
func (s *Spawner) KillUntagged(shell *Process) {
	s.mu.Lock()
	tags := append(slices.Clone(shell.loans), shell.tag)
	s.mu.Unlock()
	for _, pid := range Pids() {
		if group, err := unix.Getpgid(pid); err != nil || group != shell.pid || pid == shell.pid {
			continue
		}
		if tag, _ := tagOf(pid); !slices.Contains(tags, Tag(tag)) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// Signal signals every process with the tag, but for the shell that it was lent to.
func (t Tag) Signal(signal unix.Signal, shell *Process) {
	for _, pid := range trees()[t] {
		if pid != shell.pid {
			_ = unix.Kill(pid, signal)
		}
	}
}

// SignalAlone is Signal for the process, and not its group.
func (p *Process) SignalAlone(signal unix.Signal) {
	select {
	case <-p.done:
	default:
		_ = unix.Kill(p.pid, signal)
	}
}
