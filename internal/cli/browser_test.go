package cli_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

func newBrowsingUser(t *testing.T) (_ *user, port string) {
	machinetest.Browser(t)
	return newUser(t).withWorld(nil)
}

func TestChatBrowsesAndAsksOnlyAboutThePagesHosts(t *testing.T) {
	t.Parallel()
	u, port := newBrowsingUser(t)
	visit := func(url string) llmtest.Reply { return toolCall("browser_navigate", toolArguments{"url": url}) }
	provider := llmtest.New(t, llmtest.Anthropic,
		visit("http://ip.test:"+port), toolCall("browser_screenshot", toolArguments{}),
		visit("https://news.test"), llmtest.Reply{Text: "That is all."})
	w := u.with(provider.Env()...).openChat()
	shown := w.types("look\r", "╭─ browser_navigate", "[y/N] ")
	if !strings.Contains(shown, "connect to ip.test:"+port) {
		t.Fatalf("the first question is about another host: %s", shown)
	}
	if shown := w.types("y\r", worldAddress, "Image saved: ",
		"connect to news.test.", "[y/N] "); strings.Contains(shown, "Port ") {
		t.Errorf("a port of the browser got a URL: %s", shown)
	}
	w.types("n\r", "That is all.", "you> ")
	if told := provider.Requests()[3].Text(); !strings.Contains(told, "policy refused: news.test]") {
		t.Errorf("the model was told: %s", told)
	}
	w.leaves("quit\r", 0)
}

func TestMCPBrowsesInAServersSpace(t *testing.T) {
	t.Parallel()
	u, port := newBrowsingUser(t)
	u.serve()
	p := u.startMCP("--remote", "--allow-net", "ip.test:"+port)
	p.request("tools/list", `{}`, "browser_navigate")
	u.run("ls", "-q").exits(0).prints("")
	p.request("tools/call", `{"name":"browser_navigate","arguments":{"url":"http://ip.test:`+port+`"}}`, worldAddress)
	p.request("tools/call", `{"name":"browser_screenshot"}`, `"image/png"`)
	p.request("tools/call", `{"name":"browser_navigate","arguments":{"url":"news.test"}}`, "policy refused: news.test]")
	p.must(p.stdin.Close())
	p.wait()
}
