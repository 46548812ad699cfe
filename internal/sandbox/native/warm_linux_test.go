package native_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/wire"
)

var eventually = expecttest.Polling(10*time.Millisecond, 3*time.Minute)

// A result is what a command did.
type result struct {
	code           int
	stdout, stderr string
}

func run(t *testing.T, box sandbox.Sandbox, command guestclient.Command) (_ result, warm bool) {
	t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr, command.Timeout = &stdout, &stderr, 5*time.Minute
	exit, err := box.Guest().Exec(t.Context(), command)
	must(t, err)
	return result{exit.Code, stdout.String(), stderr.String()}, exit.Warm
}

// runWarm repeats a command until it starts warm, since a parent takes time to start and a slow child is given up.
func runWarm(t *testing.T, box sandbox.Sandbox, command guestclient.Command) (got result) {
	t.Helper()
	eventually(t, "the program starts warm", func() (warm bool) {
		got, warm = run(t, box, command)
		return warm
	})
	return got
}

func python(code string) guestclient.Command {
	return guestclient.Command{Argv: []string{"python3", "-c", code}}
}

// withLibraries returns a backend whose Python has these files in its site-packages, and that directory.
func withLibraries(t *testing.T, files map[string]string) (sandbox.Backend, string) {
	t.Helper()
	venv := nativetest.ToolchainDir(t)
	makeVenv(t, venv)
	sites, _ := filepath.Glob(venv + "/lib/python3*/site-packages")
	for name, content := range files {
		write(t, filepath.Join(sites[0], name), content)
	}
	t.Setenv("PATH", venv+"/bin:/usr/bin:/bin")
	return nativetest.Backend(t), sites[0]
}

// library begins a module that notes which process imported it.
const library = "import os; importer = int(os.readlink('/proc/self')); "

// importing prints whether a library was imported by another process, and then an expression.
func importing(name, expression string) guestclient.Command {
	return guestclient.Command{
		Script: fmt.Sprintf("python3 -c 'import os, %s; print(%[1]s.importer != os.getpid(), %s)'", name, expression),
	}
}

// awaitParent returns the expression's value once a parent has the library.
func awaitParent(t *testing.T, box sandbox.Sandbox, name, expression string) (value string) {
	t.Helper()
	eventually(t, name+" has a parent", func() (inherited bool) {
		value, inherited = strings.CutPrefix(runWarm(t, box, importing(name, expression)).stdout, "True ")
		return inherited
	})
	return strings.TrimSpace(value)
}

// childrenOf returns the children of those processes that have a word in their command line.
func childrenOf(word string, pids ...int) (children []int) {
	entries, _ := filepath.Glob("/proc/[0-9]*")
	for _, entry := range entries {
		status, _ := os.ReadFile(entry + "/status") // it may have ended
		for _, pid := range pids {
			if !strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
				continue
			}
			if line, _ := os.ReadFile(entry + "/cmdline"); strings.Contains(string(line), word) {
				child, _ := strconv.Atoi(filepath.Base(entry))
				children = append(children, child)
			}
		}
	}
	return children
}

func templates() []int { return childrenOf(wire.TemplateArg, os.Getpid()) }

func parents() []int { return childrenOf("/.warm/main.py", templates()...) }

// theOnly waits until find gives one process, and returns a handle that cannot come to mean another.
func theOnly(t *testing.T, find func() []int) *os.Process {
	t.Helper()
	var pids []int
	eventually(t, "there is one such process", func() bool {
		pids = find()
		return len(pids) == 1
	})
	process, err := os.FindProcess(pids[0])
	must(t, err)
	return process
}

func TestAParentThatDiesOrHangsMeansOneColdStart(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"Killed": syscall.SIGKILL, "Stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			box := start(t, nativetest.Backend(t))
			runWarm(t, box, python("pass"))
			parent := theOnly(t, parents)
			must(t, parent.Signal(signal))
			got, warm := run(t, box, python("print('ran', file=open('log', 'a')); print('done')"))
			if warm || got != (result{stdout: "done\n"}) {
				t.Errorf("got %+v, and warm is %v", got, warm)
			}
			_ = parent.Signal(syscall.SIGCONT) // if it lives, it now finds the order
			runWarm(t, box, python("pass"))
			expect(t, box, "cat log", "ran")
		})
	}
}

func TestAParentThatStaysStoppedIsReplaced(t *testing.T) {
	box := start(t, nativetest.Backend(t))
	runWarm(t, box, python("pass"))
	parent := theOnly(t, parents)
	must(t, parent.Signal(syscall.SIGSTOP))
	runWarm(t, box, python("pass"))
	eventually(t, "the stopped parent is gone", func() bool { return parent.Signal(syscall.Signal(0)) != nil })
}

func TestAKilledTemplateDoesNotStopLaterStarts(t *testing.T) {
	backend := nativetest.Backend(t)
	first := startFrom(t, backend, "first", onHost)
	runWarm(t, first, python("pass"))
	template := theOnly(t, templates)
	must(t, template.Kill())
	eventually(t, "its sandbox has ended", func() bool { return first.Guest().Ping(t.Context()) != nil })
	if got := runWarm(t, startFrom(t, backend, "second", onHost), python("print(1)")); got != (result{stdout: "1\n"}) {
		t.Errorf("got %+v", got)
	}
}

