package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// helperCapabilities carry over a helper's exec. They hold only in its new user namespace.
var helperCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH,
	unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_NET_ADMIN,
	unix.CAP_SETFCAP, unix.CAP_SETGID, unix.CAP_SETPCAP, unix.CAP_SETUID,
	unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_SYS_RESOURCE,
}

const (
	bootTimeout = 2 * time.Minute
	exitTimeout = 2 * time.Second
	// killTimeout bounds the wait for a killed guest. PID 1 cannot finish exiting until every process in its
	// namespace is reaped, and a hostile warm parent could leave a child unreaped.
	killTimeout = 20 * time.Second
	// hangUpTimeout is how long a dying process may take from losing its files in /proc to closing its channel.
	hangUpTimeout = 200 * time.Millisecond
	// guestTimerSlack calms the Go runtime, whose monitor thread would otherwise
	// wake every 70 microseconds for most of a short sandbox's life.
	guestTimerSlack = 500 * time.Microsecond
)

// A helper is a template or a mounter: the guest's program, in user and mount namespaces of its own.
type helper struct {
	wire.Channel
	process *os.Process
	// ended is closed by stop.
	ended chan struct{}
}

// startHelper starts one in the role that arg names, and in any further new namespaces. mapIDs must follow.
func (b *backend) startHelper(arg string, namespaces uintptr) (helper, error) {
	channel, theirs, err := wire.NewChannel()
	if err != nil {
		return helper{}, err
	}
	defer theirs.Close()
	attr := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | namespaces | wire.Vfork,
		AmbientCaps: helperCapabilities,
		Setsid:      true, // away from the user's terminal
	}
	if b.guests != nil {
		attr.UseCgroupFD, attr.CgroupFD = true, int(b.guests.Fd())
	}
	// The runtime opens /dev/null for the standard streams that are left closed.
	files := []*os.File{wire.ChannelFD: theirs, wire.ProgramFD: b.guest}
	process, err := startWithSlack("/proc"+wire.ProgramLink, []string{"spaces-guest", arg},
		&os.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=1"}, Files: files, Sys: attr})
	if err != nil {
		_ = channel.Close()
		return helper{}, fmt.Errorf("start a %s in new namespaces: %w", arg, err)
	}
	return helper{channel, process, make(chan struct{})}, nil
}

// mapIDs stops the helper if it fails.
func (h helper) mapIDs(ids idMaps) error {
	if err := ids.applyTo(h.process.Pid); err != nil {
		return h.abort(fmt.Errorf("map the user ids of a new namespace: %w", err))
	}
	return nil
}

// abort stops a helper that could not be set up, and returns the cause. The files in /proc of one that was killed
// fail in many ways, so then the cause is ESRCH instead of err.
func (h helper) abort(err error) error {
	defer h.stop()
	if h.hangsUpWithin(hangUpTimeout) {
		return fmt.Errorf("set up a helper process: %w", unix.ESRCH)
	}
	return err
}

func (h helper) hangsUpWithin(timeout time.Duration) bool { return pollWithin(h.File, 0, timeout) }

func (b *backend) startMounter(ids idMaps) (helper, error) {
	started, err := b.startHelper(wire.MounterArg, 0)
	if err == nil {
		err = started.mapIDs(ids)
	}
	return started, err
}

// startWithSlack starts a process whose timers may be late by guestTimerSlack.
// It has to inherit that, to have it before the runtime makes its first threads.
func startWithSlack(path string, argv []string, attr *os.ProcAttr) (*os.Process, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(guestTimerSlack.Nanoseconds()), 0, 0, 0); err != nil {
		return nil, err
	}
	const inherited = 0
	defer unix.Prctl(unix.PR_SET_TIMERSLACK, inherited, 0, 0, 0) //nolint:errcheck // it just worked
	return os.StartProcess(path, argv, attr)
}

func (h helper) stop() {
	_, _ = h.process.Kill(), h.Close() // it may have ended already
	_, _ = h.process.Wait()
	close(h.ended)
}

// await waits for the reply to a message. A channel is of no more use after ctx has cut that short.
func await(ctx context.Context, channel wire.Channel) ([]*os.File, error) {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	disarm := context.AfterFunc(ctx, func() { _ = channel.SetDeadline(time.Now()) })
	files, err := channel.Await()
	if !disarm() {
		wire.CloseFiles(files...)
		return nil, fmt.Errorf("wait for the sandbox: %w", context.Cause(ctx))
	}
	return files, err
}

// A process is a child of a template, held by its pidfd. The zero value stands for none.
type process struct{ pidfd *os.File }

func (p process) exitsWithin(timeout time.Duration) bool {
	return pollWithin(p.pidfd, unix.POLLIN, timeout)
}

// pollWithin reports whether the file has one of the events, or hangs up, within the timeout.
func pollWithin(file *os.File, events int16, timeout time.Duration) bool {
	for deadline := time.Now().Add(timeout); ; {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: events}},
			int(max(0, time.Until(deadline).Milliseconds())))
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// end gives the process that long to end by itself, kills it, and reports whether
// it has gone. For a guest, every process of its pid namespace has gone by then.
func (p process) end(grace time.Duration) (gone bool) {
	if p.pidfd == nil {
		return true
	}
	defer p.pidfd.Close()
	if grace > 0 && p.exitsWithin(grace) {
		return true
	}
	_ = unix.PidfdSendSignal(int(p.pidfd.Fd()), unix.SIGKILL, nil, 0) // it may have ended already
	return p.exitsWithin(killTimeout)
}
