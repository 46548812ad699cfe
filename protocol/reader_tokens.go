package protocol

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// peek returns the first byte of the next token. The text is valid, so commas
// and colons say nothing and are passed like white space.
func (r *reader) peek() byte {
	for {
		c := r.text[r.offset]
		switch c {
		case ' ', '\t', '\r', '\n', ',', ':':
			r.offset++
		default:
			return c
		}
	}
}

// eachItem calls visit before each item of the array or object that comes next.
func (r *reader) eachItem(visit func() *Error) *Error {
	r.depth++
	if r.depth > MaxDepth {
		return tooDeep()
	}
	r.offset++
	for c := r.peek(); c != ']' && c != '}'; c = r.peek() {
		if err := visit(); err != nil {
			return err
		}
	}
	r.offset++
	r.depth--
	return nil
}

func (r *reader) eachKey(visit func(key string) *Error) *Error {
	return r.eachItem(func() *Error {
		key, err := r.string()
		if err != nil {
			return err
		}
		if err := visit(key); err != nil {
			return err.within(fieldPath(key))
		}
		return nil
	})
}

// literal reads a number, true, false or null.
func (r *reader) literal() string {
	rest := r.text[r.offset:]
	if end := bytes.IndexAny(rest, ",]} \t\r\n"); end >= 0 {
		rest = rest[:end]
	}
	r.offset += len(rest)
	return string(rest)
}

// quoted reads a string as it is written, quotes included.
func (r *reader) quoted() []byte {
	start := r.offset
	for escaped := true; escaped; {
		r.offset += 1 + bytes.IndexByte(r.text[r.offset+1:], '"')
		escaped = false
		for i := r.offset - 1; r.text[i] == '\\'; i-- {
			escaped = !escaped
		}
	}
	r.offset++
	return r.text[start:r.offset]
}

func (r *reader) string() (string, *Error) {
	quoted := r.quoted()
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1]), nil
	}
	var text string
	if err := json.Unmarshal(quoted, &text); err != nil {
		return "", Invalid("", "%v", err)
	}
	if strings.Contains(text, "\ufffd") && hasLoneSurrogate(quoted) {
		return "", Invalid("",
			`holds half of a surrogate pair, which is no character; send binary content with "encoding": "base64"`)
	}
	return text, nil
}

// hasLoneSurrogate finds an escape that encoding/json silently turns into U+FFFD.
func hasLoneSurrogate(quoted []byte) bool {
	const width = len(`\u0000`)
	unitAt := func(i int) rune {
		if !bytes.HasPrefix(quoted[i:], []byte(`\u`)) {
			return 0
		}
		unit, _ := strconv.ParseUint(string(quoted[i+2:i+width]), 16, 16)
		return rune(unit)
	}
	for i := 0; i < len(quoted); i++ {
		if quoted[i] != '\\' {
			continue
		}
		if unit := unitAt(i); utf16.IsSurrogate(unit) {
			i += width
			if utf16.DecodeRune(unit, unitAt(i)) == unicode.ReplacementChar {
				return true
			}
		}
		i++
	}
	return false
}

func (r *reader) skipNull() bool {
	if r.peek() != 'n' {
		return false
	}
	r.offset += len(null)
	return true
}

func (r *reader) skip() {
	for depth := 0; ; {
		switch r.peek() {
		case '{', '[':
			depth++
			r.offset++
		case '}', ']':
			depth--
			r.offset++
		case '"':
			r.quoted()
		default:
			r.literal()
		}
		if depth == 0 {
			return
		}
	}
}

// readRaw keeps the text of the next value, which is someone else's to judge.
func (r *reader) readRaw(target reflect.Value) *Error {
	var raw json.RawMessage
	if err := json.NewDecoder(bytes.NewReader(r.text[r.offset:])).Decode(&raw); err != nil {
		return Invalid("", "invalid JSON: %v", err)
	}
	r.offset += len(raw)
	target.SetBytes(raw)
	return nil
}