func TestAPythonThatCannotBeWarmedRunsColdAndSaysWhy(t *testing.T) {
	for why, c := range map[string]struct{ startUp, want string }{
		"prints": {"import sys; print('hello')", "hello\n1\n"},
		"starts a thread": {
			"import threading, time; threading.Thread(target=time.sleep, args=(60,), daemon=True).start()", "1\n",
		},
		"keeps a file open": {"import os; os.open('/etc/passwd', 0)", "1\n"},
	} {
		t.Run(why, func(t *testing.T) {
			backend, _ := withLibraries(t, map[string]string{"start.pth": c.startUp})
			box := start(t, backend)
			eventually(t, "the backend says why", func() bool {
				known := backend.Traits().WhyCold != ""
				got, warm := run(t, box, python("print(1)"))
				if warm || got.code != 0 || !strings.HasSuffix(got.stdout, c.want) {
					t.Fatalf("got %+v, and warm is %v", got, warm)
				}
				return known
			})
			if got := backend.Traits().WhyCold; !strings.Contains(got, why) {
				t.Errorf("the reason is %q", got)
			}
		})
	}
}

func TestAProgramsFilesAreWrittenWhenStartUpCodeHasAnAtexitHandler(t *testing.T) {
	backend, _ := withLibraries(t, map[string]string{"start.pth": "import atexit; atexit.register(int)"})
	box := start(t, backend)
	// The function refers to the globals, so only the garbage collector can close the file.
	runWarm(t, box, python("f = open('o', 'w'); f.write('x'); g = lambda: 0"))
	expect(t, box, "cat o; echo", "x")
}

func TestALibraryThatChangesOnTheHostIsSeenByTheNextRun(t *testing.T) {
	backend, site := withLibraries(t, map[string]string{"changing.py": library + "version = 'first'"})
	box := start(t, backend)
	for version, change := range map[string]func(content string){
		"rewritten": func(content string) { write(t, site+"/changing.py", content) },
		"replaced": func(content string) {
			write(t, site+"/new", content)
			must(t, os.Rename(site+"/new", site+"/changing.py"))
		},
	} {
		awaitParent(t, box, "changing", "0")
		change(library + "version = '" + version + "'")
		got, _ := run(t, box, importing("changing", "changing.version"))
		if !strings.HasSuffix(got.stdout, " "+version+"\n") {
			t.Errorf("got %+v, want %s", got, version)
		}
	}
}

func TestALibraryIsImportedAgainWhereTheSpaceWouldChangeIt(t *testing.T) {
	for name, c := range map[string]struct {
		value, setup, dir string
		env               map[string]string
		want              string
	}{
		"AVariableThatItRead": {value: "os.environ.get('V')", env: map[string]string{"V": "set"}, want: "False set"},
		"AllVariables": {
			value: "dict(os.environ).get('V')", env: map[string]string{"V": "set"}, want: "False set",
		},
		"TheWorkingDirectory":  {value: "os.getcwd()", dir: "/tmp", want: "False /tmp"},
		"AFileThatItLookedFor": {value: "os.path.exists('rc')", setup: "touch rc", want: "False True"},
		"AFileInTheHome": {
			value: "os.path.exists(os.path.expanduser('~/.rc'))", setup: "touch ~/.rc", want: "False True",
		},
		"ADirectoryThatItListed": {value: "os.listdir('/tmp')", setup: "touch /tmp/new", want: "False ['new']"},
		"APackageThatItListed": {
			value: "len(list(__import__('importlib.metadata').metadata.distributions(name='own')))",
			setup: "mkdir own-1.dist-info", want: "False 1",
		},
		"AModuleThatItImported": {
			value: "__import__('colorsys').ONE_THIRD", setup: "echo ONE_THIRD = 3 > colorsys.py", want: "False 3",
		},
		"ButNotForAnythingElse": {
			value: "os.environ.get('V')", setup: "touch rc", dir: "/tmp",
			env: map[string]string{"W": "set"}, want: "True None",
		},
	} {
		t.Run(name, func(t *testing.T) {
			backend, _ := withLibraries(t, map[string]string{"small.py": library + "value = " + c.value})
			box := start(t, backend)
			awaitParent(t, box, "small", "0")
			expect(t, box, c.setup, "")
			command := importing("small", "small.value")
			command.Dir, command.Env = c.dir, c.env
			got := runWarm(t, box, command)
			if strings.HasPrefix(c.want, "True") && !strings.HasPrefix(got.stdout, "True") {
				got = runWarm(t, box, command) // a child that happens to get its parent's id is given up
			}
			if got != (result{stdout: c.want + "\n"}) {
				t.Errorf("got %+v, want %s", got, c.want)
			}
		})
	}
}

