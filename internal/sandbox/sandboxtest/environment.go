package sandboxtest

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func (s *suite) environment(t *testing.T) {
	shared := s.newSpace(t, plain)
	shared.stepInEmptyWorkspace("FeelsLikeUnix", func(s subject) {
		s.expect(`id -un; echo $HOME; touch ~/f /tmp/f /var/tmp/g /dev/shm/f; umask`, "agent\n/home/agent\n0022")
		s.expect(`echo out > /dev/stdout; echo in | cat /dev/stdin; cat <(echo substituted)`, "out\nin\nsubstituted")
		s.expect(`x=日本; echo ${#x}`, "2")
		s.expect(`printf '#!/bin/sh\necho ran' > script; chmod +x script; ./script`, "ran")
	})
	s.eachStart("SignalsHaveTheirDefaults", shared.stepInEmptyWorkspace, func(s subject) {
		s.expect(`yes | head -1; echo ${PIPESTATUS[0]}`, "y\n141")
		s.succeed(s.python("default_signals.py"))
	})
	shared.stepInEmptyWorkspace("GitHasAnIdentityThatItsConfigOverrides", func(s subject) {
		if !s.do(shell("command -v git")).Success {
			// What git would fall back on, in an image that lacks it.
			s.expect(`echo $(getent passwd $UID | cut -d: -f5) $EMAIL`, "agent agent@space")
			return
		}
		const author = "; git log -1 --format='%an %ae'"
		s.expect("git init -q; touch a; git add a; git commit -qm first"+author, "agent agent@space")
		s.expect("git config --global user.name Ada; git config --global user.email ada@example.com; "+
			"git commit -q --allow-empty -m second; rm ~/.gitconfig"+author, "Ada ada@example.com")
	})
	s.test(t, "TheSpacesOwnNameBypassesTheProxy", allowing("one.test"), func(s subject) {
		s.succeed(s.python("fetch_own_name.py"))
	})
	s.eachStart("TheOpenFileLimitIsTheSameEverywhere", shared.stepInEmptyWorkspace, func(s subject) {
		var machine syscall.Rlimit
		must(s, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &machine))
		got := s.succeed(s.pythonCode("import resource; print(*resource.getrlimit(resource.RLIMIT_NOFILE))")).Stdout
		if want := fmt.Sprintf("%d %[1]d\n", min(16384, machine.Max)); got != want {
			s.Errorf("the soft and hard limits are %q, want %q", got, want)
		}
	})
	image := s.backend.Traits().DefaultImage
	s.eachStart("TheStandardLibraryWorksUnderSeccomp", shared.stepInEmptyWorkspace,
		func(s subject) { s.succeed(s.python("standard_library.py", image)) })
	// gVisor and a cluster have a /proc and a /sys that the guest cannot cover.
	if !s.backend.Traits().OwnKernel && !s.onCluster() {
		t.Run("OwnLimits", s.ownLimits)
	}
	s.test(t, "ThreadPoolsFollowTheCPULimit", limited(protocol.Limits{CPUs: 1.5}), func(s subject) {
		s.expect("echo $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS", "2 2 2")
	})
}
