package sandboxtest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// jupyterVariable names a root filesystem archive with ipykernel, pandas and matplotlib.
const jupyterVariable = "SPACES_TEST_JUPYTER_ROOTFS"

// clusterJupyterVariable names an image of that archive, on a cluster's nodes.
const clusterJupyterVariable = "SPACES_TEST_CLUSTER_JUPYTER_IMAGE"

const awkwardValue = `a "b" $c`

// debianPython gives a space the Python that Debian's packages are for. A module
// in /tmp/shadow hides the installed one of that name.
func debianPython(image string) protocol.SpaceOptions {
	return protocol.SpaceOptions{
		Image: image, Env: map[string]string{"PATH": "/usr/bin:/bin", "PYTHONPATH": "/tmp/shadow", "V": awkwardValue},
	}
}

func (s subject) hideIPykernel() {
	s.Helper()
	s.succeed(create("/tmp/shadow/ipykernel.py", "raise ImportError"))
}

// jupyterImage returns an image that has ipykernel, pandas and matplotlib.
func (s *suite) jupyterImage(t *testing.T) string {
	t.Helper()
	if s.backend.Traits().DefaultImage == sandbox.HostImage {
		for _, module := range []string{"ipykernel", "pandas", "matplotlib"} {
			if _, err := os.Stat("/usr/lib/python3/dist-packages/" + module); err != nil {
				t.Skip("needs Debian's python3-" + module)
			}
		}
		return sandbox.HostImage
	}
	if s.onCluster() {
		name := os.Getenv(clusterJupyterVariable)
		if name == "" {
			t.Skipf("needs an image with ipykernel in %s, which make test-all provides", clusterJupyterVariable)
		}
		return name
	}
	return ImportRootfs(t, s.backend, jupyterVariable)
}

func (s *suite) kernels(t *testing.T) {
	// A user-space kernel, as in gVisor, makes Python slow, and changes only its signals, sockets and memory.
	brief := s.backend.Traits().OwnKernel

	t.Run("ipykernel", func(t *testing.T) {
		s := s.newSpace(t, debianPython(s.jupyterImage(t)))
		s.firstCells("ipykernel")
		s.forkedContexts(brief)
		if !brief {
			s.everydayCells()
			s.step("magics and commands", subject.magics)
			s.step("tables and plots", subject.tablesAndPlots)
			s.step("a fork can use its libraries", subject.forkedLibraries)
			s.step("another kernelspec", subject.otherKernelspec)
		}
		s.step("a death is reported once", subject.crashingCell)
	})
	// On any image but the host's, the default one truly lacks ipykernel.
	s.test(t, "builtin", debianPython(""), func(subject subject) {
		if s.backend.Traits().DefaultImage == sandbox.HostImage {
			subject.hideIPykernel()
		}
		subject.builtinRunner(brief)
	})
	if !brief {
		t.Run("builtin with pandas and matplotlib", func(t *testing.T) {
			s := s.newSpace(t, debianPython(s.jupyterImage(t)))
			s.hideIPykernel()
			e := s.succeed(cell("1"))
			s.check(e, e.Kernel == "builtin")
			s.tablesAndPlots()
		})
	}
	if s.backend.Traits().DefaultImage == sandbox.HostImage { // it would add much to the other images
		s.test(t, "plotly", debianPython(""), subject.plotlyFigures)
	}
	// A policy with rules for commands would deny what does not parse.
	s.test(t, "bash", protocol.SpaceOptions{Policy: "permissive"}, subject.bashCells)
	readOnly := debianPython("")
	readOnly.PolicyOverrides.Filesystem.ReadOnly = new(true)
	s.test(t, "a read-only workspace", readOnly, func(s subject) {
		s.expectValue(cell("import os; os.access('.', os.W_OK)"), "False")
	})
	t.Run("running out of memory ends the cell", s.outOfMemoryCell)
	s.test(t, "no Python", protocol.SpaceOptions{Env: map[string]string{"PATH": "/nowhere"}}, func(s subject) {
		s.expectRefused(cell("1"), "python3: command not found", "use an image")
	})
}

