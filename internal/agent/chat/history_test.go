package chat

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

func TestReasoningGoesOnAfterTheHistoryIsTrimmed(t *testing.T) {
	for _, format := range llmtest.Formats {
		t.Run(format.String(), func(t *testing.T) {
			steps := 0
			provider := llmtest.Func(t, format, func(llmtest.Request) llmtest.Reply {
				steps++
				reply := shell("yes some words | head -200")
				if steps%3 == 0 {
					reply = llmtest.Reply{Text: "done"}
				}
				reply.Reasoning = fmt.Sprint("thought ", steps)
				return reply
			})
			endpoint := provider.Endpoint()
			endpoint.ContextTokens = 12_000
			model, err := llm.Connect(endpoint)
			must(t, err)
			c, _ := newChat(t, model)
			for i := 0; c.window.whole == 0 && i < 20; i++ {
				c.wantTurn(t, fmt.Sprint("request ", i), "")
			}
			c.wantTurn(t, "one more", "")
			requests := provider.Requests()
			got := fmt.Sprintf("%q", requests[len(requests)-1].Reasoning)
			if strings.Contains(got, `"thought 1"`) || !strings.Contains(got, fmt.Sprint("thought ", steps-1)) {
				t.Errorf("after %d steps the reasoning that went back is %s", steps, got)
			}
			if rejections := provider.Rejections(); len(rejections) > 0 {
				t.Errorf("the provider refused %q", rejections)
			}
		})
	}
}

func TestAModelThatSeesGetsAScaledImageAndTheUserTheOriginal(t *testing.T) {
	var wide bytes.Buffer
	must(t, png.Encode(&wide, image.NewGray(image.Rect(0, 0, 9000, 30))))
	encoded := base64.StdEncoding.EncodeToString(wide.Bytes())
	for format, want := range map[llmtest.Format]int{llmtest.Anthropic: 1, llmtest.Responses: 1, llmtest.OpenAI: 0} {
		t.Run(format.String(), func(t *testing.T) {
			read := llmtest.Reply{Calls: []llmtest.Call{{Name: "read_file", Arguments: `{"path": "wide.png"}`}}}
			provider := llmtest.New(t, format,
				shell("echo "+encoded+" | base64 -d >wide.png"), read, llmtest.Reply{Text: "black"})
			c, _ := newChat(t, provider.Model(t))
			c.wantTurn(t, "look", "")
			last := provider.Requests()[2]
			// The command holds the original once.
			if last.Images != want || strings.Count(string(last.Body), encoded) != 1 {
				t.Errorf("the model got %d images, want %d scaled ones: %s", last.Images, want, last.Text())
			}
			saved, err := os.ReadFile(c.Conversation.dir.Path(plotsDir, "1.png"))
			if err != nil || !bytes.Equal(saved, wide.Bytes()) {
				t.Errorf("the saved image is not the original: %v", err)
			}
		})
	}
}

func stepWith(images int, native string) []llm.Message {
	return []llm.Message{
		{Role: llm.Assistant, Calls: []llm.ToolCall{{ID: "a", Arguments: []byte("{}")}}, Native: []byte(native)},
		{Role: llm.User, Results: []llm.ToolResult{
			{CallID: "a", Text: strings.Repeat("word ", 200), Images: make([]llm.Image, images)},
		}},
	}
}

func TestReasoningOrImagesThatDoNotFitLeaveTheResultWhole(t *testing.T) {
	for _, step := range [][]llm.Message{stepWith(0, strings.Repeat("x", 8000)), stepWith(2, "")} {
		history := append([]llm.Message{{Role: llm.User, Text: "go"}}, step...)
		before := sizeOf(history)
		view, fits := new(window).fit(history, 1000)
		if !fits || view[2].Results[0].Text != step[1].Results[0].Text || sizeOf(history) != before {
			t.Errorf("fits is %t for %.200v", fits, view)
		}
	}
}

func TestOnlyTheNewestImagesAreKept(t *testing.T) {
	for _, c := range []struct {
		perStep, size int
		want          string
	}{
		{4, 1, "[4 8 12 16 20 10 14 18]"}, {16, 1, "[16 16 16 16 16 16 16 16]"}, {2, 1_500_000, "[2 4 6 3 5 3 5 3]"},
	} {
		history, w := []llm.Message{{Role: llm.User, Text: "go"}}, new(window)
		var counts []int
		for range 8 {
			step := stepWith(0, "")
			step[1].Results[0].Images = slices.Repeat([]llm.Image{{Data: make([]byte, c.size)}}, c.perStep)
			history = append(history, step...)
			view, _ := w.fit(history, 1<<20)
			count := 0
			for _, message := range view {
				for _, result := range message.Results {
					count += len(result.Images)
				}
			}
			counts = append(counts, count)
			if got := len(view[len(view)-1].Results[0].Images); got != c.perStep {
				t.Errorf("%+v: the last result has %d images", c, got)
			}
		}
		if got := fmt.Sprint(counts); got != c.want {
			t.Errorf("%+v: the requests held %s images", c, got)
		}
	}
}
