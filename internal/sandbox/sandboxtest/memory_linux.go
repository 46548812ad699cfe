package sandboxtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// readMemory returns the writable memory of a native space's guest, and that of its other processes. It uses
// process_vm_readv, which an ordinary user may call on a guest whose /proc/PID/mem it cannot open.
func readMemory(s subject) (guest, workload []byte) {
	s.Helper()
	namespace := strings.TrimSpace(s.output("readlink /proc/self/ns/pid"))
	processes, err := filepath.Glob("/proc/[0-9]*")
	must(s, err)
	for _, dir := range processes {
		status, _ := os.ReadFile(dir + "/status")
		if link, _ := os.Readlink(dir + "/ns/pid"); link != namespace {
			continue
		}
		into := &workload
		if strings.Contains(string(status), "\t1\nNSpgid:") {
			into = &guest
		}
		pid, _ := strconv.Atoi(filepath.Base(dir))
		maps, _ := os.ReadFile(dir + "/maps") // it may have ended
		for line := range strings.Lines(string(maps)) {
			var from, to uintptr
			if _, err := fmt.Sscanf(line, "%x-%x rw", &from, &to); err != nil {
				continue
			}
			region := make([]byte, to-from)
			local := unix.Iovec{Base: &region[0]}
			local.SetLen(len(region))
			n, _ := unix.ProcessVMReadv(pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: from, Len: len(region)}}, 0)
			*into = append(*into, region[:max(n, 0)]...)
		}
	}
	return guest, workload
}
