//go:build linux

// Package seccomp compiles the system call filters of the native backend.
//
// The filters stack. A template loads an allow list, which all in it inherit: a known
// call outside it fails with EPERM, and an unknown one with ENOSYS, so that a newer
// libc falls back to an older call. Each guest and warm parent adds a short filter
// that denies what was allowed only to build it. The kernel compiles a filter at each load, in time that grows
// with its length, so only the short one is paid for by each sandbox.
package seccomp

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

//go:embed allowed.txt
var allowed string

// Options adapt the filter to how the sandbox is built.
type Options struct {
	// Clone3 allows clone3, by which the guest starts processes under cgroup v2.
	// A filter cannot read its flags, so the sandbox's limit of zero user
	// namespaces is then what denies new namespaces.
	Clone3 bool
	// SharedUID stops the workload from changing the rlimits of other processes,
	// since the guest is one of the same user.
	SharedUID bool
	// NoPreallocation denies fallocate, which fills a disk faster than it can be watched.
	NoPreallocation bool
	// NoSetID denies the set-user-id and set-group-id bits, which on a writable
	// mount would lend its owner's rights to the host's other users.
	NoSetID bool
	// WarmParent allows what a child needs to enter a sandbox, until it loads ChildFilter.
	// A parent has a capability, so it may neither use clone3 nor list mounts or their namespaces.
	WarmParent bool
}

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	numberOffset = 0
	archOffset   = 4
)

func lowWord(argument uint32) bpf.Instruction {
	return bpf.LoadAbsolute{Off: 16 + 8*argument, Size: 4}
}

func highWord(argument uint32) bpf.Instruction {
	return bpf.LoadAbsolute{Off: 20 + 8*argument, Size: 4}
}

var allow = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}

func fail(errno unix.Errno) bpf.RetConstant {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// A verdict is code that ends by returning.
type verdict []bpf.Instruction

// buildCalls are those that only templates and starting guests make.
var buildCalls = []string{"mount", "mount_setattr", "move_mount", "pivot_root", "sethostname", "setns", "umount2"}

// sharedVerdicts is the allow list.
func sharedVerdicts() map[string]verdict {
	byName := map[string]verdict{}
	for line := range strings.Lines(allowed) {
		names, _, _ := strings.Cut(line, "#")
		for name := range strings.FieldsSeq(names) {
			byName[name] = verdict{allow}
		}
	}
	for _, name := range append([]string{"clone", "clone3", "unshare"}, buildCalls...) {
		byName[name] = verdict{allow}
	}
	byName["socket"] = oneOf(unix.EAFNOSUPPORT, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	byName["socketpair"] = oneOf(unix.EAFNOSUPPORT, unix.AF_UNIX)
	const linux, linux32, uname26, query = 0, 0x8, 0x20000, 0xffffffff
	byName["personality"] = oneOf(unix.EPERM, linux, linux32, uname26, uname26|linux32, query)
	// The guest asks whether two processes share their memory. The kernel answers only for those
	// that the caller could trace.
	const kcmpVM = 1
	byName["kcmp"] = verdict{
		lowWord(2), bpf.JumpIf{Cond: bpf.JumpEqual, Val: kcmpVM, SkipFalse: 1}, allow, fail(unix.EPERM),
	}
	// EXT4_IOC_MOVE_EXT and XFS_IOC_SWAPEXT, for defragmenting, can change a
	// file's data and leave its ctime, by which a snapshot tells that it has changed.
	const moveExtents, swapExtents = 0xc028660f, 0xc0c0586d
	byName["ioctl"] = verdict{
		lowWord(1), bpf.JumpIf{Cond: bpf.JumpEqual, Val: moveExtents, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: swapExtents, SkipTrue: 1}, allow, fail(unix.EOPNOTSUPP),
	}

	// Programs fall back from these only when they seem to be missing.
	for _, name := range []string{"io_uring_setup", "io_uring_enter", "io_uring_register"} {
		byName[name] = verdict{fail(unix.ENOSYS)}
	}
	return byName
}

// denyVerdicts has only the calls that are taken back from the allow list.
func denyVerdicts(options Options) map[string]verdict {
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	byName := map[string]verdict{
		"clone": withoutFlags(0, namespaces), "unshare": withoutFlags(0, namespaces|unix.CLONE_NEWTIME),
	}
	for _, name := range buildCalls {
		byName[name] = verdict{fail(unix.EPERM)}
	}
	if options.WarmParent || !options.Clone3 {
		byName["clone3"] = verdict{fail(unix.ENOSYS)} // so that programs fall back to clone
	}
	if options.WarmParent {
		const anySize, nextMountNamespace, previousMountNamespace = 0xffff, 0xb70b, 0xb70c
		delete(byName, "setns")
		// With its capability these would describe other sandboxes' mounts. Programs fall back to /proc.
		byName["listmount"], byName["statmount"] = verdict{fail(unix.ENOSYS)}, verdict{fail(unix.ENOSYS)}
		byName["unshare"] = withoutFlags(0, namespaces&^unix.CLONE_NEWCGROUP|unix.CLONE_NEWTIME)
		byName["ioctl"] = verdict{
			lowWord(1), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: anySize},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: nextMountNamespace, SkipTrue: 1},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: previousMountNamespace, SkipFalse: 1},
			fail(unix.EPERM), allow,
		}
	}
	if options.NoPreallocation {
		byName["fallocate"] = verdict{fail(unix.EOPNOTSUPP)}
	}
	if options.NoSetID {
		denySetID(byName)
	}
	if options.SharedUID {
		const pid, newLimit = 0, 2
		byName["prlimit64"] = verdict{
			lowWord(pid), bpf.JumpIf{Cond: bpf.JumpEqual, SkipTrue: 4},
			lowWord(newLimit), bpf.JumpIf{Cond: bpf.JumpEqual, SkipFalse: 3},
			highWord(newLimit), bpf.JumpIf{Cond: bpf.JumpEqual, SkipFalse: 1},
			allow, fail(unix.EPERM),
		}
	}
	return byName
}

