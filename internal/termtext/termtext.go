// Package termtext makes text from a space or a model safe to show on a terminal.
package termtext

import (
	"strconv"
	"strings"
	"unicode"
)

// Line spells out whatever a terminal would obey instead of show, line breaks
// included. Bytes that are not UTF-8 become U+FFFD.
func Line(text string) string { return spellOut(text, "") }

// Block is Line, but keeps line breaks and tabs. It holds no state, so the
// pieces of a stream may pass through it one by one.
func Block(text string) string { return spellOut(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func spellOut(text, kept string) string {
	var shown strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(kept, r) {
			shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}
