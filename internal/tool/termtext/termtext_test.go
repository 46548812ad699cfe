package termtext

import "testing"

func TestNothingThatATerminalObeysGetsThrough(t *testing.T) {
	for _, c := range []struct{ text, line, block string }{
		{"plain 日本", "plain 日本", "plain 日本"},
		{"a\r\n\tb", `a\r\n\tb`, "a\n\tb"},
		{"safe\rforged", `safe\rforged`, `safe\rforged`},
		{"\x1b]52;c;eA==\a", `\x1b]52;c;eA==\a`, `\x1b]52;c;eA==\a`},
		{"\u009b2J\u202e", `\u009b2J\u202e`, `\u009b2J\u202e`},
		{"\x9b2J", "\ufffd2J", "\ufffd2J"},
	} {
		if line, block := Line(c.text), Block(c.text); line != c.line || block != c.block {
			t.Errorf("%q is shown as %q and %q, want %q and %q", c.text, line, block, c.line, c.block)
		}
	}
}
