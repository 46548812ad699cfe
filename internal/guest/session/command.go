//go:build linux

package session

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// interruptTimeout is how long a shell gets to leave a killed command, before it is killed too.
	interruptTimeout = 3 * time.Second
	codeKilled       = 128 + int(unix.SIGKILL)
)

// A Command runs in a session's shell. It is a proctable.Process.
type Command struct {
	shell  *shell
	tag    proc.Tag
	script script
	// interrupted and killed are messages to supervise.
	interrupted, killed chan struct{}
	kill                sync.Once
	// done is closed once code is set.
	done chan struct{}
	code int
}

// begin has the shell run a request. Unless it fails, it calls ended once the shell can take another.
func (sh *shell) begin(request wire.Command, fresh bool, ended func()) (*Command, proctable.Streams, error) {
	c := &Command{
		shell: sh, tag: sh.spawner.Lend(sh.process),
		interrupted: make(chan struct{}), killed: make(chan struct{}), done: make(chan struct{}),
	}
	var streams proctable.Streams
	err := sh.account.Do(func() (err error) {
		streams, err = c.script.create(func(path string) string { return sh.scriptText(request, c.tag, path, fresh) })
		if err == nil && request.HasStdin {
			streams.Stdin, err = sh.openInput()
		}
		return err
	})
	cleanUp := func() {
		wire.CloseFiles(streams.Stdin)
		_ = sh.account.Do(c.script.remove) // the workload may have taken the files away
		sh.spawner.EndLoan(sh.process)
	}
	if err != nil {
		cleanUp()
		wire.CloseFiles(streams.Stdout, streams.Stderr)
		return nil, proctable.Streams{}, &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(
			"cannot pass the command to session %q: %v; if %s is full, free it with a command that has no session",
			request.Session.Name, err, scriptRoot)}
	}
	sh.env = request.Env
	sh.run(c.script.path)
	go func() {
		c.code = c.supervise()
		cleanUp()
		ended()
		close(c.done)
	}()
	return c, streams, nil
}

// supervise returns the command's exit code once it has ended.
func (c *Command) supervise() int {
	sh := c.shell
	for {
		select {
		case r := <-sh.replies:
			if sh.answers(r) {
				return sh.status
			}
		case <-sh.process.Done(): // by exit or exec, say
			return sh.process.ExitCode()
		case <-c.interrupted:
			// As Ctrl-C does. dash then drops the input that it has read, and with it the question.
			sh.process.SignalAlone(unix.SIGINT)
			c.tag.Signal(unix.SIGINT, sh.process)
			sh.repeat("\n")
		case <-c.killed:
			c.unwind()
			sh.status = codeKilled
			return codeKilled
		}
	}
}

// unwind kills the command's processes, and brings the shell back to its prompt or else kills that too.
func (c *Command) unwind() {
	sh := c.shell
	_ = sh.account.Do(func() error { return os.Remove(c.script.path) }) // in case the shell has not got to it
	if !sh.bash {
		// BusyBox jumps out of its SIGINT handler, and hangs if that leaves a lock of glibc's held. So a shell
		// that is busy itself first gets the chance to run the trap, which interrupts it between two commands.
		sh.process.SignalAlone(unix.SIGURG)
		sh.ask("\n")
		sh.await(25 * time.Millisecond)
	}
	deadline := time.Now().Add(interruptTimeout)
	for wait := 25 * time.Millisecond; time.Now().Before(deadline); wait *= 2 {
		// The shell hears first, or it would go on with the output of a substitution that was cut short.
		sh.process.SignalAlone(unix.SIGINT)
		sh.process.SignalAlone(unix.SIGURG)
		c.killProcesses()
		// Only an answer to a question that follows the signals shows that they cannot hit the next command.
		sh.ask("\n")
		answered := sh.await(wait)
		if !answered { // dash may have dropped the question
			sh.repeat("\n")
			answered = sh.await(wait)
		}
		if answered {
			c.killProcesses() // for what the shell started meanwhile
			return
		}
	}
	sh.process.SignalAlone(unix.SIGKILL)
	c.killProcesses()
	sh.await(time.Second)
}

func (c *Command) killProcesses() {
	c.tag.Kill(c.shell.process)
	c.shell.spawner.KillUntagged(c.shell.process)
}

// Done is closed when the command has ended.
func (c *Command) Done() <-chan struct{} { return c.done }

// ExitCode waits for the command, and returns its code.
func (c *Command) ExitCode() int {
	<-c.done
	return c.code
}

// Signal signals the command's processes. Only SIGINT reaches the shell too.
func (c *Command) Signal(signal unix.Signal) {
	if signal != unix.SIGINT {
		c.tag.Signal(signal, c.shell.process)
		return
	}
	select {
	case c.interrupted <- struct{}{}:
	case <-c.done:
	}
}

// KillTree ends the command and all that it started.
func (c *Command) KillTree() {
	c.kill.Do(func() { close(c.killed) })
	<-c.done
}

// KillLeftovers is KillTree for a command that has ended.
func (c *Command) KillLeftovers() { c.tag.Kill(c.shell.process) }
