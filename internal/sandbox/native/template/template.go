//go:build linux

// Package template is the process from which the native backend clones sandboxes: `spaces-guest template`.
//
// A template holds the mounts of one image for one API key. Each guest is cloned into new namespaces, which
// copy those mounts, so a sandbox adds only the few that are its own. A warm parent is cloned the same way,
// but stays in the template's user and pid namespaces.
//
// This code runs outside every sandbox, but as a helper process: the server never links it. The server's side
// is template_linux.go in package native.
package template

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/linux/procfs"
	"github.com/agent-spaces/spaces/internal/linux/rlimit"
	"github.com/agent-spaces/spaces/internal/linux/seccomp"
	"github.com/agent-spaces/spaces/internal/linux/self"
	"github.com/agent-spaces/spaces/internal/linux/signals"
	"github.com/agent-spaces/spaces/internal/linux/supervisor"
	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// maxCloners bounds the threads that clone at once. More would only wait for the kernel's locks.
	maxCloners = 4
	// drainTimeout is how long guests get to remove half-written files once the host has gone.
	drainTimeout = 2 * time.Second
	// execTimeout is how long the end of an exec may take on a busy machine.
	execTimeout = 5 * time.Second
)

// guestCapabilities carry over a guest's exec. They hold only in its own user namespace.
var guestCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL,
	unix.CAP_SETGID, unix.CAP_SETPCAP, unix.CAP_SETUID, unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_SYS_RESOURCE,
}

// A template holds the mounts that sandboxes share, and clones their guests.
type template struct {
	wire.Template
	program *os.File
}

// Run is the template process. It makes the shared mounts, pivots away from the host's filesystem, and clones
// guests until the host closes the channel. It is PID 1 of a pid namespace, so all that it started dies with
// it.
func Run() error {
	host := wire.InheritedChannel()
	var t template
	files, err := host.Receive(&t.Template)
	if err != nil {
		return err
	}
	t.program = files[0]
	supervised, err := t.prepare(files[1:])
	if err != nil {
		return errors.Join(err, host.Reply(err))
	}
	if err := host.Reply(nil, supervised...); err != nil {
		return err
	}
	wire.CloseFiles(supervised...)

	cloners := min(runtime.NumCPU(), maxCloners)
	runtime.GOMAXPROCS(cloners + 1) // a thread keeps its processor while it clones
	ended := make(chan error, cloners)
	for range cloners {
		go func() { ended <- t.serve(host) }()
	}
	if err := <-ended; !errors.Is(err, io.EOF) {
		return err
	}
	time.AfterFunc(drainTimeout, func() { os.Exit(0) })
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(-1, nil, 0, nil) // with SIGCHLD ignored, it waits for all
	}
	return nil
}

