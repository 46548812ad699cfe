package chat

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

func TestTheBrowserIsOfferedToAModelWithRoomForIt(t *testing.T) {
	_, absent := exec.LookPath("chromium")
	for size, want := range map[int]bool{4096: false, minRoomyContext: absent == nil} {
		provider := llmtest.New(t, llmtest.OpenAI, llmtest.Reply{Text: "hello"})
		endpoint := provider.Endpoint()
		endpoint.ContextTokens = size
		model, err := llm.Connect(endpoint)
		must(t, err)
		c, _ := newChat(t, model)
		c.wantTurn(t, "hello", "")
		if offered := provider.Requests()[0].Tools; slices.Contains(offered, "browser_click") != want {
			t.Errorf("with a context of %d the model gets %v", size, offered)
		}
	}
}
