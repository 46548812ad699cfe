package output

import (
	"encoding/base64"
	"unicode/utf8"
)

// ClipBytes bounds a text for an error or an audit entry, which may come from a guest.
const ClipBytes = 8 << 10

// Clip cuts a text to ClipBytes, and marks the cut.
func Clip(text string) string {
	if len(text) <= ClipBytes {
		return text
	}
	return Prefix(text, ClipBytes) + "…"
}

// Prefix returns the whole characters among a text's first bytes.
func Prefix(text string, bytes int) string {
	start := []byte(text[:min(len(text), bytes)])
	return string(start[:wholePrefix(start)])
}

// asText returns data as UTF-8. If that alters it, exact has it in base64.
func asText(data []byte) (text, exact string) {
	if utf8.Valid(data) {
		return string(data), ""
	}
	return string([]rune(string(data))), base64.StdEncoding.EncodeToString(data)
}

// wholePrefix returns the length of data without any unfinished last character.
func wholePrefix(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				return i
			}
			break
		}
	}
	return len(data)
}

// brokenStart returns how many of data's first bytes are the rest of a character that was cut.
func brokenStart(data []byte) (n int) {
	for n < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[n]) {
		n++
	}
	return n
}
