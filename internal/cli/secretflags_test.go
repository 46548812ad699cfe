package cli_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/protocol"
)

const token = "ghp_4fT9xQ2LmZ7vB1nK8sD3wY6hJ0cR5eUa"

// A tokenAPI is an HTTPS server at api.test, which answers "welcome" only to a request that bears the token.
type tokenAPI struct {
	// host has the port. fetch is a command that sends $TOKEN there, and program is the same in Python.
	host, fetch, program string
}

// withTokenAPI returns a user whose commands and servers can reach a tokenAPI, and trust it.
func (u *user) withTokenAPI() (*user, tokenAPI) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	u.must(err)
	template := &x509.Certificate{DNSNames: []string{"api.test"}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	u.must(err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+token {
			fmt.Fprintln(w, "welcome")
		} else {
			fmt.Fprintln(w, "stranger")
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}}
	server.StartTLS()
	u.Cleanup(server.Close)
	u.write("api.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	u.write("api.yaml", "network: {hosts: {api.test: 127.0.0.1}}")

	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	api := tokenAPI{host: "api.test:" + port}
	api.fetch = `curl -sS -H "Authorization: Bearer $TOKEN" https://` + api.host
	api.program = fmt.Sprintf("import os, urllib.request as r\nprint(r.urlopen(r.Request('https://%s', "+
		"headers={'Authorization': 'Bearer ' + os.environ['TOKEN']})).read().decode(), end='')", api.host)
	return u.with("SSL_CERT_FILE="+u.dir+"/api.pem", "AGENT_SPACES_CONFIG="+u.dir+"/api.yaml"), api
}

// wantNoToken looks in every file of the data directory, and in texts.
func (u *user) wantNoToken(texts ...string) {
	u.Helper()
	if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, token) }) {
		u.Errorf("the token is in %q", texts)
	}
	_ = filepath.WalkDir(u.dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // an ordinary user cannot list all that spaces leave
		}
		if info, err := entry.Info(); err != nil || info.Size() > 64<<20 { // a sparse disk
			return nil //nolint:nilerr // a server has just removed it
		}
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(token)) {
			u.Errorf("the token is in %s", path)
		}
		return nil
	})
}

// wantTold checks that each request of a model holds each text, and not the token.
func (u *user) wantTold(requests []llmtest.Request, texts ...string) {
	u.Helper()
	for i, request := range requests {
		told := request.System + request.Text()
		if strings.Contains(told, token) ||
			slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(told, text) }) {
			u.Errorf("request %d: want %q and no token in:\n%s", i, texts, told)
		}
	}
}

func TestALocalSecretReachesItsHostFromEachCommand(t *testing.T) {
	t.Parallel()
	u, api := newUser(t).with("TOKEN=" + token).withTokenAPI()
	flag := "--secret=TOKEN@other.test, " + api.host
	seen := u.run("exec", flag, "--", "sh", "-c", api.fetch+"; env").exits(0)
	if !strings.HasPrefix(seen.stdout, "welcome\n") || !strings.Contains(seen.stdout, "\nTOKEN=spaces_secret_") {
		t.Errorf("got %s", seen.stdout)
	}
	u.feed(api.fetch, "shell", flag).exits(0).prints("welcome\n")

	// A message's own variable replaces the flag's.
	messages, err := json.Marshal([]protocol.OneShot{
		{Message: shell(api.fetch)},
		{Message: shell("echo $TOKEN"), Space: &protocol.SpaceOptions{Env: map[string]string{"TOKEN": "own"}}},
	})
	u.must(err)
	runs := decodeLines[protocol.Run](u.feed(string(messages), "run", flag, "-").exits(0))
	if runs[0].Events[0].Stdout != "welcome\n" || runs[1].Events[0].Stdout != "own\n" {
		t.Errorf("got %+v", runs)
	}

	p := u.start("mcp", flag)
	p.request("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}`,
		"- $TOKEN for other.test, "+api.host)
	p.callShell(api.fetch, "welcome")
	u.must(p.stdin.Close())
	p.wait()
	u.wantNoToken(seen.stdout, seen.stderr, p.stderr.String())
}