func TestAnImpureLibraryGetsNoParent(t *testing.T) {
	for name, effect := range map[string]string{
		"Prints": "print('hello')",
		"StartsAThread": "import threading, time; " +
			"threading.Thread(target=time.sleep, args=(60,), daemon=True).start()",
		"KeepsAFileOpen":       "file = open('/etc/passwd')",
		"DrawsRandomBytes":     "token = os.urandom(8)",
		"DrawsARandomNumber":   "import random; token = random.random()",
		"ReadsItsArguments":    "import sys; first = sys.argv[0]",
		"KeepsItsProcessID":    "owner = os.getpid()",
		"ReadsTheProgramsPath": "import __main__; path = getattr(__main__, '__file__', None)",
		"KeepsATemporaryFile":  "import tempfile; own = tempfile.mkdtemp()",
		"WarnsItsImporter":     "import warnings; warnings.warn('old', DeprecationWarning, stacklevel=2)",
		"WritesAFile":          "open('made', 'w').close()",
		"SharesMemory":         "import mmap; shared = mmap.mmap(-1, 4096)",
	} {
		t.Run(name, func(t *testing.T) {
			backend, _ := withLibraries(t, map[string]string{"impure.py": library + effect, "pure.py": library})
			box := start(t, backend)
			importsItself := func() {
				if got := runWarm(t, box, importing("impure", "0")); !strings.HasSuffix(got.stdout, "False 0\n") {
					t.Fatalf("got %+v", got)
				}
			}
			importsItself()
			importsItself()
			// A key's parents with imports start one at a time, so the impure one has now had its turn.
			awaitParent(t, box, "pure", "0")
			importsItself()
		})
	}
}

func TestALibrarysOwnGeneratorIsSeededAgainUnlessItChoseTheSeed(t *testing.T) {
	backend, _ := withLibraries(t, map[string]string{
		"dice.py": library + "import random; free, fixed = random.Random(), random.Random(1)",
	})
	box := start(t, backend)
	first := awaitParent(t, box, "dice", "dice.free.random()")
	if first == awaitParent(t, box, "dice", "dice.free.random()") {
		t.Errorf("two programs drew %s", first)
	}
	if got := awaitParent(t, box, "dice", "dice.fixed.random()"); got != "0.13436424411240122" {
		t.Errorf("the seed 1 gave %s", got)
	}
}

func TestWhatAnImportWritesKeepsItsMode(t *testing.T) {
	backend, _ := withLibraries(t, map[string]string{
		"private.py": library +
			"os.makedirs('/tmp/own', 0o700, True); os.close(os.open('/tmp/own/key', os.O_CREAT, 0o600))",
	})
	awaitParent(t, start(t, backend), "private", "0")
	box := startFrom(t, backend, "fresh", onHost)
	if got := runWarm(t, box, importing("private", "0")); got.code != 0 {
		t.Errorf("got %+v", got)
	}
	expect(t, box, "stat -c %a /tmp/own /tmp/own/key", "700\n600")
}

func ofTenant(name string) sandbox.Spec { return sandbox.Spec{Image: sandbox.HostImage, Tenant: name} }

func TestOnlyTheSpacesOfOneTenantShareAParent(t *testing.T) {
	backend := nativetest.Backend(t)
	var hashes []string
	for i, tenant := range []string{"one", "one", "other"} {
		hashes = append(hashes,
			runWarm(t, startFrom(t, backend, fmt.Sprint(i), ofTenant(tenant)), python("print(hash('a'))")).stdout)
	}
	if hashes[0] != hashes[1] || hashes[0] == hashes[2] || len(templates()) != 2 {
		t.Errorf("the hashes are %q, and the templates %v", hashes, templates())
	}
}

func TestAParentThatMayMakeSetIDFilesIsKeptFromTheHostsDirectories(t *testing.T) {
	backend, writing := nativetest.Backend(t), onHost
	writing.Mounts = sandbox.MountsOf([]sandbox.Mount{{Source: openDir(t), Target: "/mnt/shared"}})
	start(t, backend)
	startFrom(t, backend, "writing", writing)
	if len(templates()) != 2 {
		t.Errorf("the templates are %v", templates())
	}
}

func TestParentsAreBoundedInNumber(t *testing.T) {
	const perTenant, inAll = 8, 16
	files := map[string]string{}
	for i := range perTenant + 2 {
		files[fmt.Sprintf("library%d.py", i)] = library
	}
	backend, _ := withLibraries(t, files)
	var boxes []sandbox.Sandbox
	useAll := func() {
		for _, box := range boxes {
			for file := range files {
				if got, _ := run(t, box, importing(strings.TrimSuffix(file, ".py"), "0")); got.code != 0 {
					t.Fatalf("got %+v", got)
				}
			}
		}
	}
	for i, most := range []int{perTenant, inAll, inAll} {
		boxes = append(boxes, startFrom(t, backend, fmt.Sprint(i), ofTenant(fmt.Sprint(i))))
		eventually(t, "the parents reach their bound", func() bool {
			useAll()
			return len(parents()) >= most
		})
		for range 4 {
			useAll()
		}
		// One that has lost its place takes a moment to end.
		expecttest.Eventually(t, fmt.Sprint("there are at most ", most), func() bool { return len(parents()) <= most })
	}
}
