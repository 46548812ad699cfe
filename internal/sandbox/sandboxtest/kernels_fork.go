package sandboxtest

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/agent-spaces/spaces/protocol"
)

func python(context, code string) protocol.Operation { return cellIn(context, "", code) }

func (s subject) tryFork(from, to string) error {
	_, err := s.space().Kernels().Fork(s.Context(), from, protocol.KernelForkOptions{Context: to}, nil)
	return err
}

func (s subject) forkKernel(from, to string) {
	s.Helper()
	must(s, s.tryFork(from, to))
}

func (s subject) stopKernels(contexts ...string) {
	s.Helper()
	for _, context := range contexts {
		must(s, s.space().Kernels().Stop(s.Context(), context))
	}
}

func (s subject) expectNoFork(from, to string, code protocol.Code, text string) {
	s.Helper()
	err := s.tryFork(from, to)
	if refusal, ok := errors.AsType[*protocol.Error](err); !ok || refusal.Code != code ||
		!strings.Contains(refusal.Message, text) {
		s.Errorf("a fork of %s to %s gave %v, want %s with %q", from, to, err, code, text)
	}
}

// forkedContexts leaves the default context alone, and no other kernel running.
func (s subject) forkedContexts(brief bool) {
	s.step("a fork has every variable, and goes its own way", subject.forkedState)
	s.step("a fork's processes are its own", subject.forkedProcesses)
	if !brief {
		s.step("a fork has its own loop, pools and connections", subject.forkedConcurrency)
	}
}

func (s subject) forkedState() {
	first := s.succeed(python("a", `import decimal, os, random, tempfile
numbers, items = (n * n for n in range(9)), [1]
next(numbers)
decimal.getcontext().prec = 3
random.seed(1)
file = tempfile.TemporaryFile(buffering=0)
file.write(b'abcdef'); file.seek(2)
log = open('/tmp/fork.log', 'a'); log.write('once');`))
	s.forkKernel("a", "b")
	s.freeze()
	s.forkKernel("b", "c")
	for _, context := range []string{"b", "a", "c"} {
		e := s.expectValue(python(context, "items.append(2); log.close(); print('"+context+"')\n"+
			"items, next(numbers), file.read(2), random.randrange(1000), str(decimal.Decimal(1) / 3)"),
			"([1, 2], 1, b'cd', 137, '0.333')")
		s.check(e, e.Stdout == context+"\n" && e.Kernel == first.Kernel && e.Warm == first.Warm)
	}
	s.expect("cat /tmp/fork.log; rm /tmp/fork.log", "once")
	e := s.succeed(python("c", "os.system('echo 1 >&2; echo 2 > /dev/stdout'); display(3); os.close(1)"))
	s.check(e, layout(e) == `"2\n" !"1\n" 3`)
	e = s.succeed(python("c", "print(4)"))
	s.check(e, e.Stdout == "4\n")
	s.stopKernels("a", "b", "c")
}

func (s subject) forkedProcesses() {
	const start = "import os, subprocess; child = subprocess.Popen(['sleep', '300'], start_new_session=True)\n" +
		"print(os.getpid(), child.pid)"
	pids := map[string]string{"a": s.succeed(python("a", start)).Stdout}
	for _, context := range []string{"b", "c"} {
		s.forkKernel("a", context)
		pids[context] = s.succeed(python(context, start)).Stdout
	}
	// A zombie counts as left.
	expectLeft := func(context, want string) {
		s.Helper()
		s.expect("n=0; for p in "+strings.TrimSpace(pids[context])+
			"; do [ ! -e /proc/$p ] || n=$((n+1)); done; echo $n", want)
	}
	e := s.expectTimeout(python("b", "while True: pass"))
	s.check(e, e.Stderr == "")
	e = s.do(python("c", "os._exit(7)"))
	s.check(e, e.KernelRestarted && e.Exception != nil && strings.Contains(e.Exception.Value, "code 7"))
	expectLeft("c", "0")
	s.expectValue(python("a", "child.poll() is None"), "True")
	s.stopKernels("a")
	expectLeft("a", "0")
	expectLeft("b", "2")
	s.forkKernel("b", "a") // which needs the files that the first kernel started with
	s.stopKernels("a")
	s.expectValue(python("b", "child.poll() is None"), "True")
	s.stopKernels("b")
	expectLeft("b", "0")
}