func TestAStoredSecretWorksLocallyAndOnAServer(t *testing.T) {
	t.Parallel()
	u, api := newUser(t).withTokenAPI()
	s := u.serve("--pool-size", "0")
	u.feed(token, "secrets", "set", "github", "--host", api.host, "--header", "Authorization: Bearer {}").exits(0)
	told := "- $TOKEN for " + api.host + "; the header Authorization is set for you"
	provider := llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		if len(request.Tools) > 0 {
			return llmtest.Reply{Text: "noted"}
		}
		return coded(api.program)
	})
	u = u.with(provider.Env()...)
	id := u.run("create", "--secret", "TOKEN=github").line()
	for _, flags := range [][]string{
		{"--secret", "TOKEN=github"}, {"--secret", "TOKEN=github", "--remote"}, {"--space", id},
	} {
		u.run(slices.Concat([]string{"exec"}, flags, []string{"--", "curl", "-sS", "https://" + api.host})...).
			exits(0).prints("welcome\n")
		u.run(append([]string{"solve", "--timeout=1m", "go"}, flags...)...).exits(0).prints("welcome\n")
		u.chatSays("hello", "noted", flags...)
		u.start(append([]string{"mcp"}, flags...)...).request("initialize",
			`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}`, told)
	}
	u.write("suite.yaml", "{tasks: [{id: a, prompt: Go., grader: pass}], scenarios: [{id: b, prompt: Go., grader: pass}]}")
	u.run("eval", "--timeout=1m", "--max-attempts=1", "--secret", "TOKEN=github", "suite.yaml").exits(0)
	u.wantTold(provider.Requests(), told)
	if listed := u.run("ls").line(); !strings.Contains(listed, "SECRETS") || !strings.Contains(listed, "TOKEN=github") {
		t.Errorf("got %s", listed)
	}

	// The value in place of a name is not shown, sent or saved.
	var shown []string
	for _, args := range [][]string{
		{"run", "-"}, {"run", "-", "--remote"}, {"create"}, {"solve", "go"}, {"chat"}, {"chat", "--remote"},
	} {
		shown = append(shown, u.run(append(args, "--secret", "TOKEN="+token)...).
			exits(2, "--secret TOKEN=NAME", "there are: github", "spaces secrets set").stderr)
	}
	s.end(syscall.SIGTERM)
	u.wantNoToken(append(shown, s.stderr.String())...)
}

func TestABadSecretFlagIsExplainedAndNeverQuoted(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("TOKEN="+token, "EMPTY=", "BROKEN="+token+"\n", "AGENT_SPACES_BASE_URL=http://127.0.0.1:1")
	for flags, want := range map[string]string{
		"--secret UNSET_TOKEN@api.test":                   "UNSET_TOKEN, which is not set",
		"--secret EMPTY@api.test":                         "EMPTY, which is empty",
		"--secret BROKEN@api.test":                        "line break",
		"--secret TOKEN":                                  "VAR=NAME or VAR@HOST",
		"--secret TOKEN@":                                 "VAR=NAME or VAR@HOST",
		"--secret TOKEN@*":                                "matches every host",
		"--secret TOKEN@api.test,":                        "hosts[1]",
		"--secret TOKEN@https://x:" + token + "@api.test": "hosts[0]",
		"--secret TOKEN@a.test --secret TOKEN@b.test":     "TOKEN twice",
		"--secret TOKEN@a.test --env TOKEN=x":             "TOKEN is in both",
		"--secret TOKEN@a.test --env URL=x:" + token:      "--env URL holds the value",
		"--secret TOKEN@a.test --remote":                  "spaces secrets set NAME --host HOST --remote",
		"--secret TOKEN=npm-token":                        "TOKEN=npm-token: no stored secret",
		"--secret TOKEN=github --space spc_1":             "cannot go with --space",
		"--secret " + token:                               "never takes the secret itself",
		"--secret " + token + "@api.test":                 "with no $",
		"--secret " + token + "==":                        "VAR=NAME: no stored secret",
		"--secret TOKEN=" + token + "@api.test":           "there are: none",
		"--secret TOKEN@a.test --secret OTHER=env:TOKEN":  "OTHER=NAME: no stored secret",
	} {
		u.wantNoToken(u.run(strings.Fields("run - "+flags)...).exits(2, want).stderr)
	}
	u.wantNoToken(u.run("exec", "--secret", "TOKEN@a.test", "--", "echo", "Bearer "+token).
		exits(125, "an argument holds the value of the secret TOKEN").stderr)
	u.with("AGENT_SPACES_API_KEY=any").run("create", "--secret", "TOKEN@a.test").exits(2, "local spaces only")
	if offered := u.run("__complete", "exec", "--secret", "TOKE").line(); !slices.Contains(
		strings.Fields(offered), "TOKEN@") || strings.Contains(offered, token) {
		t.Errorf("the shell is offered %q", offered)
	}
}