// denySetID covers every call that gives a file a mode. mkdir ignores these bits.
func denySetID(byName map[string]verdict) {
	const setID, creating = unix.S_ISUID | unix.S_ISGID, unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	for name, mode := range map[string]uint32{
		"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2, "creat": 1, "mknod": 1, "mknodat": 2,
	} {
		byName[name] = withoutFlags(mode, setID)
	}
	for name, flags := range map[string]uint32{"open": 1, "openat": 2} {
		byName[name] = append(verdict{
			lowWord(flags), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: creating, SkipTrue: 1}, allow,
		},
			withoutFlags(flags+1, setID)...)
	}
	byName["openat2"] = verdict{fail(unix.ENOSYS)} // a filter cannot read its mode
}

// withoutFlags allows a call whose argument has none of the flags.
func withoutFlags(argument, flags uint32) verdict {
	return verdict{
		lowWord(argument), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: flags, SkipTrue: 1}, allow, fail(unix.EPERM),
	}
}

// oneOf allows a call whose first argument is one of the values.
func oneOf(otherwise unix.Errno, values ...uint32) verdict {
	code := verdict{lowWord(0)}
	for i, value := range values {
		code = append(code, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(values) - i)})
	}
	return append(code, fail(otherwise), allow)
}

var machine = sync.OnceValues(func() (*arch.Info, error) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return nil, fmt.Errorf("the native backend runs on amd64 and arm64, not on %s", runtime.GOARCH)
	}
	return arch.GetInfo(runtime.GOARCH)
})

// AllowList returns the template's filter for this machine, as an array of struct sock_filter.
var AllowList = sync.OnceValues(func() ([]byte, error) {
	machine, err := machine()
	if err != nil {
		return nil, err
	}
	return assemble(allowList(machine))
})

// DenyList returns the filter that a guest or a warm parent adds.
func DenyList(options Options) ([]byte, error) { return denyList(denyVerdicts(options)) }

// ChildFilter takes back what WarmParent allows.
func ChildFilter() ([]byte, error) {
	return denyList(map[string]verdict{"setns": {fail(unix.EPERM)}, "unshare": withoutFlags(0, unix.CLONE_NEWCGROUP)})
}

// denyList allows every other call. It need not look at the ABI, since the allow list refuses all but one.
func denyList(byName map[string]verdict) ([]byte, error) {
	machine, err := machine()
	if err != nil {
		return nil, err
	}
	code := []bpf.Instruction{bpf.LoadAbsolute{Off: numberOffset, Size: 4}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if number, known := machine.SyscallNames[name]; known {
			code = append(code, bpf.JumpIf{
				Cond: bpf.JumpEqual, Val: uint32(number), SkipFalse: uint8(len(byName[name])),
			})
			code = append(code, byName[name]...)
		}
	}
	return assemble(append(code, allow))
}

func assemble(code []bpf.Instruction) ([]byte, error) {
	raw, err := bpf.Assemble(code)
	if err != nil {
		return nil, fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	return binary.Append(nil, binary.LittleEndian, raw)
}

// allowList tests ranges of call numbers rather than each number,
// since the kernel compiles it in time that grows with its length.
func allowList(machine *arch.Info) []bpf.Instruction {
	byName := sharedVerdicts()
	judge := func(number int) verdict {
		name, known := machine.SyscallNumbers[number]
		if !known {
			return verdict{fail(unix.ENOSYS)}
		}
		if code, listed := byName[name]; listed {
			return code
		}
		return verdict{fail(unix.EPERM)}
	}

	code := []bpf.Instruction{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(machine.ID), SkipTrue: 1},
		fail(unix.ENOSYS), // another ABI numbers its calls differently
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
	}
	for number := range slices.Max(slices.Collect(maps.Keys(machine.SyscallNumbers))) + 1 {
		if current := judge(number); !slices.Equal(current, judge(number+1)) {
			code = append(code, bpf.JumpIf{
				Cond: bpf.JumpGreaterThan, Val: uint32(number), SkipTrue: uint8(len(current)),
			})
			code = append(code, current...)
		}
	}
	return append(code, fail(unix.ENOSYS))
}
