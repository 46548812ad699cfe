package sandboxtest

import (
	"slices"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func (s subject) usage() protocol.SpaceUsage {
	s.Helper()
	usage, err := s.space().Usage(s.Context())
	must(s, err)
	return usage
}

func (s *suite) usage(t *testing.T) {
	s.test(t, "it follows what the workload takes up and gives back", plain, func(s subject) {
		const taken = 48 << 20 // by take_up.py, of memory and of disk
		idle := s.usage()
		if !idle.Running || idle.Processes != 0 || len(idle.Ports) != 0 ||
			idle.MemoryBytes >= taken || *idle.DiskBytes >= taken {
			s.Fatalf("a new space uses %+v, and %d bytes of disk", idle, *idle.DiskBytes)
		}

		pid := s.succeed(s.python("take_up.py")).Stdout
		busy := s.usage()
		if busy.Processes != 3 || !slices.Equal(busy.Ports, []int{8001, 8002}) ||
			busy.CPUSeconds < 0.15 || busy.MemoryBytes < taken || busy.MemoryBytes >= 2*taken {
			s.Errorf("at work it uses %+v", busy)
		}
		eventually(s, "the file counts", func() bool { return *s.usage().DiskBytes >= taken })

		s.output("rm big; kill " + pid)
		eventually(s, "all is given back", func() bool {
			now := s.usage()
			return now.Processes == 0 && len(now.Ports) == 0 && now.MemoryBytes < taken && *now.DiskBytes < taken &&
				now.CPUSeconds >= busy.CPUSeconds
		})
	})
}
