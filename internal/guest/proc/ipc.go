//go:build linux

package proc

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// RemoveUnusedIPC frees the System V objects that no process uses. They count
// as memory and outlive their maker, so after it was killed for lack of memory
// they would starve every later command. Only shared memory tells who uses it;
// queues and semaphores go when the workload has no process left.
func RemoveUnusedIPC(busy bool) {
	for _, segment := range ipcTable("shm") {
		if segment["nattch"] == 0 {
			_, _ = unix.SysvShmCtl(segment["shmid"], unix.IPC_RMID, nil)
		}
	}
	if busy {
		return
	}
	for _, queue := range ipcTable("msg") {
		_, _, _ = unix.Syscall(unix.SYS_MSGCTL, uintptr(queue["msqid"]), unix.IPC_RMID, 0)
	}
	for _, set := range ipcTable("sem") {
		_, _, _ = unix.Syscall(unix.SYS_SEMCTL, uintptr(set["semid"]), 0, unix.IPC_RMID)
	}
}

func ipcTable(name string) (rows []map[string]int) {
	text, _ := os.ReadFile("/proc/sysvipc/" + name)
	header, body, _ := strings.Cut(string(text), "\n")
	columns := strings.Fields(header)
	for line := range strings.Lines(body) {
		row := map[string]int{}
		for i, field := range strings.Fields(line) {
			if i < len(columns) &&
				slices.Contains([]string{"shmid", "msqid", "semid", "nattch", "rss", "swap"}, columns[i]) {
				row[columns[i]], _ = strconv.Atoi(field)
			}
		}
		rows = append(rows, row)
	}
	return rows
}
