//go:build linux

package proctable

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// exitTimeout bounds the wait for a killed process that the kernel does not let go.
	exitTimeout  = 5 * time.Second
	ctrlC, ctrlD = 3, 4
)

// A Process is what a job runs: a proc.Process, or a command in a session's shell.
type Process interface {
	Done() <-chan struct{}
	ExitCode() int
	Signal(unix.Signal)
	KillTree()
	KillLeftovers()
}

// A Job is one process with its output. Its methods may run at once.
type Job struct {
	Streams
	process  Process
	detached bool
	// done is closed when info.Exit is set, and abandoned when a kill did not end the process.
	done, abandoned chan struct{}
	abandon         sync.Once
	writeMu         sync.Mutex
	// midLine says that the input so far ends in an unfinished line. writeMu guards it.
	midLine bool

	mu   sync.Mutex
	info wire.ProcessInfo
	// stderr is empty unless the job keeps it apart.
	output, stderr ring
	// newOutput is made by a reader that has to wait, and closed by the next output.
	newOutput chan struct{}
}

// Info describes the job as it is now.
func (j *Job) Info() wire.ProcessInfo {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.info
}

func (j *Job) ended() bool { return j.Info().Exit != nil }

// Exited is closed when the job's own process has ended.
func (j *Job) Exited() <-chan struct{} { return j.process.Done() }

// Wait returns how the job ended, once all its output has been passed on.
func (j *Job) Wait() wire.Exit {
	<-j.done
	return *j.Info().Exit
}

// A ringWriter puts a detached job's output in one of its rings.
type ringWriter struct {
	*Job
	ring *ring
}

func (j ringWriter) Write(data []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ring.add(data)
	j.info.Printed, j.info.PrintedStderr = j.output.total, j.stderr.total
	if j.newOutput != nil {
		close(j.newOutput)
		j.newOutput = nil
	}
	return len(data), nil
}

// collect passes on the output until the job's own process ends.
func (j *Job) collect(spec Spec) {
	finish := []func(){Relay(j.Stdout, j.info.Terminal, spec.Stdout)}
	if j.Stderr != nil {
		finish = append(finish, Relay(j.Stderr, false, spec.Stderr))
	}
	exit := &wire.Exit{Code: 128 + int(unix.SIGKILL), Warm: j.info.Warm}
	select {
	case <-j.process.Done():
		exit.Code = j.process.ExitCode()
	case <-j.abandoned:
	}
	exit.Duration = time.Since(j.info.Started)
	for _, each := range finish {
		each()
	}
	if spec.Ended != nil {
		spec.Ended(exit)
	}
	j.mu.Lock()
	j.info.Exit = exit
	j.mu.Unlock()
	close(j.done)
	_ = j.Stdin.Close() // which hangs up a terminal
}

// Read passes the buffered output that a wire.ReadProcess call asks for to send, and returns the job's state at
// the end of that. With Follow it goes on until the job ends or stop closes.
func (j *Job) Read(
	call wire.ProcessCall, stop <-chan struct{}, send func(data []byte, dropped int64) error,
) (wire.ProcessInfo, error) {
	from, follow, kept := call.From, call.Follow, &j.output
	if call.Stderr {
		kept = &j.stderr
	}
	most := wire.KeptOutput
	if follow {
		most = wire.ChunkSize // all that a stalled reader holds
	}
	for {
		j.mu.Lock()
		data, dropped := kept.read(from, most)
		if j.newOutput == nil {
			j.newOutput = make(chan struct{})
		}
		info, grown, printed := j.info, j.newOutput, kept.total
		j.mu.Unlock()

		from += dropped + int64(len(data))
		if err := send(data, dropped); err != nil || !follow || info.Exit != nil && from >= printed {
			return info, err
		}
		if from < printed {
			continue
		}
		select {
		case <-grown:
		case <-j.done:
		case <-stop:
			return info, io.ErrClosedPipe
		}
	}
}

// Write returns how much of data the job took within wire.InputTimeout.
func (j *Job) Write(data []byte, thenClose bool) (int, error) {
	deadline := time.Now().Add(wire.InputTimeout)
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	if err := j.checkRunning(); err != nil {
		return 0, err
	}
	size := len(data)
	if thenClose && j.info.Terminal {
		// After an unfinished line, the first Ctrl-D only hands that over.
		if j.endsMidLine(data) && isCanonicalMode(j.Stdin) {
			data = append(data, ctrlD)
		}
		data = append(data, ctrlD)
	}
	_ = j.Stdin.SetWriteDeadline(deadline)
	n, err := j.Stdin.Write(data)
	j.midLine = j.endsMidLine(data[:n])
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) && n < size:
		return n, nil
	case errors.Is(err, os.ErrDeadlineExceeded) && len(data) > size:
		return size, &wire.Error{
			Reason: wire.Exhausted,
			Message: fmt.Sprintf(
				"the terminal of process %s took the data, but has no room for Ctrl-D; close it later", j.info.ID),
		}
	case err != nil && len(data) > 0:
		return n, &wire.Error{
			Reason:  wire.Ended,
			Message: fmt.Sprintf("the input of process %s is closed; start a new process to send more", j.info.ID),
		}
	case thenClose && !j.info.Terminal:
		_ = j.Stdin.Close() // it may be repeated
	}
	return size, nil
}

func (j *Job) endsMidLine(typed []byte) bool {
	if len(typed) == 0 {
		return j.midLine
	}
	return !slices.Contains([]byte{'\n', '\r', ctrlC, ctrlD}, typed[len(typed)-1])
}

func (j *Job) checkRunning() error {
	if exit := j.Info().Exit; exit != nil {
		return &wire.Error{
			Reason: wire.Ended,
			Message: fmt.Sprintf("process %s has ended with exit code %d; its output can still be read",
				j.info.ID, exit.Code),
		}
	}
	return nil
}

// Signal signals the job's process group. SIGKILL reaches all that it started.
func (j *Job) Signal(signal unix.Signal) error {
	err := j.checkRunning()
	switch {
	case err != nil:
	case signal == unix.SIGKILL:
		j.Kill()
	default:
		j.process.Signal(signal)
	}
	return err
}

// Kill ends the job with all that it started.
func (j *Job) Kill() {
	select {
	case <-j.process.Done():
		j.process.KillLeftovers()
	default:
		j.process.KillTree()
	}
	select {
	case <-j.process.Done():
	case <-time.After(exitTimeout):
		j.abandon.Do(func() { close(j.abandoned) })
	}
	if j.detached { // an attached job is done only once its reader, which may be slow, has all the output
		<-j.done
	}
}

// Resize changes the size of the job's terminal, which signals its foreground.
func (j *Job) Resize(cols, rows uint16) error {
	if !j.info.Terminal {
		return fmt.Errorf("process %s has no terminal to resize; start it with pty", j.info.ID)
	}
	err := j.checkRunning()
	if err != nil {
		return err
	}
	withDescriptor(j.Stdout, func(fd int) {
		err = setSize(fd, cols, rows)
		// gVisor neither signals the foreground nor tells which group that is.
		if _, unknown := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); unknown != nil {
			proc.SignalSession(j.info.Pid, unix.SIGWINCH)
		}
	})
	return err
}
