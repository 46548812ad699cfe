//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/guest/session"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Exit codes, as timeout(1) and shells give them.
const (
	codeTimedOut    = 124
	codeCannotRun   = 126
	codeNotFound    = 127
	codeKilled      = 128 + int(unix.SIGKILL)
	codeFileTooLong = 128 + int(unix.SIGXFSZ)
)

// exec runs a command until its own process exits, or the host disconnects. It does not wait for the pipes to
// close, since a background child may keep them open.
func (g *guest) exec(stream *wire.Stream, command wire.Command, hostLeft <-chan struct{}) (wire.Exit, error) {
	user, err := g.account(command.User)
	if err != nil {
		return wire.Exit{}, err
	}
	if err := g.inherit(user, &command); err != nil {
		return wire.Exit{}, err
	}
	stdout, stderr := stream.Writer(wire.KindData), stream.Writer(wire.KindStderr)
	if killed := g.reclaimResources(); killed > 0 {
		fmt.Fprintf(stderr,
			"spaces: killed %d background processes of an earlier command, which had used up the process limit\n",
			killed)
	}
	oomKills, started := g.cgroup.OOMKills(), time.Now()
	// If no other command overlaps this one, any OOM kill meanwhile is its own.
	sequence, alone := g.started.Add(1), !g.spawner.Busy()
	spec := proctable.Spec{
		ProcessCall: wire.ProcessCall{ID: jobID(command.ID)},
		Stdout:      stdout, Stderr: stderr, HasStdin: command.HasStdin, Owner: user,
		Launch: g.launcher(user, command, false, nil), // a fork of a warm parent, a direct exec, or bash
	}
	var inSession session.Begun
	if command.Session != nil {
		spec.Begin = func() (_ proctable.Process, _ proctable.Streams, err error) {
			inSession, err = g.beginInSession(user, command)
			return inSession.Process, inSession.Streams, err
		}
	}
	job, err := g.jobs.Start(spec)
	if unrunnable, ok := errors.AsType[*unrunnableError](err); ok {
		fmt.Fprintln(stderr, unrunnable)
		return wire.Exit{Code: unrunnable.code}, nil
	}
	if err != nil {
		return wire.Exit{}, err
	}
	defer g.jobs.Forget(job)
	if command.HasStdin {
		go copyStdin(job.Stdin, stream.Reader())
	}

	var timeout <-chan time.Time
	if command.Timeout > 0 {
		timeout = time.After(command.Timeout)
	}
	timedOut := false
	select {
	case <-job.Exited():
	case <-timeout:
		job.Kill()
		timedOut = true
	case <-hostLeft:
		job.Kill()
		return wire.Exit{}, net.ErrClosed
	}
	exit := job.Wait()
	exit.TimedOut = timedOut
	if command.Session != nil {
		exit.NewSession, exit.SessionEnded = inSession.Fresh, inSession.ShellEnded()
	}
	if timedOut {
		exit.Code = codeTimedOut
	}
	if killed := g.processLimiter.Killed(); killed > 0 {
		fmt.Fprintf(stderr, "spaces: killed %d processes, which had passed the process limit\n", killed)
	}

	// The victim may be any of the command's processes, so its exit code does not tell.
	if g.cgroup.OOMKills() > oomKills {
		exit.OutOfMemory = exit.Code != 0 || g.started.Load() == sequence && alone
		proc.RemoveUnusedIPC(g.spawner.Busy())
	}
	exit.DiskFull = g.disk.Full(started, exit.Code != 0) || (exit.Code == codeFileTooLong && g.workload.WatchDisk > 0)
	return exit, nil
}

func jobID(command uint64) string { return "exec-" + strconv.FormatUint(command, 10) }

func (g *guest) signal(interrupt wire.Interrupt) error {
	job, err := g.jobs.Find(jobID(interrupt.ID))
	if err != nil {
		return err
	}
	return job.Signal(unix.Signal(interrupt.Signal))
}

// reclaimResources runs before a start. Near the process limit it kills the largest tree that a finished
// command left behind, and returns how many processes that was.
func (g *guest) reclaimResources() (killed int) {
	if g.cgroup.NearProcessLimit() {
		killed = g.spawner.KillLargestLeftover()
	}
	g.disk.Available() // updates RLIMIT_FSIZE for the command, since file calls may have freed space
	return killed
}

// copyStdin closes stdin only after a KindEnd frame. If the stream breaks first the host kills the command,
// which must not see EOF and take part of its input for the whole.
func copyStdin(stdin io.WriteCloser, input io.Reader) {
	if _, err := io.Copy(stdin, input); err == nil {
		_ = stdin.Close()
	}
}
