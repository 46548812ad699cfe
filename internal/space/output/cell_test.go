package output

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const shown = `{"Result":{"text/plain":"1"}}` + "\n"

func gather(write func(c *Cell)) (event protocol.Event, reserved int64) {
	c := NewCell("", nil, func(n int64) { reserved += n })
	write(c)
	c.Finish(&event)
	return event, reserved
}

func put(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

func TestOutputsHoldWhatStdoutKeptInWholeCharacters(t *testing.T) {
	for _, size := range []int{1, protocol.MaxOutputBytes / 5, protocol.MaxOutputBytes} {
		event, _ := gather(func(c *Cell) {
			for range 8 {
				put(c.Stdout, strings.Repeat("a", size)+"é"[:1])
				put(c, shown)
				put(c.Stdout, "é"[1:])
			}
		})
		var joined string
		for _, output := range event.Outputs {
			joined += output.Text
		}
		if joined != event.Stdout || len(event.Results) != 8 || event.Outputs[len(event.Outputs)-1].Type != "stdout" {
			t.Errorf("with prints of %d bytes, the outputs have %d of %d", size, len(joined), len(event.Stdout))
		}
	}
}

func TestBadItemsAreLeftOutAndTheRestKept(t *testing.T) {
	for name, item := range map[string]string{
		"not JSON":        "{\n",
		"no result":       "{}\n",
		"not a bundle":    `{"Result":[1]}` + "\n",
		"too deep":        `{"Result":{"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}}\n",
		"too long":        `{"Result":{"a":"` + strings.Repeat("a", wire.MaxResultsBytes) + `"}}` + "\n",
		"a long value":    `{"Exception":{"Value":"` + strings.Repeat("a", wire.MaxExceptionValue+1) + `"}}` + "\n",
		"a long name":     `{"Exception":{"Name":"` + strings.Repeat("a", maxTraceBytes+1) + `"}}` + "\n",
		"too many values": `{"Result":{"a":[` + strings.Repeat("0,", maxResultValues) + "0]}}\n",
	} {
		if event, _ := gather(func(c *Cell) { put(c, shown+item+shown) }); !event.Truncated || len(event.Results) != 2 {
			t.Errorf("%s: %d results, truncated %v", name, len(event.Results), event.Truncated)
		}
	}
}

func TestAnUpdateCountsForEachResultThatItReplaces(t *testing.T) {
	event, _ := gather(func(c *Cell) {
		put(c, strings.Repeat(`{"ID":"a","Result":{"n":"small"}}`+"\n", 100))
		put(c, `{"ID":"a","Update":true,"Result":{"n":"`+strings.Repeat("a", 1<<20)+`"}}`+"\n")
	})
	if !event.Truncated || event.Results[0]["n"] != "small" {
		t.Error("an update made 100 MiB of results")
	}
}

func TestAnAnimationTakesTheMemoryOfAFewFrames(t *testing.T) {
	frame := `{"ID":"a","Update":true,"Result":{"n":"%d` + strings.Repeat(" ", 10_000) + `"}}` + "\n"
	event, reserved := gather(func(c *Cell) {
		for i := range 2000 {
			put(c, fmt.Sprintf(frame, i))
		}
	})
	if event.Truncated || len(event.Results) != 1 || !strings.HasPrefix(fmt.Sprint(event.Results[0]["n"]), "1999 ") ||
		reserved > 1<<20 {
		t.Errorf("%d results, truncated %v, and %d bytes reserved", len(event.Results), event.Truncated, reserved)
	}
}
