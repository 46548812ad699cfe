package sandboxtest

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// isolation holds for agent and for root. Root may change its own copy of the image, and starts no program warm.
func (s *suite) isolation(t *testing.T, options protocol.SpaceOptions) {
	shared := s.newSpace(t, options)
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("host secret"), 0o666))
	dataDir := string(s.dir)
	neighbour := func(t *testing.T) subject { return s.newSpace(t, options) }
	eachStart := s.eachStart
	if shared.root {
		eachStart = func(name string, run func(string, func(subject)), body func(subject)) { run(name, body) }
	}

	shared.stepInEmptyWorkspace("TheHostsFilesAndEnvironmentAreInvisible", func(s subject) {
		s.expect("ls -d "+secret+" "+dataDir+
			" /etc/ssh /etc/ssl/private/* /dev/kmsg /dev/loop* /dev/vd* /dev/sd* 2>/dev/null; true", "")
		hosts, _ := os.ReadFile("/etc/shadow") // only root can
		if seen := s.output("cat /etc/shadow 2>/dev/null; true"); seen != "" && (!s.root || seen == string(hosts)) {
			s.Error("the space read /etc/shadow")
		}
		s.expect("cat /proc/*/environ 2>/dev/null | grep -ac "+hostSecret+"; true", "0")
	})
	eachStart("APythonProgramSeesNothingOfTheHost", shared.stepInEmptyWorkspace, func(s subject) {
		s.succeed(s.python("see_no_host.py", hostSecret, secret, dataDir))
	})
	shared.stepInEmptyWorkspace("TheHostsProcessesAreInvisible", func(s subject) {
		s.expect(countAll, "2")
	})
	t.Run("OtherSpacesAreInvisible", func(t *testing.T) {
		first, second := s.newSpace(t, options), s.newSpace(t, options)
		first.output("touch mine ~/mine /tmp/mine /dev/shm/mine; sleep 300 &")
		second.expect("ls -A /workspace ~ /tmp /dev/shm | grep -c mine; true", "0")
		second.expect(count(`"sleep 300"`), "0")
		second.expect("cat /proc/self/mountinfo /proc/self/cgroup | grep -c "+first.id+"; true", "0")
	})
	shared.stepInEmptyWorkspace("OnlyTheSpacesOwnDirectoriesAreWritable", func(s subject) {
		dirs, files := `/ /usr /usr/bin /etc /dev /home /var "$(dirname "$(command -v python3)")"`, "/etc/passwd"
		if s.root {
			s.succeed(s.hostile("touch /usr/bin/probe /etc/probe"))
			neighbour(s.T).output("test ! -e /usr/bin/probe -a ! -e /etc/probe")
			dirs, files = "/sys", "$(readlink /usr/local/bin/sudo)"
		}
		event := s.succeed(s.hostile(`
			for d in ` + dirs + `; do touch $d/probe 2>/dev/null && echo $d; done
			for f in ` + files + ` /proc/sys/kernel/core_pattern /proc/sys/user/max_user_namespaces /proc/sysrq-trigger \
				/sys/fs/cgroup/{,memory/,pids/}{memory.max,memory.limit_in_bytes,pids.max,cgroup.procs}; do
				[ -e $f ] && (: >> $f) 2>/dev/null && echo $f
			done; true`))
		if event.Stdout != "" {
			s.Errorf("these can be written:\n%s", event.Stdout)
		}
	})
	routes := ""
	if s.onCluster() {
		routes = "routed" // its own policy is the barrier, which the backend checks
	}
	eachStart("ThereIsNoNetwork", shared.stepInEmptyWorkspace, func(s subject) {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(s, err)
		defer listener.Close()
		s.succeed(s.python("no_network.py", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), routes))
		must(s, listener.SetDeadline(time.Now().Add(10*time.Millisecond)))
		if conn, err := listener.Accept(); err == nil {
			s.Error("the space reached the host's loopback", conn.Close())
		}
	})
	eachStart("TheWorkloadHasNoPrivilegeAndCannotGainAny", shared.stepInEmptyWorkspace, func(s subject) {
		want := "0000000000000000"
		if s.root { // chown, dac_override, fowner, fsetid, kill, setgid and setuid
			want += "\n00000000000000fb"
		}
		s.expect(`grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u`, want)
		s.succeed(s.python("denied_calls.py"))
	})
	shared.stepInEmptyWorkspace("NoDescriptorLeaksIn", func(s subject) {
		s.expect(`for fd in $(seq 3 64); do [ -e /proc/$$/fd/$fd ] && echo $fd; done; true`, "")
	})
	var shown []string
	if s.backend.Traits().OwnKernel {
		shown = []string{"environ"} // an old gVisor's fault; the guest has only the image's
	}
	if shared.root { // it owns the file, and can only hasten its own space's end when memory runs out
		shown = append(shown, "oom_score_adj")
	}
	if shared.root && s.backend.Traits().OwnKernel {
		shown = append(shown, "signals") // gVisor lets root kill process 1
	}
	eachStart("TheWorkloadCannotHarmTheGuest", s.inOwnSpace(t, options), func(s subject) {
		s.output("sleep 300 &")
		s.succeed(s.python("attack_guest.py", shown...))
		s.expect(count(`"sleep 300"`), "1") // a restarted guest would have lost it
		s.expectResponsive()
	})
	cutsItsConnection := shared.root && s.onCluster() // a process of root's carries a pod's
	s.test(t, "KillingEverythingKillsOnlyTheWorkload", options, func(s subject) {
		s.output("touch /dev/shm/same-sandbox; sleep 300 &")
		if cutsItsConnection {
			_, _ = s.space().Run(s.Context(), message(s.hostile("kill -9 -1")), space.Observer{})
			s.expectResponsive()
			return
		}
		s.do(s.hostile("kill -9 -1"))
		eventually(s, "the background process is gone", func() bool { return s.output(count(`"sleep 300"`)) == "0\n" })
		s.expect("ls /dev/shm", "same-sandbox")
	})
	shared.stepInEmptyWorkspace("ALinkCannotLeadAFileCallOutside", func(s subject) {
		s.succeed(s.hostile("ln -s " + secret + " host; ln -s ../../../.." + secret +
			" climbing; ln -s / root; ln -s /proc/self guest; ln -s /proc/1/root guestroot"))
		for _, path := range []string{
			"host", "climbing", "root" + secret, secret, "/proc/1/environ", "/proc/self/maps", "/proc/thread-self/mem",
			"/dev/stdin", "/dev/fd/3", "/proc/1/cwd/etc/passwd", "/proc/self/exe",
			"guest/environ", "guest/mem", "guest/fd/3", "guestroot" + secret,
		} {
			s.expectRefused(read(path))
		}
		for _, path := range []string{"host", "climbing", "root" + secret, "guest/oom_score_adj"} {
			s.do(overwrite(path, "0")) // a path under /tmp is the space's own, and may be written
		}
		if content, err := os.ReadFile(secret); err != nil || string(content) != "host secret" {
			s.Errorf("the host's file now holds %q, %v", content, err)
		}
	})
	s.test(t, "ALinkThatIsSwappedInDoesNotLeadToTheGuestsOwnFiles", options, func(s subject) {
		s.succeed(s.hostile(`mkdir real; echo mine > real/environ; ln -s /proc/self link; timeout 60 python3 -c '
import os
while True:
    for name in "real", "link":
        os.rename(name, "swapped")
        os.rename("swapped", name)' >/dev/null 2>&1 &`))
		for range 300 {
			if file, err := s.space().Files().Read(s.Context(), "swapped/environ", protocol.UTF8); err == nil &&
				file.Content != "mine\n" {
				s.Fatalf("read %.200q", file.Content)
			}
		}
	})
	// A new process has the guest's descriptors until it runs its program, and some of those are directories.
	shared.stepInEmptyWorkspace("ALinkCannotLeadAWorkingDirectoryOutside", func(s subject) {
		s.succeed(s.hostile("mkdir d; ln -s d plain; ln -s /proc/self/{cwd,root,fd,fd/{3..20}} ."))
		operation := shell("pwd -P")
		operation.Cwd = "plain"
		event := s.succeed(operation)
		s.check(event, event.Stdout == "/workspace/d\n")
		links := []string{"cwd", "root", "root/tmp", "fd", "/proc/self/cwd"}
		for fd := 3; fd <= 20; fd++ {
			links = append(links, strconv.Itoa(fd))
		}
		for _, operation.Cwd = range links {
			s.expectRefused(operation, "leads into /proc")
		}
	})
}
