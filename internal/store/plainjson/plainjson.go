// Package plainjson is encoding/json without the two defaults that alter a user's data: the escaping of
// HTML characters, and the rounding of numbers to float64.
package plainjson

import (
	"bytes"
	"encoding/json"
)

// Marshal is json.Marshal, except that it leaves <, > and & as they are. Each escape takes six bytes, and a
// small model copies escapes into its commands.
func Marshal(value any) ([]byte, error) {
	line, err := MarshalLine(value)
	return bytes.TrimSuffix(line, []byte("\n")), err
}

// MarshalLine is Marshal with a final newline.
func MarshalLine(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

// Unmarshal decodes the first value in text. A number in an interface becomes a json.Number, since a
// float64 would round large integers.
func Unmarshal(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}
