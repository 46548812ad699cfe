//go:build linux

// Package supervisor limits each space to a share of the kernel resources that no cgroup or namespace divides,
// and that one space could otherwise use up for all: AIO events, pipe buffers and preallocated blocks, and in
// a container also inotify, queued signals and message queues.
//
// A seccomp user notification (seccomp_unotify(2)) blocks a call that would take some until the supervisor has
// granted or refused it. Calls that are too frequent for that, or that a filter cannot tell apart, are polled
// for instead. So is pipe(2), which a signal could otherwise fail with an EINTR that shells do not expect.
//
// It also answers the calls that tell a machine's size, with the space's; see package machine.
//
// On the native backend the host supervises each template, whose guests and warm children inherit the one
// filter at no cost for each sandbox. In a container the guest supervises.
package supervisor

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A Supervisor serves the processes under one filter. A space is a pid namespace among them.
type Supervisor struct {
	// Proc is a proc filesystem that shows those processes, and no others but its process 1.
	Proc string
	// Container says that they have no user namespace or devpts of their own.
	Container bool
	// Preallocate, outside a container, returns zero if fallocate may
	// take that many bytes, in a space whose disk has that many free.
	Preallocate func(space string, bytes, free int64) unix.Errno
	// OpenMemory, unless nil, opens for writing the memory of a thread whose file this process may not open. It takes
	// the thread's id in the pid namespace just below this process's.
	OpenMemory func(thread int) (*os.File, error)

	// accounts maps an accountKey to its *account. The kernel reuses the names of namespaces, so it stays small.
	accounts sync.Map
	// emulating maps a space to a *sync.Mutex, likewise.
	emulating sync.Map
}

type accountKey struct {
	space    string
	resource *resource
}

// An account is an upper bound on what a space holds of a resource. Grants raise it, and only a recount lowers
// it, since the supervisor does not see releases.
type account struct {
	sync.Mutex
	held    int64
	countAt time.Time
	// holders are the processes that were granted any, by their ids in the space.
	holders map[string]bool
}

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id         uint64
		pid, flags uint32
		call       uint32
		_          [3]uint32
		args       [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
)

// Serve answers the calls that reach a listener, until that is closed or its filter has no process left.
func (s *Supervisor) Serve(listener *os.File) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) (done bool) {
		for {
			// The ioctl would block, whatever the descriptor's flags.
			state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, err := unix.Poll(state, 0); errors.Is(err, unix.EINTR) {
				continue
			} else if state[0].Revents&unix.POLLIN == 0 {
				return state[0].Revents&unix.POLLHUP != 0
			}
			var call notification
			if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)) != 0 {
				continue // a signal took the caller away
			}
			go func() {
				answer := s.answer(call, func() (waiting bool) {
					_ = raw.Control(func(fd uintptr) {
						waiting = ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&call.id)) == 0
					})
					return waiting
				})
				_ = raw.Control(func(fd uintptr) {
					//nolint:revive // it only retries
					for ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) == unix.EINTR {
					}
				})
			}()
		}
	})
}

func ioctl(fd, request uintptr, argument unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
	return errno
}

// answer takes a function that reports whether the call is still waiting.
func (s *Supervisor) answer(call notification, waiting func() bool) response {
	process := "/proc/" + strconv.Itoa(int(call.pid))
	answer := response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	if !slices.ContainsFunc(machineRules, func(r rule) bool { return r.call == call.call }) {
		if errno := s.decide(call, process); errno != 0 {
			return response{id: call.id, errno: -int32(errno)}
		}
		return answer
	}
	// A write to a process's memory can block its thread, so each space gets one at a time.
	lock, _ := s.emulating.LoadOrStore(s.spaceOf(process), new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	write := func(address uint64, data []byte) bool { return s.writeMemory(process, address, data, waiting) }
	caps.WithPermitted(func() {
		if value, ok := emulate(call, process, write); ok {
			answer = response{id: call.id, value: value}
		}
	})
	return answer
}

// decide returns the errno for a call, or zero to let it go on. It reads only the call's registers, which
// unlike its memory cannot change before it continues.
func (s *Supervisor) decide(call notification, process string) unix.Errno {
	if call.call == unix.SYS_FALLOCATE {
		if call.args[1]&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_COLLAPSE_RANGE) != 0 {
			return 0
		}
		var disk unix.Statfs_t
		if unix.Statfs(process+"/root"+wire.Home, &disk) != nil {
			return unix.EOPNOTSUPP
		}
		return s.Preallocate(s.spaceOf(process), max(0, int64(call.args[3])), int64(disk.Bavail)*disk.Bsize)
	}
	for _, rule := range rules {
		if rule.call == call.call {
			return s.charge(process, rule.resource, rule.cost(call))
		}
	}
	return unix.ENOSYS
}