// prepare returns what the host needs to supervise all in the template.
func (t *template) prepare(sources []*os.File) (supervised []*os.File, err error) {
	if os.Getpid() != 1 {
		return nil, errors.New("a template must be the first process of a new pid namespace")
	}
	if err := self.CloseInherited(); err != nil {
		return nil, err
	}
	unix.Umask(0o022)
	// First, so that nothing propagates to or from the host.
	if err := mounts.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	t.useSources(sources)
	err = mounts.BuildRoot(t.Root, nil)
	wire.CloseFiles(sources...)
	if err != nil {
		return nil, err
	}
	if err := rlimit.SetAllowance(t.Allowance); err != nil {
		return nil, err
	}
	limits := map[int]uint64{unix.RLIMIT_NOFILE: wire.MaxOpenFiles}
	if t.Processes > 0 {
		limits[unix.RLIMIT_NPROC] = t.Processes
	}
	if err := rlimit.Set(limits); err != nil {
		return nil, err
	}
	// Only a mapped user can make a user namespace.
	if t.User != 0 {
		if err := self.SetIDs(t.User, t.User, t.Group, t.Group); err != nil {
			return nil, fmt.Errorf("change user: %w", err)
		}
	}
	// A guest shares this memory until its exec, and a warm parent may be hostile.
	if err := self.SetUndumpable(); err != nil {
		return nil, fmt.Errorf("make the template untraceable: %w", err)
	}
	// Its children inherit it, which spares each the compiling of a long filter.
	if err := seccomp.LoadCompiled(t.Seccomp); err != nil {
		return nil, fmt.Errorf("load the seccomp filter: %w", err)
	}
	proc, err := os.OpenFile(wire.TemplateProc, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	supervised = []*os.File{proc}
	if listener, err := supervisor.FilterTemplate(); err != nil {
		return nil, err
	} else if listener != nil {
		supervised = append(supervised, listener)
	}
	if err := signals.IgnoreAll(); err != nil {
		return nil, err
	}
	// The host waits on pidfds, so the kernel may reap.
	return supervised, signals.AutoReap()
}

// useSources has the mounts name the host's paths by their descriptors.
func (t *template) useSources(sources []*os.File) {
	replace := func(path *string) {
		if i := slices.Index(t.Sources, *path); i >= 0 {
			*path = wire.FDPath(sources[i])
		}
	}
	for i := range t.Root.Mounts {
		step := &t.Root.Mounts[i]
		replace(&step.Source)
		if step.Overlay != nil {
			for j := range step.Overlay.Lowers {
				replace(&step.Overlay.Lowers[j])
			}
		}
	}
}

// serve keeps its thread for good, since each clone moves that to a new network namespace.
func (t *template) serve(host wire.Channel) error {
	runtime.LockOSThread()
	for {
		var order wire.Clone
		files, err := host.Receive(&order)
		if errors.Is(err, unix.EMFILE) {
			continue // that start fails, as its channel is gone
		}
		if err != nil {
			return err
		}
		var answer *os.File
		if order.MemoryOf != 0 {
			answer, err = os.OpenFile(fmt.Sprintf("%s/%d/mem", wire.TemplateProc, order.MemoryOf), os.O_WRONLY, 0)
		} else {
			answer, err = t.clone(order, files[0])
		}
		_ = wire.Channel{File: files[0]}.Reply(err, answer) // a process ends by itself if the host has left
		wire.CloseFiles(answer, files[0])
	}
}

func (t *template) clone(order wire.Clone, channel *os.File) (*os.File, error) {
	// The template owns the network, so no capability in a sandbox reaches the kernel's netfilter or traffic control.
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("bring up the loopback interface: %w", err)
	}
	if err := procfs.Write(wire.TemplateProc+"/sys/net/ipv4/ip_unprivileged_port_start", "0"); err != nil {
		return nil, err
	}

	var pidfd int
	argv := []string{"spaces-guest"}
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS, Setsid: true, PidFD: &pidfd,
	}
	if order.Parent {
		argv = append(argv, wire.ParentArg)
	} else {
		attr.Cloneflags |= unix.CLONE_NEWUSER | unix.CLONE_NEWPID | wire.Vfork
		attr.AmbientCaps = guestCapabilities
	}
	// The standard streams are /dev/null.
	files := []uintptr{0, 1, 2, wire.ChannelFD: channel.Fd(), wire.ProgramFD: t.program.Fd()}
	pid, err := syscall.ForkExec(wire.TemplateProc+wire.ProgramLink, argv, &syscall.ProcAttr{
		Env: []string{"GOMAXPROCS=1"}, Files: files, Sys: attr,
	})
	if err != nil {
		return nil, fmt.Errorf("start the guest in new namespaces: %w", err)
	}
	process := os.NewFile(uintptr(pidfd), "pidfd")
	if order.Parent {
		return process, nil
	}
	if err := t.initGuest(wire.TemplateProc + "/" + strconv.Itoa(pid)); err != nil {
		// The files in /proc go with a guest that is killed, and then its death is the error to report.
		return nil, errors.Join(cmp.Or(unix.PidfdSendSignal(pidfd, 0, nil, 0), err), process.Close())
	}
	return process, nil
}

// initGuest writes the files in /proc that an untraceable guest cannot write itself.
func (t *template) initGuest(proc string) error {
	// ForkExec returns a moment before the exec gives these files their owner.
	err := procfs.Write(proc+"/uid_map", t.UIDMap)
	for pause := 50 * time.Microsecond; errors.Is(err, unix.EACCES) && pause < execTimeout; pause *= 2 {
		time.Sleep(pause)
		err = procfs.Write(proc+"/uid_map", t.UIDMap)
	}
	err = errors.Join(err, procfs.Write(proc+"/gid_map", t.GIDMap))
	if err != nil {
		return fmt.Errorf("map the guest's user ids: %w", err)
	}
	return procfs.RaiseOOMScore(proc)
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
