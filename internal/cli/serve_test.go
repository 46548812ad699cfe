package cli_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// status is zero when nothing answers.
func status(url string) int {
	response, err := http.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// begin starts a command that prints something, and returns once it has.
func (s *server) begin(spaceID, command string) (runID string, ended <-chan protocol.Run) {
	s.Helper()
	c, started, done := s.client(), make(chan string, 1), make(chan protocol.Run, 1)
	go func() {
		defer close(started)
		var id string
		run, _ := c.StreamRun(s.Context(), spaceID, shell(command), client.Observer{ // the run says how it ended
			Started: func(given string) error { id = given; return nil },
			Output: func(protocol.Output) error {
				if id != "" {
					started <- id
				}
				id = ""
				return nil
			},
		})
		done <- run
	}()
	runID = <-started
	if runID == "" {
		s.Fatalf("the run printed nothing: %+v", <-done)
	}
	return runID, done
}

func TestTheFirstStartShowsAndSavesAnAdminKey(t *testing.T) {
	u := newUser(t)
	first := u.serve()
	saved, err := os.Stat(filepath.Join(u.dataDir, "admin.key"))
	if err != nil || saved.Mode() != 0o600 || first.AdminKey == "" || status(first.DocsURL) != http.StatusOK {
		t.Fatalf("key file %v, %v; key %q; docs at %s", saved, err, first.AdminKey, first.DocsURL)
	}
	u.run("serve", "--listen", "127.0.0.1:0").exits(1, "another server")
	u.run("serve", "--data-dir", t.TempDir(), "--listen", strings.TrimPrefix(first.URL, "http://")).exits(1, "--listen")
	u.run("exec", "--", "true").exits(0)
	u.run("ls").exits(0)
	if code := first.end(syscall.SIGINT); code != 0 {
		t.Errorf("exit code %d", code)
	}
	for line := range strings.Lines(first.stderr.String()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, first.AdminKey) {
			t.Errorf("logged %s", line)
		}
	}
	u.run("ls").exits(1, "spaces serve")

	if second := u.serve(); second.AdminKey != "" {
		t.Error("the key was shown again")
	}
	u.with("AGENT_SPACES_API_KEY=" + first.AdminKey).run("ls").exits(0)
}

func TestAKeyFromTheEnvironmentIsAdminAndIsNotSaved(t *testing.T) {
	u := newUser(t).with("AGENT_SPACES_API_KEY=mine")
	u.write("config.yaml", "maxSpaces: 1\nmaxMemory: 256m")
	server := u.serve("--config", "config.yaml")
	if _, err := os.Stat(filepath.Join(u.dataDir, "admin.key")); err == nil || server.AdminKey != "" {
		t.Error("a key was made")
	}
	u.run("create", "--memory", "1g").exits(2, "at most 256")
	u.run("create").exits(0)
	u.run("create").exits(1, "--max-spaces")
}

func TestTheLinkToTheConsoleSignsInOnceAndStaysOutOfLogsThatOthersCouldUse(t *testing.T) {
	u := newUser(t).with("AGENT_SPACES_API_KEY=mine")
	local := u.serve()
	page, code, _ := strings.Cut(local.ConsoleURL, "#code=")
	for _, want := range []int{http.StatusOK, http.StatusUnauthorized} {
		response, err := http.Post(page+"console/session", "application/json", strings.NewReader(`{"code":"`+code+`"}`))
		u.must(err)
		response.Body.Close()
		if response.StatusCode != want || status(page) != http.StatusOK {
			t.Errorf("%s: got %s, want %d", local.ConsoleURL, response.Status, want)
		}
	}
	local.end(syscall.SIGINT)
	if strings.Contains(local.stderr.String(), code) {
		t.Error("the code was logged")
	}
	behindProxy := []string{"--preview-domain", "https://previews.example", "--allow-weak-limits"}
	if proxied := u.serve(behindProxy...); proxied.ConsoleURL != proxied.URL+"/" {
		t.Errorf("behind a proxy a pipe got %s", proxied.ConsoleURL)
	}
}

