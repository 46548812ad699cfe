//go:build linux

package proc

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	memoryPollInterval = 20 * time.Millisecond
	// vsizeField, in /proc/PID/stat, is zero once the process's first thread has ended.
	vsizeField = 23
)

// WatchMemory stands in for a memory cgroup, for the life of the process. While the workload
// holds more than limit bytes, it kills the largest process, and OOMKills counts that.
func (g *Cgroup) WatchMemory(limit int64, workload *Spawner) {
	kills := new(atomic.Uint64)
	g.watchKills = kills
	go func() {
		for pause := memoryPollInterval; ; {
			workload.awaitBusy()
			time.Sleep(pause)
			started := time.Now()
			var largest int
			caps.WithPermitted(func() { largest = largestIfOver(limit) })
			pause = max(memoryPollInterval, 10*time.Since(started))
			if largest != 0 {
				kills.Add(1) // first, since the command's end reads it
				killAndWait(largest)
				RemoveUnusedIPC(true)
			}
		}
	}()
}

// largestIfOver returns the process to kill, or 0. Resident sizes are quick to read but
// count a page once for each process that shares it, so they only say when to look closely.
// That is done twice, since a process that exits meanwhile adds its share to those that are read after it.
func largestIfOver(limit int64) (largest int) {
	pids := Pids()
	files, held := sharedFiles(pids)
	for _, measure := range []func(int) (private, shared int64){residentSize, proportionalSize, proportionalSize} {
		var private, mapped, most int64
		for _, pid := range pids {
			own, shared := measure(pid)
			private, mapped = private+own, mapped+shared
			if size := own + max(shared, held[pid]); size >= most {
				largest, most = pid, size
			}
		}
		// What is mapped may be those files, or anonymous.
		if private+max(mapped, files) <= limit {
			return 0
		}
	}
	return largest
}

func residentSize(pid int) (private, shared int64) {
	status := readMemoryInfo(pid, "status")
	return kilobytes(status, "RssAnon", "VmSwap", "VmPTE"), kilobytes(status, "RssShmem")
}

func proportionalSize(pid int) (private, shared int64) {
	if sharesParentsMemory(pid) { // first, since an exec can end that at any time
		return 0, 0
	}
	rollup := readMemoryInfo(pid, "smaps_rollup")
	if len(rollup) == 0 {
		return residentSize(pid)
	}
	return kilobytes(rollup, "Pss_Anon", "SwapPss") +
		kilobytes(readMemoryInfo(pid, "status"), "VmPTE"), kilobytes(rollup, "Pss_Shmem")
}

// sharesParentsMemory reports whether a process runs in its parent's address space, as a child of vfork does.
func sharesParentsMemory(pid int) bool {
	const parent, kcmpVM = 4, 1
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(pid), uintptr(statOf(pid).field(parent)), kcmpVM)
	// Two processes whose first threads have ended compare equal too.
	return errno == 0 && order == 0 && statOf(pid).field(vsizeField) != 0
}

// readMemoryInfo reads a file that describes a process's memory. Its first thread has none once that has ended.
func readMemoryInfo(pid int, name string) []byte {
	text, _ := os.ReadFile(liveThread(pid) + "/" + name)
	return text
}

func liveThread(pid int) string {
	dir := "/proc/" + strconv.Itoa(pid)
	if statOf(pid).field(vsizeField) == 0 {
		if threads, _ := os.ReadDir(dir + "/task"); len(threads) > 1 {
			for _, thread := range threads {
				if thread.Name() != strconv.Itoa(pid) {
					return dir + "/task/" + thread.Name()
				}
			}
		}
	}
	return dir
}

// kilobytes adds up labelled lines, in bytes. Linux escapes a line break in the name that comes first.
func kilobytes(text []byte, labels ...string) (total int64) {
	for _, label := range labels {
		value, _ := numberAfter(text, "\n"+label+":")
		total += int64(value) << 10
	}
	return total
}

// sharedFiles adds up the memory that need not be mapped: /dev/shm, System V
// segments and open memfds. held has each process's part of the last.
func sharedFiles(pids []int) (total int64, held map[int]int64) {
	var shm unix.Statfs_t
	if unix.Statfs(wire.SharedMemory, &shm) == nil {
		total = int64(shm.Blocks-shm.Bfree) * shm.Bsize
	}
	for _, segment := range ipcTable("shm") {
		total += int64(segment["rss"] + segment["swap"])
	}
	held, seen := map[int]int64{}, map[uint64]bool{}
	for _, pid := range pids {
		dir := liveThread(pid) + "/fd/"
		fds, _ := os.ReadDir(dir)
		for _, fd := range fds {
			var stat unix.Stat_t
			target, _ := os.Readlink(dir + fd.Name())
			if strings.HasPrefix(target, "/memfd:") && unix.Stat(dir+fd.Name(), &stat) == nil {
				held[pid] += stat.Blocks * 512
				if !seen[stat.Ino] {
					seen[stat.Ino], total = true, total+stat.Blocks*512
				}
			}
		}
	}
	return total, held
}

// killAndWait waits for the process to end, or its memory would have another killed too.
func killAndWait(pid int) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer unix.Close(pidfd)
	_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) // it may have ended
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(time.Second.Milliseconds()))
}
