//go:build linux

package kernel

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A Python kernel forks itself. The guest sends it a new tag, with a socket and two pipes attached. The kernel
// forks twice, so that the copy becomes the guest's child. The copy takes the tag and a session, moves to the new
// descriptors and reports on its socket. From then on the two share only their directory.

const forkTimeout = 20 * time.Second

// lostThreadsNote follows a timeout, which is the only sign of a wait for a thread that a fork lacks.
const lostThreadsNote = "\n[This context is a fork, and lacks the original's threads. A call that waits for them " +
	"never returns, as with polars or a multiprocessing.Pool that was used before the fork. If that was the cause, " +
	"fork before their first use, or run the cells again in a new context.]\n"

// Fork answers a wire.ForkKernel call.
func (ks *Kernels) Fork(space Space, call wire.Cell) (wire.KernelInfo, error) {
	ks.forking.Lock()
	defer ks.forking.Unlock()
	from, to, err := ks.acquirePair(call.Context, call.NewContext)
	if err != nil {
		return wire.KernelInfo{}, err
	}
	defer func() {
		for _, s := range []*slot{from, to} {
			<-s.running
			ks.release(s)
		}
	}()
	k, err := from.kernel.Load().fork(space, call.Env)
	if err != nil {
		return wire.KernelInfo{}, fmt.Errorf("cannot fork the context %q: %w", call.Context, err)
	}
	to.kernel.Store(k)
	return wire.KernelInfo{Context: to.context, Language: wire.Python, Kernel: k.name, StartedAt: k.startedAt}, nil
}

// acquirePair takes an idle Python kernel's slot and a new one, each as a running cell would.
func (ks *Kernels) acquirePair(source, target string) (from, to *slot, err error) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.pruneLocked()
	i := slices.IndexFunc(ks.slots, func(s *slot) bool { return s.context == source && s.spec.isPython() })
	switch {
	case i < 0:
		return nil, nil, &wire.Error{Reason: wire.NotFound, Message: "no Python kernel runs in the context"}
	case slices.ContainsFunc(ks.slots, func(s *slot) bool { return s.context == target }):
		return nil, nil, fmt.Errorf("the context %q has a kernel already; stop that, or choose another name", target)
	case ks.slots[i].cells > 0:
		return nil, nil, fmt.Errorf("the context %q is running a cell; fork it once that has ended", source)
	}
	from = ks.slots[i]
	if to, err = ks.addLocked(target, from.spec); err != nil {
		return nil, nil, err
	}
	from.cells++
	// Both are free, since no cell runs or waits.
	from.running <- struct{}{}
	to.running <- struct{}{}
	return from, to, nil
}

// fork returns a copy of an idle kernel, with env added to its environment.
func (k *kernel) fork(space Space, env map[string]string) (*kernel, error) {
	conn, theirs, err := newConnection()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	child := &kernel{
		name: k.name, spec: k.spec, dir: k.dir, dirUsers: k.dirUsers, startedAt: time.Now(),
		shell: &socket{Conn: conn, reader: bufio.NewReader(conn)}, gone: make(chan struct{}),
	}
	child.dirUsers.Add(1)
	tag, oomKills := space.Spawner.NewTag(), space.OOMKills()
	_, streams, err := proctable.Launch(proctable.StdioConfig{Stderr: true, Owner: space.User},
		func(stdio []*os.File) (*proc.Process, error) {
			return nil, k.shell.request("fork", "fork_request", map[string]any{"tag": tag, "env": env},
				theirs, stdio[1], stdio[2])
		})
	if err == nil {
		child.stdout = newPipeReader(streams.Stdout, io.Discard)
		child.stderr = newPipeReader(streams.Stderr, io.Discard)
		_ = theirs.Close() // so that the copy's death ends the wait
		err = child.awaitCopy()
	}
	if err == nil {
		child.process, err = space.Spawner.AdoptTagged(tag)
	}
	if err != nil {
		_ = conn.Close() // which ends a copy that comes late
		tag.KillAll()
		child.releaseDir(space)
		if space.OOMKills() > oomKills {
			err = errors.New("the space ran out of memory; raise limits.memoryMb, or stop another kernel")
		}
		return nil, err
	}
	// They are counted after the fork, for which OpenBLAS and OpenMP end theirs.
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", k.process.Pid()))
	child.lostThreads = k.lostThreads || len(threads) > 1
	child.process.Warm = k.process.Warm
	go child.cleanUp(space)
	go child.listen(child.shell, true)
	return child, nil
}

func newConnection() (ours net.Conn, theirs *os.File, err error) {
	file, theirs, err := wire.Socketpair(unix.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if ours, err = net.FileConn(file); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// awaitCopy reads the report of the copy, or of the kernel that failed to make it.
func (k *kernel) awaitCopy() error {
	_ = k.shell.SetReadDeadline(time.Now().Add(forkTimeout)) // the read reports a closed socket
	parts, err := k.shell.receive()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("its kernel did not answer within %s; a thread or a task may be holding it up", forkTimeout)
	}
	m, ok := parse(parts)
	if err != nil || !ok {
		return errors.New("its kernel or the copy ended meanwhile")
	}
	if m.Status != "ok" {
		return fmt.Errorf("%.1000s", stripANSI(m.Evalue))
	}
	return k.shell.SetReadDeadline(time.Time{})
}
