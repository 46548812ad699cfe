package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func (u *user) configured(text string) *user {
	u.write("config.yaml", text)
	return u.with("AGENT_SPACES_CONFIG=config.yaml")
}

func TestExecObeysNamedPoliciesFilesAndTheCeiling(t *testing.T) {
	u := newUser(t).configured(
		"policies: {quiet: {shell: {blockedPatterns: [date]}}}\n" +
			"policyCeiling: {shell: {blockedPatterns: [id], maxTimeout: 20m}}")
	u.serve()
	u.write("cat.json", `{"base": "quiet", "shell": {"allowedCommands": ["cat"]}}`)
	u.write("long.yaml", "shell: {maxTimeout: 1h}")
	u.write("quiet", "base: permissive") // a file must not stand in for a name
	for _, place := range []string{"--remote=false", "--remote"} {
		u.run("exec", place, "--policy", "quiet", "echo", "date").exits(0).prints("date\n")
		u.run("exec", place, "--policy", "quiet", "date").exits(125, "shell.blockedPatterns", "; ").prints("")
		u.run("exec", place, "--policy", "permissive", "id").exits(125, "blockedPatterns").prints("")
		u.run("exec", place, "--policy", "long.yaml", "true").exits(125, "maxTimeout")
		u.feed("\xff", "exec", place, "--policy", "cat.json", "--env", "A=b", "cat").exits(0).prints("\xff")
		event := decodeLines[protocol.Event](u.run("exec", place, "--json", "--policy", "cat.json", "ls").exits(125))[0]
		if event.Type != protocol.EventPolicyDenied || event.Rule != "shell.allowedCommands" || event.Suggestion == "" {
			t.Errorf("%s: got %+v", place, event)
		}
	}
}

func TestExecTimesOutWhenThePolicySays(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("short.yaml", "shell: {maxTimeout: 300}")
		u.run("exec", place, "--policy", "short.yaml", "sleep", "30").exits(124, "timed out")
		u.run("exec", place, "--policy", "short.yaml", "--timeout", "1m", "true").exits(125, "maxTimeout")
		u.run("exec", place, "--policy", "permissive", "--timeout", "50m", "true").exits(0)
	})
}

func TestAMessagesOwnPolicyWinsOverTheFlags(t *testing.T) {
	u := newUser(t)
	u.write("p.yaml", "shell: {blockedPatterns: [date], approvalRequired: [id]}")
	var input, got string
	for _, space := range []string{
		`{}`, `{"policyOverrides": {"shell": {"blockedPatterns": []}}}`, `{"policy": "standard"}`,
	} {
		input += `{"space": ` + space +
			`, "operations": [{"type": "shell", "command": "date"}, {"type": "shell", "command": "id"}]}` + "\n"
	}
	for _, run := range decodeLines[protocol.Run](u.feed(input, "run", "--policy", "p.yaml", "-").exits(1)) {
		got += fmt.Sprint(run.Events[0].Success, run.Events[1].Success, ";")
	}
	if got != "false false;true false;true true;" {
		t.Errorf("got %s", got)
	}
}

func TestAllowNetAddsToThePolicysHosts(t *testing.T) {
	u := newUser(t).configured("policies: {ci: {network: {allowedDomains: [ci.test]}}}")
	u.serve()
	u.write("own.yaml", "network: {allowedDomains: [own.test]}")
	u.write("off.yaml", "network: {enabled: false, allowedDomains: [own.test]}")
	for policy, own := range map[string][]string{
		"standard": nil, "permissive": {"*:*"}, "ci": {"ci.test"}, "own.yaml": {"own.test"}, "off.yaml": nil,
	} {
		space := decodeLines[protocol.Space](u.run("create", "--json", "--policy",
			policy, "--allow-net", "a.test", "--allow-net", "b.test:22").exits(0))[0]
		got := space.PolicyOverrides.Network
		if !*got.Enabled || !slices.Equal(got.AllowedDomains, append(own, "a.test", "b.test:22")) {
			t.Errorf("%s: got %+v", policy, got)
		}
	}
	u.with("AGENT_SPACES_CONFIG=").run("create", "--policy", "ci", "--allow-net", "a.test").
		exits(0, "only the server knows")
	u.run("create", "--allow-net", "https://a.test/x").exits(2, "--allow-net")
	u.run("exec", "--space", "spc_1", "--allow-net", "a.test", "true").exits(125, "go with --space")
}

func TestExecReachesAnAllowedHostAndNamesABlockedOne(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl on PATH")
	}
	site := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer site.Close()
	host := strings.Replace(site.Listener.Addr().String(), "127.0.0.1", "site.test", 1)
	u := newUser(t).configured("network: {hosts: {site.test: 127.0.0.1}}")
	u.serve()
	for _, place := range []string{"--remote=false", "--remote"} {
		u.run("exec", place, "--allow-net", host, "curl", "-fsS", host).exits(0).prints("hello")
		u.run("exec", place, "sh", "-c", "curl -fs "+host+" || exit 9").exits(9, "--allow-net site.test").prints("")
	}
}
