package cli_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/space/vault"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// wantStored decrypts one of the admin's secrets, as no command can.
func (u *user) wantStored(name, want string) {
	u.Helper()
	records, err := store.Open(u.Context(), filepath.Join(u.dataDir, "spaces.db"))
	u.must(err)
	defer records.Close()
	got, err := vault.New(records, datadir.Dir(u.dataDir), vault.Options{}).Get(u.Context(), rest.AdminKeyID, name)
	if err != nil || got.Value != want {
		u.Errorf("%s is %.80q, %v; want %.80q", name, got.Value, err, want)
	}
}

func TestSecretsAreSetListedAndRemoved(t *testing.T) {
	t.Parallel()
	eachPlace(t, func(u *user, place string) {
		u.run("secrets", "ls", place, "--json").exits(0).prints("[]\n")
		u.feed("hunter2\n", "secrets", "set", place, "github", "--host", "a.test,b.test", "--host", "*.c.test:8443",
			"--header", "Authorization: Bearer {}").exits(0).prints("github\n")
		u.wantStored("github", "hunter2")
		listed := u.run("secrets", "ls", place).exits(0).stdout
		row := regexp.MustCompile(`\ngithub +a.test,b.test,\*.c.test:8443 .* Authorization: Bearer {}\n$`)
		if !row.MatchString(listed) {
			u.Errorf("listed:\n%s", listed)
		}
		u.feed("\xff", "secrets", "set", place, "github", "--host", "a.test").exits(2, "not UTF-8")
		u.run("secrets", "rm", place, "other", "github").exits(1, `"other" not found`).prints("github\n")
		u.run("secrets", "ls", place, "--json").exits(0).prints("[]\n")
	})
}

func TestASecretsValueIsTakenAsPeoplePipeIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	longest := strings.Repeat("a", protocol.MaxSecretBytes)
	for piped, want := range map[string]string{
		"a b": "a b", "b\r\n": "b", "c\n\n": "c", "\ufeffd\r\n": "d", "\xff\xfee\x00\r\x00\n\x00": "e",
		"\ufeff" + longest + "\r\n": longest,
	} {
		u.feed(piped, "secrets", "set", "token", "--host", "a.test").exits(0)
		u.wantStored("token", want)
	}
	for piped, says := range map[string]string{
		"": "stdin holds no value", "\n": "stdin holds no value", "hunter2\nmore\n": "line break",
		"hunter2 \r\n": "white space", strings.Repeat("hunter2", 1<<20): "16 KiB",
	} {
		said := u.feed(piped, "secrets", "set", "token", "--host", "a.test").exits(2, says).stderr
		if strings.Contains(said, "hunter2") {
			u.Errorf("the error holds the value: %.200s", said)
		}
	}
	for says, args := range map[string][]string{
		"name alone":         {"token", "hunter2", "--host", "a.test"},
		"comes from stdin":   {"token=hunter2", "--host", "a.test"},
		"--host":             {"token"},
		"with --remote":      {"token", "--host", "a.test", "--remote", "--database", "other.db"},
		"matches every host": {"token", "--host", "*"},
		"one {}":             {"token", "--host", "a.test", "--header", "Authorization: Bearer hunter2"},
	} {
		said := u.run(append([]string{"secrets", "set"}, args...)...).exits(2, says).stderr
		if strings.Contains(said, "hunter2") {
			u.Errorf("the error holds the value: %s", said)
		}
	}
}

func TestThePromptForASecretShowsNothingAndLeavesTheTerminalAsItWas(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, step := range []struct {
		typed string
		code  int
	}{{"hunter2\r", 0}, {"hunter3\x03", 130}, {strings.Repeat("hunter4", 600) + "\r", 2}} {
		command := u.command("secrets", "set", "token", "--host", "a.test")
		terminal, err := pty.Start(command)
		u.must(err)
		echoes := func() bool {
			state, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
			u.must(err)
			return state.Lflag&unix.ECHO != 0
		}
		u.eventually("echo is off", func() bool { return !echoes() })
		_, err = terminal.WriteString(step.typed)
		u.must(err)
		shown, _ := io.ReadAll(terminal) // it ends with EIO
		_ = command.Wait()
		if code := command.ProcessState.ExitCode(); code != step.code || !echoes() ||
			!bytes.Contains(shown, []byte("Value of token")) || bytes.Contains(shown, []byte("hunter")) {
			u.Errorf("%.10q: code %d, echo %v, and shown %q", step.typed, code, echoes(), shown)
		}
		u.must(terminal.Close())
		u.wantStored("token", "hunter2")
	}
}

func TestAfterTheEncryptionKeyIsLostAResetLetsSecretsBeSetAgain(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	set := []string{"secrets", "set", "token", "--host", "a.test"}
	u.run("secrets", "reset", "any").exits(1, "nothing encrypted")
	u.with("AGENT_SPACES_SECRETS_KEY=short").feed("first", set...).exits(1, "fewer than 32")
	u.with("AGENT_SPACES_SECRETS_KEY="+strings.Repeat("k", 32)).feed("first", set...).exits(0)
	said := u.feed("second", set...).exits(1, "AGENT_SPACES_SECRETS_KEY is not set", "secrets.key").stderr
	_, advice, _ := strings.Cut(said, "with: spaces ")
	u.run("secrets", "reset", "another").exits(1, "nothing was deleted")
	u.run(strings.Fields(advice)...).exits(0)
	u.feed("second", set...).exits(0)
	u.wantStored("token", "second")
}

func TestTheEncryptionKeyReachesNoSpaceAndNoChildProcess(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.feed("hunter2", "secrets", "set", "token", "--host", "a.test").exits(0)
	path := filepath.Join(u.dataDir, vault.KeyFile)
	text, err := os.ReadFile(path)
	u.must(err)
	key := strings.TrimSpace(string(text))

	// --copy runs git on the host.
	u.write("bin/git", "#!/bin/sh\nenv >>"+u.dir+"/inherited\nexit 1\n")
	u.write("project/.git/HEAD", "ref: refs/heads/main\n")
	u.write("project/.git/index", "")
	u.write("project/secrets.key", key)
	seen := u.with("AGENT_SPACES_SECRETS_KEY="+key, "PATH="+u.dir+"/bin:"+os.Getenv("PATH")).run(
		"exec", "--copy", "project", "--", "sh", "-c",
		`cat "$0" /proc/[0-9]*/environ; find . -name secrets.key | xargs -r cat; echo looked`, path).exits(0)
	inherited, err := os.ReadFile(filepath.Join(u.dir, "inherited"))
	u.must(err)
	if !strings.Contains(seen.stdout, "looked") || strings.Contains(seen.stdout+string(inherited), key) {
		u.Errorf("the space saw %q, and git %q", seen.stdout, inherited)
	}
	u.run("exec", "--mount", u.dataDir+":/data", "--", "cat", "/data/"+vault.KeyFile).exits(125, "data directory")
}