func (s *Supervisor) charge(process string, t *resource, cost int64) unix.Errno {
	space := s.spaceOf(process)
	found, _ := s.accounts.LoadOrStore(accountKey{space, t}, &account{holders: map[string]bool{}})
	a := found.(*account)
	a.Lock()
	defer a.Unlock()
	share := t.share()
	if a.held+cost > share && cost <= share {
		// Recounts are rate-limited, so a space that keeps asking delays only itself.
		time.Sleep(time.Until(a.countAt))
		started := time.Now()
		caps.WithPermitted(func() { a.recount(t, s.spaces()[space]) })
		a.countAt = time.Now().Add(10 * time.Since(started))
	}
	if a.held+cost > share {
		return t.errno
	}
	a.held, a.holders[idInSpace(process)] = a.held+cost, true
	return 0
}

// recount passes over a process that may not be inspected, such as ssh-agent, unless that has taken any.
func (a *account) recount(t *resource, processes []string) {
	alive := map[string]bool{}
	processes = slices.DeleteFunc(processes, func(process string) bool {
		if id := idInSpace(process); a.holders[id] {
			alive[id] = true
			return false
		}
		return eachDescriptor(process, func(_, _ string) {}) != nil
	})
	a.holders = alive
	if held, err := t.count(processes); err == nil {
		a.held = min(a.held, held)
	}
}

// idInSpace returns a process's id in the innermost pid namespace, whichever one shows it.
func idInSpace(process string) string {
	status, _ := os.ReadFile(process + "/status")
	_, ids, _ := bytes.Cut(status, []byte("\nNStgid:"))
	ids, _, _ = bytes.Cut(ids, []byte("\n"))
	return string(ids[bytes.LastIndexByte(ids, '\t')+1:])
}

func (s *Supervisor) spaceOf(process string) string {
	if s.Container {
		return ""
	}
	namespace, _ := os.Readlink(process + "/ns/pid") // one that has ended needs no answer
	return namespace
}

// spaces lists the directories of each space's processes, less its guest.
func (s *Supervisor) spaces() map[string][]string {
	spaces := map[string][]string{}
	for _, name := range names(s.Proc) {
		if pid, err := strconv.Atoi(name); err == nil && pid > 1 {
			process := s.Proc + "/" + name
			space := s.spaceOf(process)
			spaces[space] = append(spaces[space], process)
		}
	}
	outermost := s.spaceOf(s.Proc + "/1")
	for space, processes := range spaces {
		if space != outermost {
			spaces[space] = slices.DeleteFunc(processes, func(process string) bool {
				return len(processes) == 1 || hasStatus(process, "PPid:\t1")
			})
		}
	}
	return spaces
}

// hasStatus reports whether a process's status has all these lines.
// Linux escapes a line break in the name that comes first.
func hasStatus(process string, lines ...string) bool {
	status, _ := os.ReadFile(process + "/status")
	return !slices.ContainsFunc(lines, func(line string) bool {
		return !bytes.Contains(status, []byte("\n"+line+"\n"))
	})
}

func names(dir string) []string {
	found, _ := readNames(dir)
	return found
}

func readNames(dir string) ([]string, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(-1)
}
