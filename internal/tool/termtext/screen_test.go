package termtext

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var rendered = []struct{ name, output, want string }{
	{"plain text", "a\tb  \n\n日本\n", "a\tb  \n\n日本\n"},
	{"CRLF", "a\r\nb\r\r\n", "a\nb\n"},
	{"frames", "\r 1%\r50%\r99%\ndone", "99%\ndone"},
	{"a frame that ends in a return", "10%\r20%\r", "20%"},
	{"a shorter frame", "loading\rok", "okading"},
	{"a padded frame", "loading\rok     \n", "ok\n"},
	{"a spinner", "build -\b\\\b|\bdone\n\b\bx", "build done\nx"},
	{"bold by overstrike", "N\bNA\bA", "NA"},
	{"colours", "\x1b[1;38;5;196mred\x1b[0m\x1b(B \x1b[38:2::1:2:3mx\x1b[m", "red x"},
	{"erase to the end", "loading\r\x1b[Kok", "ok"},
	{"erase to the start", "abcd\b\b\x1b[1K", "   d"},
	{"npm", "\x1b[?25l⠙\x1b[1G\x1b[0K⠹\x1b[1G\x1b[0Kadded 1\n\x1b[?25h", "added 1\n"},
	{"nested bars", "\ra 0\n\rb 0\x1b[A\n\rb 9\x1b[A\n\r   \x1b[A\ra 9\n", "a 9\n"},
	{"redrawn lines", "go\na 1\nb 1\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Ga 2\n", "go\na 2\n"},
	{"erase below", "go\na\nb\n\x1b[2F\x1b[Jc", "go\nc"},
	{"up and down", "a\nb\n\x1b[2Ax\r\x1b[2Bc", "x\nb\nc"},
	{"clear", "old\nolder\n\x1b[H\x1b[2J\x1b[3Jnew\x1b[2;3Hx", "new\n  x"},
	{"save and restore", "a \x1b7..\x1b8ok \x1b[s1\x1b[u2", "a ok 2"},
	{"a link and a title", "\x1b]8;;http://a\x1b\\text\x1b]8;;\x1b\\\x1b]0;title\a!\a", "text!"},
	{"sequences that never end", "\x1b]0;a\nb\x1b[1\nc\x1b[", "\nb\nc"},
	{"moves past the edges", "\x1b[99999999999999999999A\x1b[9Da\x1b[9B\x1b[2Cb", "a  b"},
	{"a long line", strings.Repeat("ab ", 5000) + "\nc", strings.Repeat("ab ", 5000) + "\nc"},
	{"a full row", strings.Repeat("a", screenColumns) + "\nb", strings.Repeat("a", screenColumns) + "\nb"},
	{"many lines", strings.Repeat("a\n", 999) + "b\n\x1b[Ac\n", strings.Repeat("a\n", 999) + "c\n"},
}

func TestOutputIsRenderedAsATerminalShowsIt(t *testing.T) {
	for _, c := range rendered {
		screen := NewScreen(1 << 20)
		for _, r := range c.output {
			screen.Write(string(r))
		}
		if whole, pieces := Render(c.output), screen.Text(1<<20); whole != c.want || pieces != c.want {
			t.Errorf("%s: got %.200q, and in pieces %.200q; want %.200q", c.name, whole, pieces, c.want)
		}
	}
}

func TestAScreenKeepsBothEndsOfMuchOutput(t *testing.T) {
	screen, whole := NewScreen(1000), strings.Builder{}
	for i := range 20000 {
		screen.Write(fmt.Sprintf("wait\r日本 %d\n", i))
		fmt.Fprintf(&whole, "日本 %d\n", i)
	}
	for _, limit := range []int{0, 100, 1000} {
		if got, want := screen.Text(limit), Clip(whole.String(), limit); got != want {
			t.Errorf("within %d bytes: got %q, want %q", limit, got, want)
		}
	}
	if kept := len(screen.past.head) + len(screen.past.tail); kept > 4000 {
		t.Errorf("%d bytes are kept", kept)
	}
}

func FuzzRender(f *testing.F) {
	for _, c := range rendered {
		f.Add(c.output)
	}
	f.Fuzz(func(t *testing.T, output string) {
		got := Render(output)
		obeyed := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, obeyed) || len(got) > len(output)*maxJump {
			t.Errorf("%q is rendered as %q", output, got)
		}
	})
}

func BenchmarkScreen(b *testing.B) {
	for name, piece := range map[string]string{
		"lines": "a line of a log\n", "erasures": "\x1b[1K", "jumps": "\x1b[9999Cx\n", "clears": "\x1b[200H\x1b[H\x1b[J",
	} {
		output := strings.Repeat("x", screenColumns) + strings.Repeat(piece, 1<<20/len(piece))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(output)))
			for b.Loop() {
				NewScreen(32 << 10).Write(output)
			}
		})
	}
}
