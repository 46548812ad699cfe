//go:build linux

package proc

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, on every architecture that Go runs on.
const tick = 10 * time.Millisecond

// Usage returns the workload's memory less the file cache, the processor time
// that it has had, and its threads. The cgroup's figures come first: /proc
// counts shared pages once for each process, and loses the time of children
// that nobody waited for.
func Usage() (memory int64, cpu time.Duration, threads int) {
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped) // cannot fail
	cpu = time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano())
	for _, pid := range Pids() {
		if stat := statOf(pid); stat.field(4) != 0 { // field 4 is the PPid; see IsExternal
			cpu += time.Duration(stat.field(14)+stat.field(15)+stat.field(16)+stat.field(17)) * tick
			threads += Threads(pid)
			memory += stat.field(24) * int64(os.Getpagesize())
		}
	}
	if use, ok := cgroupMemoryUse(); ok {
		memory = use.Private + use.Shared
	}
	if micros, ok := cgroupNumbers("cpu.stat", "\nusage_usec "); ok {
		cpu = time.Duration(micros[0]) * time.Microsecond
	} else if nanos, ok := cgroupNumbers("cpu/cpuacct.usage", ""); ok {
		cpu = time.Duration(nanos[0])
	}
	return memory, cpu, threads
}

// A stat holds the fields of /proc/PID/stat that follow the name.
type stat [][]byte

func statOf(pid int) stat { return readStat("/proc/" + strconv.Itoa(pid)) }

// readStat takes the directory of a process or a thread.
func readStat(dir string) stat {
	text, _ := os.ReadFile(dir + "/stat")
	return bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:]) // the process chooses its name
}

// field counts as proc(5) does. That of a process which has gone is 0.
func (s stat) field(number int) int64 {
	const first = 3
	if number-first >= len(s) {
		return 0
	}
	value, _ := strconv.ParseInt(string(s[number-first]), 10, 64)
	return value
}

// cgroupNumbers returns the labelled numbers in a file of the workload's cgroup, if it has them all.
func cgroupNumbers(file string, labels ...string) (numbers []int64, ok bool) {
	text, err := os.ReadFile(cgroupRoot + file)
	if err != nil {
		return nil, false
	}
	text = append([]byte{'\n'}, text...)
	for _, label := range labels {
		value, ok := numberAfter(text, label)
		if !ok {
			return nil, false
		}
		numbers = append(numbers, int64(value))
	}
	return numbers, true
}
