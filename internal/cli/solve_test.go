package cli_test

import (
	"bufio"
	"bytes"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/protocol"
)

var coded = llmtest.Program

var reflected = llmtest.JSON(map[string]string{"reflection": "it fails \x1b]0;title\a"})

func TestSolveCorrectsItselfAndCollectsOnlyWhatWorked(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		provider := llmtest.New(u.T, llmtest.Anthropic,
			coded("open('junk', 'w') # \x1b[2J\nraise SystemExit('\\x1b[31m\\x9b')"), reflected,
			coded("import helper, os\ntotal = helper.N * 2\nopen('total', 'w').write(str(total))\n"+
				"print('\\x1b[H\\x9b', 'sk-' in str(os.environ))"))
		u.write("helper.py", "N = 21")
		u.write("check.py", "assert total == 42")
		first := u.with(provider.Env()...).run("solve", place, "--json", "--timeout=1m",
			"--copy", "helper.py", "--test", "check.py", "--out", "out", "double N")
		task := decodeLines[protocol.Task](
			first.exits(0, "Attempt 1 failed", "Reflection:", "Attempt 2 of 3", "verified"))[0]
		if task.Stdout != "\x1b[H\u009b False\n" || !strings.Contains(provider.Requests()[0].Text(), "helper.py") {
			u.Errorf("got %+v", task)
		}
		if made, _ := fs.Glob(os.DirFS(u.dir+"/out"), "*"); !slices.Equal(made, []string{"helper.py", "total"}) {
			u.Errorf("--out holds %q", made)
		}
		again := u.run("solve", "--resume", task.ID).exits(0)
		again.prints(`\x1b[H\u009b False` + "\n")
		if shown := first.stdout + first.stderr + again.stderr; strings.ContainsAny(shown, "\x1b\a\u009b") {
			u.Errorf("a control character reached the terminal: %q", shown)
		}
	})
}

func TestSolveGoesOnAfterAKillAtEveryStep(t *testing.T) {
	// A program waits at each gate until the test opens it. The first passes the Critic's cases, and fails alone.
	const gate = "gate() { : >/mnt/gates/$1; until [ -e /mnt/gates/$1.open ]; do sleep 0.01; done; }\n"
	replies := map[string]llmtest.Reply{
		"architect":  llmtest.JSON(map[string]any{"plan": "read the file"}),
		"program":    coded(gate + `[[ $BASH_EXECUTION_STRING == *gate\ case[s]* ]] || { gate run; exit 1; }`),
		"critic":     llmtest.JSON(map[string]any{"comment": "try this", "approved": false, "test": "gate cases"}),
		"security":   llmtest.JSON(map[string]any{"comment": "fine", "approved": true}),
		"reflection": reflected,
		"revision":   coded(gate + "cat input; echo ${#TOKEN} $PASSED"),
	}
	var mu sync.Mutex
	var held string
	var holding bool
	answered := map[string]int{}
	provider := llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		mu.Lock()
		defer mu.Unlock()
		if request.Step() == held {
			holding = true
			return llmtest.Reply{Wait: make(chan struct{})}
		}
		answered[request.Step()+" "+request.Model]++
		return replies[request.Step()]
	})
	u := newUser(t).with(provider.Env()...).with("PASSED=on")
	u.write("input", "copied\n")
	gates := filepath.Join(u.dir, "gates")
	u.must(os.Mkdir(gates, 0o777), os.Chmod(gates, 0o777))
	const secret = "TOKEN=hunter2-secret"
	args := []string{
		"solve", "--swarm", "--language=shell", "--timeout=1m", "--copy=input", "--mount=gates:/mnt/gates",
		"--role-model=security=guard", "--env=PASSED", "--env", secret, "show it",
	}
	elsewhere, id := t.TempDir(), ""

	for _, step := range []string{"architect", "program", "security", "cases", "run", "reflection", "revision"} {
		mu.Lock()
		held, holding = step, false
		mu.Unlock()
		command := u.command(args...)
		if id != "" {
			command.Dir = elsewhere
		}
		stderr, err := command.StderrPipe()
		u.must(err, command.Start())
		lines := bufio.NewScanner(stderr)
		await := func(start string) string {
			for seen := ""; ; seen += lines.Text() + "\n" {
				if !lines.Scan() {
					t.Fatalf("at %s, solve ended with:\n%s", step, seen)
				}
				if rest, found := strings.CutPrefix(lines.Text(), start); found {
					return rest
				}
			}
		}
		id, _, _ = strings.Cut(await("Task "), ",")
		args = []string{"solve", "--resume", id, "--env", secret}
		if step == "security" {
			await("Critic")
			u.run(args...).exits(1, `"running"`)
		}
		u.eventually("solve reaches "+step, func() bool {
			mu.Lock()
			defer mu.Unlock()
			_, err := os.Stat(filepath.Join(gates, step))
			return holding || err == nil
		})
		u.must(command.Process.Signal(syscall.SIGKILL))
		_ = command.Wait() // it was killed
		u.write("gates/"+step+".open", "")
	}

	mu.Lock()
	held = ""
	mu.Unlock()
	u.run("solve", "--resume", id).exits(2, "--env TOKEN=VALUE")
	task := decodeLines[protocol.Task](u.run(append(args, "--json")...).exits(0))[0]
	mu.Lock()
	defer mu.Unlock()
	want := map[string]int{
		"architect scripted": 1, "program scripted": 1, "critic scripted": 2,
		"security guard": 2, "reflection scripted": 1, "revision scripted": 1,
	}
	if task.Stdout != "copied\n14 on\n" || task.Usage.Calls != 8 || !maps.Equal(answered, want) {
		t.Errorf("answered %v for %+v", answered, task)
	}
	u.wantNoOwners()
	databases, _ := filepath.Glob(filepath.Join(u.dataDir, "spaces.db*"))
	var stored []byte
	for _, path := range databases {
		content, err := os.ReadFile(path)
		u.must(err)
		stored = append(stored, content...)
	}
	if !bytes.Contains(stored, []byte(id)) || bytes.Contains(stored, []byte("hunter2")) ||
		bytes.Contains(stored, []byte(llmtest.Key)) {
		t.Error("the database lacks the task, or holds a secret")
	}
}