func (s subject) forkedConcurrency() {
	s.succeed(python("a", `import asyncio, concurrent.futures, socket
queue = asyncio.Queue()
await asyncio.sleep(0)
waiting = asyncio.ensure_future(queue.get())
await asyncio.get_running_loop().run_in_executor(None, int)
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(int).result()
ours, theirs = socket.socketpair()
theirs.send(b'kept')
listener = socket.create_server(('127.0.0.1', 0))
address = listener.getsockname()`))
	s.forkKernel("a", "b")
	for _, each := range [][2]string{{"b", "b''"}, {"a", "b'kept'"}} {
		s.expectValue(python(each[0], "queue.put_nowait(1)\nloop = asyncio.get_event_loop()\n"+
			"await waiting, await loop.run_in_executor(None, abs, 2), pool.submit(abs, 3).result(), ours.recv(9)"),
			"(1, 2, 3, "+each[1]+")")
	}
	e := s.expectTimeout(python("b", "await asyncio.sleep(300)"))
	s.check(e, strings.Contains(e.Stderr, "lacks the original's threads"))
	s.stopKernels("a")
	s.expectValue(python("b", "socket.create_server(address).close(); 'the port is free'"), "'the port is free'")
	s.stopKernels("b")
}

// forkedLibraries needs pandas, matplotlib, and the OpenMP that comes with them.
func (s subject) forkedLibraries() {
	const compute = `ran = []
body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ran.append)
ctypes.CDLL('libgomp.so.1').GOMP_parallel(body, None, 2, 0)
len(ran), int((np.ones((300, 300)) @ np.ones((300, 300))).sum())`
	s.expectValue(python("a", "import ctypes, numpy as np, pandas as pd\nnp.random.seed(0)\n"+
		"frame = pd.DataFrame({'n': [1, 2]})\n"+compute), "(2, 27000000)")
	s.forkKernel("a", "b")
	for _, context := range []string{"b", "a"} {
		s.expectValue(python(context, compute), "(2, 27000000)")
		s.expectValue(python(context, "frame.n += 1; int(frame.n.sum()), np.random.randint(100)"), "(5, 44)")
	}
	s.stopKernels("a")
	e := s.succeed(python("b", "frame.plot();"))
	s.check(e, s.pngs(e) == 1)
	s.stopKernels("b")
}

// refusedForks needs the default context's kernel to be the only one.
func (s subject) refusedForks() {
	s.expectNoFork("none", "b", protocol.CodeNotFound, "no Python kernel runs")
	s.expectNoFork("default", "default", protocol.CodeConflict, "has a kernel already")
	s.expectNoFork("default", "../b", protocol.CodeValidation, "not a name")
	cancel := s.beginCell("print('begun')\nwhile True: pass", false)
	s.expectNoFork("default", "b", protocol.CodeConflict, "is running a cell")
	cancel()

	var forks sync.WaitGroup
	for i := range 7 {
		forks.Go(func() {
			if err := s.tryFork("default", fmt.Sprint("f", i)); err != nil {
				s.Error(err)
			}
		})
	}
	forks.Wait()
	s.expectNoFork("default", "b", protocol.CodeConflict, "limit of 8 kernels")
	s.stopKernels("f3", "f4", "f5", "f6")

	pid := strings.TrimSpace(s.succeed(python("f0", "import os; print(os.getpid())")).Stdout)
	s.output(insideOnly + "kill -KILL " + pid + "; while [ -e /proc/" + pid + " ]; do sleep 0.01; done")
	s.expectNoFork("f0", "b", protocol.CodeNotFound, "variables are lost")

	s.succeed(python("f1", "import os; os.register_at_fork(after_in_child=lambda: os._exit(0))"))
	s.expectNoFork("f1", "b", protocol.CodeConflict, "ended meanwhile")
	// This kernel claims to have forked, and has not. It must not become the copy too.
	s.succeed(python("f2", `import os, spaces_runner
def pretend(self, _request):
    os.write(self.descriptors[0], spaces_runner.encode("fork_reply", {"status": "ok", "pid": os.getpid()}))
spaces_runner.Runner.fork = pretend`))
	s.expectNoFork("f2", "b", protocol.CodeConflict, "no child of the guest")
	s.expectValue(python("f1", "x"), "5")
	s.stopKernels("f1", "f2")
}
