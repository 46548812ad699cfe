package protocol

import (
	"encoding/base64"
	"strings"
)

// Decode returns the bytes that content stands for. Base64 may be wrapped in
// lines, and may lack its padding.
func (e Encoding) Decode(content string) ([]byte, error) {
	data, err := e.decode(content)
	return data, err.orNil()
}

func (e Encoding) decode(content string) ([]byte, *Error) {
	if err := e.validate(); err != nil {
		return nil, err
	}
	if e != Base64 {
		return []byte(content), nil
	}
	alphabet := base64.StdEncoding
	if !strings.Contains(content, "=") {
		alphabet = base64.RawStdEncoding
	}
	data, err := alphabet.DecodeString(content)
	if err != nil {
		return nil, Invalid("content", "%v", err)
	}
	return data, nil
}

func (e Encoding) validate() *Error {
	if e == "" || e == UTF8 || e == Base64 {
		return nil
	}
	return Invalid("encoding", "unknown encoding %s; %s", quote(e), suggest(e, []Encoding{UTF8, Base64}))
}
