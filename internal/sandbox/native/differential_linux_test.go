package native_test

import (
	"compress/gzip"
	"embed"
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

//go:embed testdata/*.py
var testdata embed.FS

func program(t *testing.T, name string) string {
	t.Helper()
	source, err := testdata.ReadFile("testdata/" + name)
	must(t, err)
	return string(source)
}

func saveMain(t *testing.T, box sandbox.Sandbox, source string) {
	t.Helper()
	got, _ := run(t, box, guestclient.Command{Script: "cat > main.py", Stdin: strings.NewReader(source)})
	if got != (result{}) {
		t.Fatalf("got %+v", got)
	}
}

// runCold has the shell start a script, which is never warm.
func runCold(t *testing.T, box sandbox.Sandbox, script string) result {
	t.Helper()
	got, warm := run(t, box, guestclient.Command{Script: script + " #"})
	if warm {
		t.Fatal("the shell started it warm, so there is nothing to compare with")
	}
	return got
}

// cpythonModules has the longest first.
var cpythonModules = []string{
	"test_signal", "test_subprocess", "test_io", "test_threading", "test_atexit", "test_bufio", "test_builtin",
	"test_ctypes", "test_exceptions", "test_fcntl", "test_file", "test_fileio", "test_finalization", "test_fork1",
	"test_gc", "test_import", "test_importlib", "test_locale", "test_mmap", "test_os", "test_pkg", "test_posix",
	"test_pty", "test_random", "test_resource", "test_runpy", "test_select", "test_site", "test_sys",
	"test_tempfile", "test_thread", "test_threading_local", "test_threadsignals", "test_time", "test_traceback",
	"test_uuid", "test_warnings",
}

// cpythonOutcomes runs a module in a new sandbox. The first line of an outcome is its kind.
func cpythonOutcomes(t *testing.T, backend sandbox.Backend, start, module string) (outcomes map[string]string) {
	box := startFrom(t, backend, start+"-"+strings.ReplaceAll(module, "_", "-"), onHost)
	saveMain(t, box, program(t, "run_cpython_tests.py"))
	var got result
	if script := systemPython + " main.py " + start + " " + module; start == "warm" {
		got = runWarm(t, box, guestclient.Command{Script: script})
	} else {
		got = runCold(t, box, script)
	}
	if err := json.Unmarshal([]byte(output(t, box, "cat outcomes.json")), &outcomes); err != nil || got.code != 0 {
		t.Fatalf("%v: %+v", err, got)
	}
	return outcomes
}

func TestCPythonsOwnTestsEndTheSameWarmAndCold(t *testing.T) {
	machinetest.Long(t)
	if _, err := os.Stat("/usr/lib/python3.11/test/test_os.py"); err != nil {
		t.Skip("needs Debian's libpython3.11-testsuite")
	}
	backend := nativetest.Backend(t)
	var running errgroup.Group
	running.SetLimit(3) // the longest modules mostly sleep
	for _, module := range cpythonModules {
		running.Go(func() error {
			t.Run(module, func(t *testing.T) { compareOutcomes(t, backend, module) })
			return nil
		})
	}
	must(t, running.Wait())
}

func compareOutcomes(t *testing.T, backend sandbox.Backend, module string) {
	// Some cases depend on timing, so a difference counts only if it shows each time.
	var differing []string
	var warm, cold map[string]string
	for attempt := 0; attempt == 0 || attempt < 3 && len(differing) > 0; attempt++ {
		var both sync.WaitGroup
		both.Go(func() {
			t.Run("warm", func(t *testing.T) { warm = cpythonOutcomes(t, backend, "warm", module) })
		})
		both.Go(func() {
			t.Run("cold", func(t *testing.T) { cold = cpythonOutcomes(t, backend, "cold", module) })
		})
		both.Wait()
		if len(warm) != len(cold) || !slices.Contains(slices.Collect(maps.Values(cold)), "passed") {
			t.Fatalf("there are %d cases warm, and these cold: %.2000v", len(warm), cold)
		}
		if attempt == 0 {
			differing = slices.Sorted(maps.Keys(cold))
		}
		differing = slices.DeleteFunc(differing, func(name string) bool {
			return firstLine(warm[name]) == firstLine(cold[name])
		})
	}
	for _, name := range differing {
		t.Errorf("%s\nwarm: %s\ncold: %s", name, warm[name], cold[name])
	}
	kinds := map[string]int{}
	for _, outcome := range warm {
		kinds[firstLine(outcome)]++
	}
	t.Log(kinds)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// humanEvalVariable may name HumanEval.jsonl or HumanEval.jsonl.gz, to add to the project's own problems.
const humanEvalVariable = "SPACES_TEST_HUMANEVAL"

type problem struct {
	ID           string `json:"task_id"`
	Prompt, Test string
	Solution     string `json:"canonical_solution"`
	EntryPoint   string `json:"entry_point"`
}

func readProblems(t *testing.T, path string) (problems []problem) {
	t.Helper()
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	var lines io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		lines, err = gzip.NewReader(file)
		must(t, err)
	}
	for decoder := json.NewDecoder(lines); decoder.More() || len(problems) == 0; {
		var p problem
		must(t, decoder.Decode(&p))
		problems = append(problems, p)
	}
	return problems
}

func TestHumanEvalProblemsEndTheSameWarmAndCold(t *testing.T) {
	problems := readProblems(t, "../../agent/eval/testdata/humaneval.jsonl")
	if path := os.Getenv(humanEvalVariable); path != "" {
		problems = append(problems, readProblems(t, path)...)
	}
	backend := nativetest.Backend(t)
	for _, p := range problems {
		t.Run(p.ID, func(t *testing.T) {
			box := startFrom(t, backend, "problem", onHost)
			for solution, code := range map[string]int{p.Solution: 0, "    return None\n": 1, "    return (\n": 1} {
				saveMain(t, box, p.Prompt+solution+"\n"+p.Test+"\ncheck("+p.EntryPoint+")\n")
				const script = "python3 main.py"
				warm, cold := runWarm(t, box, guestclient.Command{Script: script}), runCold(t, box, script)
				if warm != cold || warm.code != code {
					t.Errorf("%s\nwarm: %+v\ncold: %+v\nwant exit code %d", solution, warm, cold, code)
				}
			}
		})
	}
}
