package sandboxtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// ownLimits checks what programs take their machine's size to be.
func (s *suite) ownLimits(t *testing.T) {
	small := limited(protocol.Limits{CPUs: 1, MemoryMB: 512})
	s.eachStart("PythonSeesTheLimitsAndAChangeOfThem", s.inOwnSpace(t, small), func(s subject) {
		expectSize := func(want string) {
			s.Helper()
			if got := s.succeed(s.python("describe_machine.py")).Stdout; got != want {
				s.Errorf("got %q, want %q", got, want)
			}
		}
		expectSize("cpus 1 1, memory 512 512\n")
		_, err := s.space().Update(s.Context(), protocol.SpaceUpdate{Limits: protocol.Limits{CPUs: 1.5, MemoryMB: 768}})
		must(s, err)
		expectSize(fmt.Sprintf("cpus %d %[1]d, memory 768 768\n", min(2, runtime.NumCPU())))
	})

	shared := s.newSpace(t, small)
	shared.step("AvailableMemoryIsTheSpacesOwn", func(s subject) {
		s.succeed(s.python("watch_available_memory.py"))
	})
	shared.step("NoSpaceIsPinnedToTheCPUsThatItIsShown", func(s subject) {
		const allowed = "grep Cpus_allowed_list /proc/self/status"
		own, err := os.ReadFile("/proc/self/status")
		must(s, err)
		if got := s.output("taskset -c 0 " + allowed); !strings.Contains(string(own), got) {
			s.Errorf("got %q, which is not all that the machine has", got)
		}
		s.expect("env -u OMP_NUM_THREADS nproc", "1")
	})
	shared.step("ManyThreadsAndBadArgumentsGetTheRightAnswers", func(s subject) {
		s.succeed(s.python("ask_machine_size.py"))
	})
	shared.step("TheFilesAreReadOnly", func(s subject) {
		s.expect("for f in /proc/meminfo /sys/devices/system/cpu/online; do echo 9 2>/dev/null >$f; done; ls -A /dev/shm; "+
			"cat /sys/devices/system/cpu/online", "0")
	})
	s.ownLimitsOfMachinesPrograms(t, small)
}

// ownLimitsOfMachinesPrograms lends the space programs of this machine, which an image may lack.
func (s *suite) ownLimitsOfMachinesPrograms(t *testing.T, options protocol.SpaceOptions) {
	options.Volumes = []protocol.Volume{{Name: "usr"}}
	lent := s.withVolumes(t, map[string]space.Volume{"usr": {Path: "/usr", ReadOnly: true}}).newSpace(t, options)
	program := func(s subject, name string) string {
		s.Helper()
		path, _ := exec.LookPath(name)
		if path, _ = filepath.EvalSymlinks(path); !strings.HasPrefix(path, "/usr/") {
			s.Skipf("needs %s under /usr", name)
		}
		return "LD_LIBRARY_PATH=/mnt/usr/lib/$(uname -m)-linux-gnu /mnt" + path
	}
	lent.step("Free", func(s subject) {
		s.expect("set -- $("+program(s, "free")+" -m | grep Mem); echo $2 $(($3 < 64))", "512 1")
	})
	lent.step("Psutil", func(s subject) {
		if _, err := os.Stat("/usr/lib/python3/dist-packages/psutil"); err != nil {
			s.Skip("needs Debian's python3-psutil")
		}
		s.expect("PYTHONPATH=/mnt/usr/lib/python3/dist-packages "+program(s, "/usr/bin/python3")+" -W error -c "+
			"'import psutil; m = psutil.virtual_memory(); print(psutil.cpu_count(), m.total >> 20, m.percent < 20)'",
			"1 512 True")
	})
	lent.step("Node", func(s subject) {
		s.expect(program(s, "node")+" -p '[os.availableParallelism(), os.totalmem() >> 20, "+
			"v8.getHeapStatistics().heap_size_limit < os.totalmem()].join()'", "1,512,true")
	})
	lent.step("TheJVMCollectsGarbageBeforeItIsKilled", func(s subject) {
		// Debian's compiler needs files of /etc, so it runs here.
		program(s, "javac")
		java, dir := program(s, "java"), s.TempDir()
		must(s, os.WriteFile(dir+"/Churn.java", []byte(source("Churn.java")), 0o600))
		if output, err := exec.Command("javac", dir+"/Churn.java").CombinedOutput(); err != nil {
			s.Fatalf("javac: %v: %s", err, output)
		}
		class, err := os.Open(dir + "/Churn.class")
		must(s, err)
		defer class.Close()
		_, err = s.space().Files().Write(s.Context(), "Churn.class", class)
		must(s, err)
		s.expect(java+" Churn", "1 CPU, and the heap fits")
	})
}
