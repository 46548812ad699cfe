package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
)

type toolArguments = map[string]any

func toolCall(name string, arguments toolArguments) llmtest.Reply {
	text, _ := json.Marshal(arguments)
	return llmtest.Reply{Calls: []llmtest.Call{{Name: name, Arguments: string(text)}}}
}

func shellCall(command string) llmtest.Reply {
	return toolCall("run_shell", toolArguments{"command": command})
}

// withParrot gives the user a model that runs each request as a command, and then repeats the result.
func (u *user) withParrot() *user {
	return u.with(llmtest.Func(u.T, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		last := request.Messages[len(request.Messages)-1]
		if len(last.Results) > 0 {
			return llmtest.Reply{Text: "it said: " + last.Results[0].Text}
		}
		if notice, command, found := strings.Cut(last.Text, "]\n\n"); found && strings.HasPrefix(notice, "[Notice") {
			return shellCall(command)
		}
		return shellCall(last.Text)
	}).Env()...)
}

// chatSays pipes one request in, and checks the reply.
func (u *user) chatSays(request, want string, flags ...string) (id string) {
	u.Helper()
	turns := decodeLines[struct{ Conversation, Reply string }](
		u.feed(request+"\n", append([]string{"chat", "--json"}, flags...)...).exits(0))
	if len(turns) != 1 || !strings.Contains(turns[0].Reply, want) {
		u.Fatalf("%s: got %+v, want %q", request, turns, want)
	}
	return turns[0].Conversation
}

// A chatWindow matches only what is shown after the last keys.
type chatWindow struct {
	*window
	seen int
}

func (u *user) openChat(flags ...string) *chatWindow {
	u.Helper()
	w := &chatWindow{window: u.with("NO_COLOR=1").openWindow(append([]string{"chat"}, flags...)...)}
	w.types("", "you> ")
	return w
}

// types presses keys, waits for the texts in order, and returns what was shown up to the last.
func (w *chatWindow) types(keys string, texts ...string) string {
	w.Helper()
	from := w.seen
	w.press(keys, "")
	for _, text := range texts {
		w.eventually("the screen shows "+text, func() bool { return strings.Contains(w.shown()[w.seen:], text) })
		w.seen += strings.Index(w.shown()[w.seen:], text) + len(text)
	}
	return w.shown()[from:w.seen]
}

func (w *chatWindow) leaves(keys string, code int) {
	w.Helper()
	w.types(keys, "\x1b[?2004l")
	w.closes(code)
}

func (u *user) wantEntries(dir string, want int) {
	u.Helper()
	if entries, _ := os.ReadDir(filepath.Join(u.dataDir, dir)); len(entries) != want {
		u.Errorf("%s holds %v, want %d entries", dir, entries, want)
	}
}

func TestChatEditsLinesAndLeavesTheTerminalAsItWas(t *testing.T) {
	t.Parallel()
	u := newUser(t).withParrot()
	for _, keys := range []string{"quit\r", " EXIT\r", "\x04", "half a line\x03"} {
		u.openChat().leaves(keys, 0)
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGQUIT} {
		w := u.openChat()
		u.must(w.cmd.Process.Signal(signal))
		w.leaves("", 128+int(signal))
	}
	u.wantEntries("chats", 0)
	u.wantEntries("spaces", 0)

	w := u.openChat()
	w.types("cho $((6*7))x\x7f\x01e\r", "╭─ run_shell", "│ echo $((6*7))", "╭─ result", "│ 42", "it said: 42", "you> ")
	w.types("\r\x1b[A\x05 again\r", "it said: 42 again", "you> ")
	w.types("\x1b[200~cat <<END\r\n\tone\rEND\r\x1b[201~echo two\r", "it said: \tone\r\ntwo", "you> ")
	u.run("chat", "--resume").exits(1, "open in another chat")
	w.leaves("quit\r", 0)

	w = u.openChat("--resume")
	w.types("\x1b[A\r", "it said: \tone\r\ntwo", "you> ")
	w.leaves("\x04", 0)
	u.wantNoOwners()
}