func TestSolveWorksBesideAServerWhoseTasksOutliveIt(t *testing.T) {
	release := make(chan struct{})
	provider := llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		reply := coded("exit 3")
		if strings.Contains(request.Text(), "on the server") {
			reply = coded("echo served")
			reply.Wait = release
		}
		return reply
	})
	u := newUser(t).with(provider.Env()...).with("MAX_REFLEXION_ATTEMPTS=1", "SANDBOX_TIMEOUT_SECONDS=60.5")
	first := u.serve()
	standing, err := first.client().CreateSpace(t.Context(), protocol.SpaceOptions{})
	u.must(err)
	served, err := first.client().CreateTask(t.Context(), protocol.TaskOptions{
		Task: "on the server", Language: protocol.Shell,
	})
	u.must(err)

	local := decodeLines[protocol.Task](
		u.run("solve", "--json", "--language=sh", "fail").exits(1, "Attempt 1 of 1", "exit code 3", "--resume"))[0]
	u.run("solve", "--language=sh", "--space", standing.ID, "fail").exits(1, "exit code 3")
	u.run("exec", "--space", standing.ID, "--", "true").exits(0)
	_, err = first.client().ResumeTask(t.Context(), local.ID, protocol.TaskResumption{})
	if err == nil || !strings.Contains(err.Error(), "spaces solve --resume") {
		t.Errorf("the server resumed a task of the command line: %v", err)
	}
	if text := provider.Requests()[0].Text(); !strings.Contains(text, "1m0.5s") {
		t.Errorf("the timeout is not the variable's:\n%s", text)
	}

	first.end(syscall.SIGKILL)
	second := u.serve().client()
	if task, err := second.GetTask(t.Context(), served.ID); err != nil || task.Status != protocol.TaskInterrupted {
		t.Fatalf("got %+v, %v", task, err)
	}
	close(release)
	_, err = second.ResumeTask(t.Context(), served.ID, protocol.TaskResumption{})
	u.must(err)
	if task, err := second.FollowTask(t.Context(), served.ID, nil); err != nil ||
		task.Stdout != "served\n" || task.MaxAttempts != 1 {
		t.Errorf("got %+v, %v", task, err)
	}
}

func TestSolveSaysWhatIsWrongBeforeItAsksAModel(t *testing.T) {
	noOllama := httptest.NewServer(http.NotFoundHandler())
	defer noOllama.Close()
	u := newUser(t)
	u.env = slices.DeleteFunc(u.env, func(v string) bool {
		return strings.Contains(v, "_API_KEY=") || strings.Contains(v, "_BASE_URL=") || strings.HasPrefix(v, "LLM_")
	})
	u = u.with("OLLAMA_BASE_URL=" + noOllama.URL)
	u.write("empty.py", "\n")
	u.run("solve", "x").exits(2, "_API_KEY")
	u.run("solve").exits(2, "say what to solve")
	u.run("solve", "--test=empty.py", "x").exits(2, "any program would pass")
	u.run("solve", "--language=cobol", "x").exits(2, "python, typescript or shell")
	u.run("solve", "--resume=tsk_none").exits(2, "not found")
	u.run("solve", "--resume=tsk_none", "--swarm").exits(2, "keeps its own")
	u.with("SANDBOX_CPU_LIMIT=lots").run("solve", "x").exits(2, "SANDBOX_CPU_LIMIT")
}

func TestACopiedDirectoryBringsAnAgentNoKeys(t *testing.T) {
	const secret, search = "sk-from-a-file", "grep -rh sk- . ; cat data/wanted"
	u := newUser(t)
	u.must(os.MkdirAll(filepath.Join(u.dir, "data"), 0o777), os.Symlink("data/keys", filepath.Join(u.dir, ".env")))
	for _, name := range []string{".env.local", "data/.env.local", "data/keys"} {
		u.write(name, "GROQ_API_KEY="+secret+"\n")
	}
	u.write("data/wanted", "it came along")
	program := coded("import os\nos.system('" + search + "')")
	u.write("suite.yaml", "tasks: [{id: a, prompt: b, test: assert 0, grader: assert 0}]")
	call := llmtest.Reply{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command": "` + search + `"}`}}}
	provider := llmtest.New(t, llmtest.OpenAI, program, program, reflected, coded("pass"), call,
		llmtest.Reply{Text: "done"})
	u = u.with(provider.Env()...)
	flags := []string{"--copy=.", "--timeout=1m"}
	for _, args := range [][]string{{"solve", "look"}, {"eval", "--max-attempts=2", "suite.yaml"}, {"chat"}} {
		before := len(provider.Requests())
		got := u.feed("look\n", append(args, flags...)...).exits(0, "left out data/keys")
		seen := got.stdout + got.stderr
		for _, request := range provider.Requests()[before:] {
			seen += request.Text()
		}
		if strings.Contains(seen, secret) || !strings.Contains(seen, "it came along") ||
			strings.Count(got.stderr, "left out .env.local") != 1 {
			t.Errorf("%s showed:\n%s", args[0], seen)
		}
	}
}