func TestAResumedTaskReadsItsSecretAgain(t *testing.T) {
	t.Parallel()
	u, api := newUser(t).withTokenAPI()
	provider := llmtest.New(t, llmtest.OpenAI, coded("import os; exit(str(os.environ))"), reflected, coded(api.program))
	u = u.with(provider.Env()...)
	first := u.with("TOKEN=expired-token").
		run("solve", "--json", "--timeout=1m", "--max-attempts=1", "--secret", "TOKEN@"+api.host, "go").exits(1)
	id := decodeLines[protocol.Task](first)[0].ID
	u.run("solve", "--resume", id).exits(2, "TOKEN, which is not set")
	u.with("TOKEN="+token).run("solve", "--resume", id).exits(0).prints("welcome\n")
	u.wantTold(provider.Requests(), "- $TOKEN for "+api.host+"\n", "no network beyond the hosts of the secrets")
	u.wantNoToken()
}

func TestAResumedTaskStillHasTheEncryptionKeyOfTheVariable(t *testing.T) {
	t.Parallel()
	u, api := newUser(t).with("AGENT_SPACES_SECRETS_KEY=" + strings.Repeat("k", 32)).withTokenAPI()
	u = u.with(llmtest.New(t, llmtest.OpenAI, coded("exit(1)"), reflected, coded(api.program)).Env()...)
	u.feed(token, "secrets", "set", "github", "--host", api.host).exits(0)
	first := u.run("solve", "--json", "--timeout=1m", "--max-attempts=1", "--secret", "TOKEN=github", "go").exits(1)
	u.run("solve", "--resume", decodeLines[protocol.Task](first)[0].ID).exits(0).prints("welcome\n")
}

func TestAChatDoesNotAskAboutASecretsHostAndKeepsItWhenResumed(t *testing.T) {
	t.Parallel()
	without, api := newUser(t).withParrot().withTokenAPI()
	u := without.with("TOKEN=" + token)
	// The input is piped, so a question would be a denial.
	u.chatSays(api.fetch+"; env | tee env.txt", "welcome", "--secret", "TOKEN@"+api.host)
	without.run("chat", "--resume").exits(2, "TOKEN, which is not set")
	u.chatSays(api.fetch, "welcome", "--resume")
	u.chatSays(api.fetch, "the network refused", "--resume", "--secret", "TOKEN@other.test")
	without.chatSays("echo $TOKEN", "plain", "--resume", "--env", "TOKEN=plain")
	without.chatSays("echo $TOKEN", "plain", "--resume")
	u.chatSays(api.fetch, "welcome", "--resume", "--secret", "TOKEN@"+api.host)
	u.wantNoToken()
}