func TestCtrlCCancelsATurnAndEveryCallHasAResult(t *testing.T) {
	t.Parallel()
	for _, format := range llmtest.Formats {
		t.Run(format.String(), func(t *testing.T) {
			u, shared := newUser(t), t.TempDir()
			u.must(os.Chmod(shared, 0o777))
			both := shellCall("touch /mnt/s/began; sleep 100")
			both.Calls = append(both.Calls, shellCall("touch second").Calls...)
			half := llmtest.Reply{
				Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command":"touch half`}}, CutOff: true,
			}
			provider := llmtest.New(t, format, both, llmtest.Reply{Wait: make(chan struct{})},
				half, shellCall("ls -A; pgrep sleep"), llmtest.Reply{Text: "all done"})
			w := u.with(provider.Env()...).openChat("--mount", shared+":/mnt/s")
			w.types("first\r")
			u.eventually("the command runs", func() bool {
				_, err := os.Stat(filepath.Join(shared, "began"))
				return err == nil
			})
			w.types("\x03", "spaces: cancelled", "you> ")
			w.types("second\r")
			u.eventually("the model is asked", func() bool { return len(provider.Requests()) == 2 })
			w.types("\x03", "spaces: cancelled", "you> ")
			w.types("third\r", "Not run", "all done", "you> ")
			w.leaves("\x03", 0)

			var results []string
			for _, message := range provider.Requests()[4].Messages {
				for _, result := range message.Results {
					results = append(results, result.Text)
				}
			}
			if len(results) != 4 || !strings.Contains(results[0], "cancelled") ||
				!strings.Contains(results[1], "Not run") || results[3] != "[exit code 1]" {
				t.Errorf("the results are %q", results)
			}
		})
	}
}

// keepsItsFiles runs two chats and a server on one data directory.
func (u *user) keepsItsFiles(flags ...string) {
	u = u.withParrot()
	serveFlags := slices.Concat(flags, []string{"--pool-size", "0"})
	u.write("in", "copied")
	first := u.chatSays("echo $V | tee f", "set", slices.Concat(flags, []string{"--env", "V=set", "--copy", "in"})...)

	killed := u.start(slices.Concat([]string{"chat"}, flags)...)
	_, err := killed.stdin.Write([]byte("echo other | tee f\nsleep 100\n"))
	u.must(err)
	for !strings.Contains(killed.readLine(), "sleep 100") {
		continue
	}
	s := u.serve(serveFlags...)
	u.run("ls", "-q").exits(0).prints("")
	u.chatSays("cat f in; echo $V $W", "set\ncopiedset more", "--resume", first, "--env", "W=more", "--out", "out")
	u.wantFile("out/f", "set\n")
	killed.end(syscall.SIGKILL)
	if code := s.end(syscall.SIGTERM); code != 0 || strings.Contains(s.stderr.String(), "spd_") {
		u.Errorf("the server exited with %d: %s", code, &s.stderr)
	}

	ids := strings.Fields(u.run("chat", "ls", "-q").line())
	if len(ids) != 2 || ids[0] != first {
		u.Fatalf("listed %q", ids)
	}
	u.chatSays("cat f", "other", "--resume="+ids[1])
	u.run("chat", "--resume", "--image", "another").exits(2, "--image cannot be changed")
	u.with("AGENT_SPACES_RUNTIME=runsc").run("chat", "--resume").exits(2, "ask for the runtime runsc")
	u.run("chat", "rm", ids[0], ids[1]).exits(0)
	u.run("chat", "--resume", first).exits(2, "no such conversation")
	u.wantEntries("chats", 0)
	u.wantEntries("spaces", 0)
}

func TestChatKeepsItsFilesBesideAServerAndOtherChats(t *testing.T) {
	t.Parallel()
	t.Run("native", func(t *testing.T) {
		u := newUser(t)
		u.keepsItsFiles()
		u.wantNoOwners()
	})
	t.Run("docker", func(t *testing.T) {
		u := newUser(t).with("DOCKER_HOST=" + dockertest.Host(t))
		dir := datadir.Dir(u.dataDir)
		backend := dockertest.Open(t, dir, dockertest.Owner(t, dir))
		u.keepsItsFiles("--backend", "docker", "--image", dockertest.Image(t, backend))
		if kept, err := backend.Kept(t.Context()); err != nil || len(kept) > 0 {
			t.Errorf("the engine still has %q, %v", kept, err)
		}
	})
}

func TestChatWorksInAServersSpace(t *testing.T) {
	t.Parallel()
	u := newUser(t).withParrot()
	u.serve()
	u.run("chat", "--remote").exits(0)
	u.run("ls", "-q").exits(0).prints("")
	made := u.chatSays("echo kept | tee f", "kept", "--remote")
	u.chatSays("cat f", "kept", "--resume")
	lent := u.run("create").line()
	borrowed := u.chatSays("ls -A; echo end", "said: end", "--space", lent)
	u.run("chat", "rm", made, borrowed).exits(0)
	u.run("ls", "-q").exits(0).prints(lent + "\n")
}

func TestPipedChatDeniesWhatItCannotAskAndOutlivesAFailedTurn(t *testing.T) {
	t.Parallel()
	u, port := newUser(t).withParrot().withWorld(nil)
	u.write("rules.yaml", "shell: {approvalRequired: [rm]}")
	fetch := "curl -s http://ip.test:" + port
	result := u.feed(fetch+"\n\nrm -r .\nquit\necho never\n", "chat", "--policy", "rules.yaml").
		exits(0, "--allow-net ip.test:"+port, "denied what needs approval")
	if strings.Contains(result.stdout, worldAddress) ||
		strings.Contains(result.stdout, "never") || strings.Contains(result.stdout, "\x1b") {
		t.Errorf("printed %s", result.stdout)
	}
	u.chatSays(fetch, worldAddress, "--resume", "--allow-net", "ip.test:"+port)
	u.chatSays(fetch+"; rm -r .", "nobody can be asked", "--resume")

	flaky := llmtest.New(t, llmtest.OpenAI,
		llmtest.Reply{Status: 400, Text: "the model does not support tools"}, llmtest.Reply{Text: "second"})
	u.with(flaky.Env()...).feed("one\ntwo\n", "chat").exits(1, "cannot call tools; set LLM_MODEL").prints("second\n")
	u.with("OPENAI_API_KEY=refused-by-the-script").feed("one\n", "chat").exits(1, "OPENAI_API_KEY")
	u.wantEntries("chats", 2)
	u.run("chat", "a request").exits(2, "not from arguments")
}

func TestAnImageStaysUntilTheChatOnItIsRemoved(t *testing.T) {
	t.Parallel()
	u := newUser(t).withParrot()
	u.feed(u.busyboxRoot(), "image", "import", "-", "tiny").exits(0)
	id := u.chatSays("echo kept >f; cat f", "kept", "--image", "tiny")
	u.run("image", "rm", "tiny").exits(1, "in use by chat "+id)
	u.run("chat", "rm", id).exits(0)
	u.run("image", "rm", "tiny").exits(0)
}