func (s subject) builtinRunner(brief bool) {
	s.firstCells("builtin")
	s.step("a death leaves other contexts alone", func(s subject) {
		e := s.do(cellIn("dying", "", "import os; os._exit(1)"))
		s.check(e, e.KernelRestarted && !e.Success)
		s.expectValue(cell("x"), "5")
	})
	s.forkedContexts(brief)
	if brief {
		return
	}
	s.step("a fork is refused with a reason", subject.refusedForks)
	s.everydayCells()
	s.step("a magic says what it needs", func(s subject) {
		e := s.expectException("%pwd", "SyntaxError")
		s.check(e, strings.Contains(e.Exception.Value, "%pwd needs ipykernel"))
	})
	s.step("results are bounded in number", func(s subject) {
		e := s.do(cell("display(*range(1001))"))
		s.check(e, e.Success && e.Truncated && len(e.Results) == 1000)
	})
	s.step("a death is reported once", subject.crashingCell)
	s.step("a cell that resists interrupts costs its kernel", subject.uninterruptibleCell)
	s.step("contexts are apart, listed, bounded and stopped", subject.kernelContexts)
	s.step("a death between cells is reported", func(s subject) {
		pid := strings.TrimSpace(s.succeed(cell("import os; print(os.getpid())")).Stdout)
		s.output(insideOnly + "kill -KILL " + pid + "; while [ -e /proc/" + pid + " ]; do sleep 0.01; done")
		e := s.do(cell("1"))
		s.check(e, e.KernelRestarted)
		s.expectValue(cell("1"), "1")
	})
	s.step("a pause is reported", func(s subject) {
		_, err := s.space().Pause(s.Context())
		must(s, err)
		e := s.succeed(cell("1"))
		s.check(e, e.KernelRestarted)
		s.expectValue(cell("1"), "1")
	})
}

func (s *suite) outOfMemoryCell(t *testing.T) {
	traits, options := s.backend.Traits(), debianPython("")
	options.Limits.MemoryMB = 128
	small := s.newSpace(t, options)
	small.hideIPykernel()
	small.output(insideOnly)
	small.expectValue(cell("1"), "1")
	hog := cell("hoard = [b'x' * 2**20 for _ in range(1024)]")
	if traits.OwnKernel {
		small.expectFailure(hog)
		e := small.succeed(cell("1"))
		small.check(e, e.KernelRestarted)
	} else if e := small.do(hog); traits.Memory.Enforcement != sandbox.Unenforced {
		small.check(e, e.KernelRestarted && e.OutOfMemory && !e.TimedOut && e.Exception != nil &&
			strings.Contains(e.Exception.Value, "memory"))
	}
	small.expectValue(cell("1+1"), "2")
}

func (s subject) otherKernelspec() {
	const dir = "~/.local/share/jupyter/kernels/"
	s.succeed(create(dir+"second/kernel.json",
		`{"argv": ["python3", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
		"language": "Snake", "interrupt_mode": "message", "env": {"WHERE": "${HOME}/x"}}`))
	s.succeed(create(dir+"broken/kernel.json",
		`{"argv": ["sh", "-c", "echo no luck >&2; exit 3"], "language": "none"}`))
	e := s.expectValue(cellIn("", "snake", "import os; print('first'); where = os.environ['WHERE']; where"),
		"'/home/agent/x'")
	s.check(e, e.Kernel == "second" && e.Stdout == "first\n")
	e = s.succeed(cellIn("", "second", "from IPython.display import *\nprint(0); clear_output(); print(1)\n"+
		"shown = display(2, display_id=True); print(3); shown.update(4); 5"))
	s.check(e, layout(e) == `"1\n" 4 "3\n" =5`)
	s.expectTimeout(cellIn("", "second", "while True: pass"))
	s.expectValue(cellIn("", "second", "where"), "'/home/agent/x'")
	s.expectException("where", "NameError")
	s.expectTimeout(cellIn("", "second", "import asyncio; await asyncio.sleep(300)"))
	s.expectValue(cellIn("", "second", "where"), "'/home/agent/x'")
	s.expectRefused(cellIn("", "cobol", "1"), `"cobol"`, "python", "second (Snake)")
	s.expectRefused(cellIn("", "broken", "1"), "code 3", "no luck")
}

func (s subject) kernelContexts() {
	for i := range 7 {
		s.expectValue(cellIn(fmt.Sprint("c", i), "", "seen = 'seen' in dir(); seen"), "False")
	}
	s.expectRefused(cellIn("extra", "", "1"), "limit of 8 kernels")
	must(s, s.space().Kernels().Stop(s.Context(), "c0"))
	if s.space().Kernels().Stop(s.Context(), "c0") == nil {
		s.Error("a kernel was stopped twice")
	}
	kernels, err := s.space().Kernels().List(s.Context())
	must(s, err)
	if len(kernels) != 7 || kernels[1].Context != "c1" ||
		kernels[1].Status != "idle" || kernels[1].Kernel != "builtin" {
		s.Errorf("the kernels are %+v", kernels)
	}
	s.expect("find /dev/shm -mindepth 1 -maxdepth 1 | wc -l", "7")
	s.expectValue(cellIn("c0", "", "'seen' in dir()"), "False")
}
