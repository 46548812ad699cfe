package protocol

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Decode reads the JSON of a request into the value that into points to.
//
// It takes UTF-8, with or without a byte order mark, and UTF-16 with one. It is
// strict where encoding/json guesses: an unknown, wrongly cased, repeated or
// missing field and text that is not Unicode are errors, each an *Error that
// names the place. A null field is the same as an absent one. Decode checks
// shape only, so call Validate next.
//
// Responses are for encoding/json, which lets a newer server add fields.
func Decode(data []byte, into any) error {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("protocol.Decode needs a pointer, not %T", into)
	}
	if len(data) > MaxMessageBytes {
		return Errorf(CodeTooLarge, "the JSON is over the limit of %d MiB; %s", MaxMessageBytes>>20, streamingHint)
	}
	text, err := toUTF8(data)
	if err != nil {
		return err
	}
	if !json.Valid(text) {
		return syntaxError(text)
	}
	reader := reader{text: text}
	return reader.read(target.Elem(), "").orNil()
}

func toUTF8(data []byte) ([]byte, *Error) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return fromUTF16(data[2:], binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return fromUTF16(data[2:], binary.BigEndian)
	}
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	if utf8.Valid(text) {
		return text, nil
	}
	for offset := 0; ; {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size == 1 {
			return nil, errorAt(text, offset, `the text is not UTF-8; send binary content with "encoding": "base64"`)
		}
		offset += size
	}
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, *Error) {
	text := make([]byte, 0, len(data)/2)
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			data = data[2:]
			r = utf16.DecodeRune(r, rune(order.Uint16(data)))
			if r == unicode.ReplacementChar {
				break
			}
		}
		text = utf8.AppendRune(text, r)
	}
	if len(data) > 0 {
		return nil, errorAt(text, len(text), "the text starts as UTF-16 but does not go on as that")
	}
	return text, nil
}

func syntaxError(text []byte) *Error {
	if len(bytes.TrimSpace(text)) == 0 {
		return Invalid("", "expected JSON, got nothing")
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); !errors.As(err, &syntax) {
		return Invalid("", "invalid JSON: %v", err)
	}
	reason := syntax.Error()
	switch {
	case strings.Contains(reason, "max depth"):
		return tooDeep()
	case strings.Contains(reason, "unexpected end"):
		return errorAt(text, len(text), reason)
	default:
		return errorAt(text, int(syntax.Offset)-1, reason)
	}
}

func tooDeep() *Error {
	return Invalid("", "the JSON is nested deeper than the limit of %d levels", MaxDepth)
}

func errorAt(text []byte, offset int, reason string) *Error {
	before := text[:offset]
	line := bytes.Count(before, []byte("\n")) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	err := Errorf(CodeValidation, "invalid JSON at line %d, column %d: %s", line, column, reason)
	err.Details = map[string]any{"line": line, "column": column}
	return err
}