func TestRedirectedOutputHoldsNoSecretAndACommandMakesALink(t *testing.T) {
	u := newUser(t)
	server := u.start("serve", "--listen", "127.0.0.1:0", "--log-level", "debug")
	printed := server.readLine()
	signsIn := func(link, want string) {
		t.Helper()
		page, code, _ := strings.Cut(link, "#code=")
		for _, want := range []string{want, "has been used"} {
			response, err := http.Post(page+"console/session",
				"application/json", strings.NewReader(`{"code":"`+code+`"}`))
			u.must(err)
			text, err := io.ReadAll(response.Body)
			u.must(err, response.Body.Close())
			if !strings.Contains(string(text), want) {
				t.Errorf("%s: got %s, want %s", link, text, want)
			}
		}
	}
	link := u.run("console").exits(0).line()
	signsIn(link, `"admin":true`)
	secret := u.run("keys", "create", "ci").line()
	ordinary := u.with("AGENT_SPACES_API_KEY=" + secret)
	signsIn(decodeLines[struct{ ConsoleURL string }](ordinary.run("console", "--json").exits(0))[0].ConsoleURL,
		`"name":"ci","admin":false`)

	u.must(server.cmd.Process.Signal(syscall.SIGTERM))
	rest, err := io.ReadAll(server.lines)
	key, unread := os.ReadFile(filepath.Join(u.dataDir, "admin.key"))
	u.must(err, unread)
	server.wait()
	printed += string(rest) + server.stderr.String()
	for _, hidden := range []string{
		"#code=", link[strings.Index(link, "=")+1:], strings.TrimSpace(string(key)), secret,
	} {
		if strings.Contains(printed, hidden) {
			t.Errorf("%s is in:\n%s", hidden, printed)
		}
	}
	if !strings.Contains(printed, "admin.key") || !strings.Contains(printed, "spaces console") {
		t.Errorf("no way in is named in:\n%s", printed)
	}
}

func TestATerminalIsShownTheNewKeyAndALink(t *testing.T) {
	w := newUser(t).openWindow("serve", "--listen", "127.0.0.1:0")
	w.shows("ask_")
	w.shows("/#code=")
	w.press("\x03", "shutting down")
	w.closes(0)
}

func TestRevokingAKeyInAnotherProcessEndsItsCommand(t *testing.T) {
	u := newUser(t)
	u.serve()
	running := u.with("AGENT_SPACES_API_KEY="+u.run("keys", "create", "ci").line()).
		start("exec", "--remote", "--", "sh", "-c", "echo begun; sleep 25")
	u.must(running.stdin.Close())
	running.readLine()
	u.run("keys", "revoke", "ci").exits(0)
	if code := running.wait(); code == 0 || !strings.Contains(running.stderr.String(), "revoked") {
		t.Errorf("exit code %d, stderr: %s", code, &running.stderr)
	}
}

func TestAServerThatCanStartNoSpaceDoesNotServe(t *testing.T) {
	u := newUser(t)
	u.run("serve", "--listen", "127.0.0.1:0", "--image", "py:3").exits(2, "py:3").prints("")
	u.wantNoOwners()
}

func TestShutdownFailsReadinessAndLetsRunsFinishWithinTheGrace(t *testing.T) {
	u := newUser(t)
	server := u.serve("--shutdown-grace", "4s")
	id := u.run("create").line()
	_, short := server.begin(id, "echo begun; sleep 1; echo done | tee kept")
	_, long := server.begin(id, "echo begun; sleep 25")
	u.must(server.cmd.Process.Signal(syscall.SIGTERM))
	u.eventually("readiness fails", func() bool {
		return status(server.URL+"/health/ready") == http.StatusServiceUnavailable
	})

	if run := <-short; !run.Succeeded() || run.Events[0].Stdout != "begun\ndone\n" {
		t.Errorf("the short run ended as %+v", run)
	}
	if run := <-long; run.Status != protocol.RunError {
		t.Errorf("the long run ended as %+v", run)
	}
	if code := server.wait(); code != 0 {
		t.Errorf("exit code %d, stderr: %s", code, &server.stderr)
	}
	u.wantNoOwners()
	u.serve()
	u.run("cp", id+":kept", "-").exits(0).prints("done\n")
}
