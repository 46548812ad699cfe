package sandboxtest

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// expectFailure runs an operation that must not succeed, and that may end the sandbox.
func (s subject) expectFailure(operation protocol.Operation) protocol.Event {
	s.Helper()
	run, err := s.space().Run(s.Context(), message(operation), space.Observer{})
	must(s, err)
	if run.Succeeded() || len(run.Events) == 0 || run.Events[0].TimedOut {
		s.Fatalf("%s: got %+v", operation.Command, run)
	}
	return run.Events[0]
}

// zeros defines a command that prints so many MiB. head would write 4 KiB at a time, which is slow under gVisor.
const zeros = "zeros() { dd if=/dev/zero bs=1M count=$1 status=none; }; "

// limits holds a backend to what its traits declare, no more and no less.
func (s *suite) limits(t *testing.T) {
	traits := s.backend.Traits()
	t.Logf("memory %s, CPU %s, processes %s, disk %s", traits.Memory.Enforcement,
		traits.CPU.Enforcement, traits.Processes.Enforcement, traits.Disk.Enforcement)
	const hoard = "import time; x=b'a'*(512<<20); time.sleep(30)"
	const hog = `python3 -c "` + hoard + `"`

	s.eachStart("AMemoryHogIsStopped", s.inOwnSpace(t, limited(protocol.Limits{MemoryMB: 128})), func(s subject) {
		if traits.OwnKernel {
			s.output("echo kept > f")
			if event := s.expectFailure(s.hostile(hog)); !event.OutOfMemory || event.ExitCode != 137 {
				s.Errorf("got %+v", event)
			}
			s.expect("cat f", "kept")
			return
		}
		event := s.do(s.pythonCode(hoard))
		killed := event.OutOfMemory && event.ExitCode == 137
		if event.Success || event.TimedOut || killed != (traits.Memory.Enforcement != sandbox.Unenforced) {
			s.Errorf("got %+v", event)
		}
		s.expectResponsive()
		if event := s.do(shell("kill -KILL $$")); event.OutOfMemory {
			s.Error("an ordinary SIGKILL was taken for a lack of memory")
		}
	})
	if traits.Memory.Enforcement != sandbox.Unenforced && !traits.OwnKernel {
		for _, way := range []string{"Processes", "SharedMappings", "Memfds", "AHiddenProcess"} {
			s.test(t, "MemoryIsAddedUpOver"+way, limited(protocol.Limits{MemoryMB: 128}), func(s subject) {
				if event := s.do(s.python("hold_memory.py", way)); !event.OutOfMemory || event.TimedOut {
					s.Errorf("got %+v", event)
				}
				s.expectResponsive()
			})
		}
		s.test(t, "PagesThatForksShareCountOnce", limited(protocol.Limits{MemoryMB: 128}), func(s subject) {
			// The child of vfork waits for the FIFO, while other programs change its share of libc's pages.
			const spawn = `import os; held = b'a' * (80 << 20); os.mkfifo('f')
os.system('(timeout .5 sh -c "while env true; do :; done"; : >f) &')
os._exit(os.waitpid(os.posix_spawnp('true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'f', os.O_RDONLY, 0)]), 0)[1])`
			for _, operation := range []protocol.Operation{s.python("hold_memory.py", "Forks"), s.pythonCode(spawn)} {
				if event := s.succeed(operation); event.OutOfMemory {
					s.Errorf("got %+v", event)
				}
			}
		})
		s.test(t, "AChildThatRunsOutOfMemoryIsReported", limited(protocol.Limits{MemoryMB: 128}), func(s subject) {
			for _, rest := range []string{" | cat", "; exit 1"} {
				if event := s.do(s.hostile(hog + rest)); !event.OutOfMemory {
					s.Errorf("got %+v", event)
				}
			}
		})
		s.eachStart("MemoryThatOutlivesAHogIsFreed",
			s.inOwnSpace(t, limited(protocol.Limits{MemoryMB: 64})), func(s subject) {
				if event := s.do(s.python("fill_sysv_memory.py")); !event.OutOfMemory {
					s.Errorf("got %+v", event)
				}
				s.output(`python3 -c "x=b'a'*(32<<20)"`)
			})
	}
	if traits.Disk.Enforcement == sandbox.Hard {
		s.test(t, "ADiskThatIsTooSmallIsRefusedWithNoRestart", plain, func(s subject) {
			s.output(zeros + "zeros 40 > big; touch /dev/shm/lost-in-a-restart")
			_, err := s.space().Update(s.Context(), protocol.SpaceUpdate{Limits: protocol.Limits{DiskMB: 32}})
			if apiErr, ok := errors.AsType[*protocol.Error](err); !ok || apiErr.Code != protocol.CodeConflict {
				s.Errorf("got %v", err)
			}
			s.expect("ls /dev/shm", "lost-in-a-restart")
		})
	}
	s.test(t, "FullSharedMemoryCanBeEmptied", limited(protocol.Limits{MemoryMB: 64}), func(s subject) {
		if event := s.do(s.hostile(zeros + "zeros 128 > /dev/shm/fill")); event.Success || event.OutOfMemory {
			s.Errorf("got %+v", event)
		}
		s.output("rm /dev/shm/fill")
	})
	s.test(t, "AFileMayBeLargerThanMemory", limited(protocol.Limits{MemoryMB: 64}), func(s subject) {
		s.expect(zeros+"zeros 160 > big; wc -c < big", strconv.Itoa(160<<20))
	})
	s.eachStart("ProcessesAreCapped", s.inOwnSpace(t, limited(protocol.Limits{Processes: 32})), func(s subject) {
		if traits.Processes.Enforcement == sandbox.Monitored {
			s.output("for i in $(seq 24); do sleep 1 & done; wait; sleep 300 &")
			stay := s.python("fork_until_refused.py", "stay")
			stay.Stdin += "time.sleep(SECONDS)"
			if event := s.do(stay); event.ExitCode != 137 || !strings.Contains(event.Stderr, "process limit") {
				s.Errorf("got %+v", event)
			}
			s.expect(countAll, "3") // the guest, the shell and the sleeper, which did no harm
			return
		}
		most := 32
		if traits.Processes.Enforcement != sandbox.Hard {
			most *= 2
		}
		forked, err := strconv.Atoi(strings.TrimSpace(s.succeed(s.python("fork_until_refused.py")).Stdout))
		if err != nil || forked < 16 || forked >= most {
			s.Errorf("forked %d, %v", forked, err)
		}
		s.expectResponsive()
	})
	s.test(t, "AForkLoopEndsWithItsTimeout", limited(protocol.Limits{Processes: 32}), func(s subject) {
		operation := s.hostile(
			`f() { [ $1 -lt 9 ] && { f $(($1+1)) & f $(($1+1)) & }; setsid sleep 301; }; f 0; while :; do :; done`)
		operation.Timeout = 3000
		event := s.do(operation)
		if !event.TimedOut && (traits.Processes.Enforcement != sandbox.Monitored || event.ExitCode != 137) {
			s.Errorf("got %+v", event)
		}
		s.expect(countAll, "2")
	})
	if traits.Processes.Enforcement == sandbox.Hard {
		s.eachStart("AForkLoopInTheBackgroundMakesRoomForTheNextCommand",
			s.inOwnSpace(t, limited(protocol.Limits{Processes: 32})), func(s subject) {
				s.succeed(s.python("fork_until_refused.py", "stay"))
				event := s.succeed(shell("echo $(echo here)"))
				if event.Stdout != "here\n" || !strings.Contains(event.Stderr, "process limit") {
					s.Errorf("got %+v", event)
				}
			})
	}
	// A kernel that is itself throttled counts that time as its processes' own.
	if traits.CPU.Enforcement == sandbox.Hard && !traits.OwnKernel {
		s.eachStart("CPUIsCapped", s.inOwnSpace(t, limited(protocol.Limits{CPUs: 0.25})), func(s subject) {
			// A busy machine can only lower the share, so this cannot fail by chance.
			share, err := strconv.ParseFloat(strings.TrimSpace(s.succeed(s.python("cpu_share.py")).Stdout), 64)
			if err != nil || share > 0.4 {
				s.Errorf("got %.2f of a CPU, %v", share, err)
			}
		})
	}

	const diskMB = 32
	small := limited(protocol.Limits{DiskMB: diskMB})
	for name, command := range map[string]string{
		"OneFile":   "zeros 200 > fill",
		"ManyFiles": "for i in $(seq 50); do zeros 4 > /tmp/fill$i || exit; done; sleep 200",
		"AHiddenPlace": "mkdir ~/fill; exec 3> ~/fill/a 4> ~/fill/b; chmod 0 ~/fill; " +
			"zeros 25 >&3 && zeros 25 >&4 && sleep 200",
		"TwoDirectories": "zeros 20 > fill; zeros 20 > ~/fill && sleep 200",
	} {
		s.test(t, "TheDiskIsCappedFor"+name, small, func(s subject) {
			if event := s.do(s.hostile(zeros + command)); event.Success || !event.DiskFull {
				s.Errorf("got %+v", event)
			}
			s.output("chmod -R u+rwx ~; rm -rf fill ~/fill /tmp/fill*")
			if event := s.succeed(shell(zeros + "zeros 20 > fits")); event.DiskFull {
				s.Error("the disk still counts as full")
			}
		})
	}
	if traits.WarmStarts {
		for name, code := range map[string]string{
			"OneFile": "f = open('fill', 'wb'); [f.write(bytes(1 << 20)) for _ in range(200)]",
			"ManyFiles": "import time; [open(f'fill{i}', " +
				"'wb').write(bytes(4 << 20)) for i in range(50)]; time.sleep(200)",
		} {
			s.test(t, "TheDiskIsCappedFor"+name+"WhenWarm", small, func(s subject) {
				s.warm = true
				e := s.do(s.pythonCode(code))
				s.check(e, e.DiskFull && !e.Success)
			})
		}
	}
	s.test(t, "TheDiskIsCappedForDeletedFiles", small, func(s subject) {
		event := s.do(
			s.hostile(zeros + "exec 3> a 4> b; rm a b; zeros 25 >&3 && zeros 25 >&4 && sleep 200"))
		if event.Success {
			s.Errorf("got %+v", event)
		}
		s.output("echo fits > f")
	})
	s.test(t, "TheDiskIsCappedForUploads", small, func(s subject) {
		ballast := filepath.Join(s.TempDir(), "ballast")
		must(s, os.WriteFile(ballast, make([]byte, 2*diskMB<<20), 0o600))
		_, err := s.space().Files().Write(s.Context(), "big", bytes.NewReader(make([]byte, (diskMB+8)<<20)))
		if apiErr, ok := errors.AsType[*protocol.Error](err); !ok || apiErr.Code != protocol.CodeTooLarge {
			s.Errorf("got %v", err)
		}
		s.expect("ls -A", "")
		s.succeed(create("small", "fits"))

		const size = 256 << 10
		files := make([]tar.Header, (diskMB+8)<<20/size)
		for i := range files {
			files[i] = tar.Header{Name: fmt.Sprint(i), Size: size}
		}
		must(s, os.Remove(ballast)) // the host's free space now hides the upload
		written, err := s.unpack("tree", files...)
		s.expectError(err, protocol.CodeTooLarge, "no room")
		s.expect("find tree -type f ! -size 256k; ls -A tree | wc -l", fmt.Sprint(written/size))
	})
	s.test(t, "LimitsCanBeRaised", limited(protocol.Limits{MemoryMB: 64, DiskMB: diskMB}), func(s subject) {
		const needy = `python3 -c "x=b'a'*(120<<20)"`
		s.succeed(create("kept", "kept"))
		s.expectFailure(s.hostile(needy))
		for command, limits := range map[string]protocol.Limits{
			needy: {MemoryMB: 256}, "zeros 48 > big": {DiskMB: 128},
		} {
			_, err := s.space().Update(s.Context(), protocol.SpaceUpdate{Limits: limits})
			must(s, err)
			s.expect(zeros+command+" && cat kept", "kept")
		}
	})
}
