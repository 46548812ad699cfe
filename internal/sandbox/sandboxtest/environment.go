package sandboxtest

import (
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
	image := s.backend.Traits().DefaultImage
	s.eachStart("TheStandardLibraryWorksUnderSeccomp", shared.stepInEmptyWorkspace,
		func(s subject) { s.succeed(s.python("standard_library.py", image)) })
	s.test(t, "ThreadPoolsFollowTheCPULimit", limited(protocol.Limits{CPUs: 1.5}), func(s subject) {
		s.expect("echo $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS", "2 2 2")
	})
}
