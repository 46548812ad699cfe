// Package termtext renders output as a terminal would, and makes text from a space or a model safe to show on one.
package termtext

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line escapes control characters, line breaks included, and those that change the direction of text. Bytes that
// are not UTF-8 become U+FFFD.
func Line(text string) string { return escape(text, "") }

// Block is Line, but keeps line breaks and tabs. It holds no state, so the
// pieces of a stream may pass through it one by one.
func Block(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

// JSON escapes in encoded JSON the controls that encoders let through. The value stays the same.
func JSON(encoded string) string {
	var shown strings.Builder
	for {
		at := strings.IndexFunc(encoded, func(r rune) bool { return r > '~' && isControl(r) })
		if at < 0 {
			return shown.String() + encoded
		}
		r, size := utf8.DecodeRuneInString(encoded[at:])
		fmt.Fprintf(&shown, `%s\u%04x`, encoded[:at], r)
		encoded = encoded[at+size:]
	}
}

// Details gives a heading and one line for each value, so that a command that
// awaits approval can neither hide a part of itself nor forge another line.
func Details(heading string, details map[string]any) string {
	lines := []string{Line(heading)}
	for _, name := range slices.Sorted(maps.Keys(details)) {
		text, plain := details[name].(string)
		if !plain {
			encoded, _ := json.Marshal(details[name]) // details are JSON by contract
			text = string(encoded)
		}
		lines = append(lines, Line("  "+name+": "+text))
	}
	return strings.Join(lines, "\n")
}

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

func escape(text, kept string) string {
	var shown strings.Builder
	for _, r := range text {
		if isControl(r) && !strings.ContainsRune(kept, r) {
			shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}
