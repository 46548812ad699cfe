//go:build linux

package kernel

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Jupyter's messages (https://jupyter-client.readthedocs.io/en/stable/messaging.html).
// Requests over TCP are signed. Answers are not checked, since nothing that a workload sends is trusted.

const (
	delimiter   = "<IDS|MSG>"
	sendTimeout = 10 * time.Second
)

type header struct {
	ID       string `json:"msg_id"`
	Type     string `json:"msg_type"`
	Session  string `json:"session"`
	Username string `json:"username"`
	Date     string `json:"date"`
	Version  string `json:"version"`
}

// A message holds the fields of all the types that matter here.
type message struct {
	kind, parent string
	// unreadable is set if the content was too large, or not JSON.
	unreadable bool
	// wantsAck says that the kernel waits until the guest has read its pipes, so that no later print overtakes this.
	wantsAck bool

	State      string `json:"execution_state"`
	Name, Text string
	Data       json.RawMessage
	Status     string
	Ename      string
	Evalue     string
	Traceback  []string
	Wait       bool
	Transient  struct {
		DisplayID string `json:"display_id"`
	}
}

// request can attach files only on a runner's socket.
func (s *socket) request(id, kind string, content map[string]any, files ...*os.File) error {
	head, _ := json.Marshal(header{
		id, kind, "spaces", wire.User, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), "5.3",
	})
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	empty := []byte("{}") // the parent's header, and the metadata
	var signature []byte
	if len(s.key) > 0 {
		mac := hmac.New(sha256.New, s.key)
		mac.Write(slices.Concat(head, empty, empty, body))
		signature = hex.AppendEncode(nil, mac.Sum(nil))
	}
	return s.send(time.Now().Add(sendTimeout), files, []byte(delimiter), signature, head, empty, empty, body)
}

func parse(parts [][]byte) (m message, ok bool) {
	at := slices.IndexFunc(parts, func(part []byte) bool { return string(part) == delimiter })
	if at < 0 || len(parts) < at+6 {
		return m, false
	}
	var own, parent header
	if json.Unmarshal(parts[at+2], &own) != nil || json.Unmarshal(parts[at+3], &parent) != nil {
		return m, false
	}
	m.kind, m.parent, m.wantsAck = own.Type, parent.ID, string(parts[at+4]) == `{"ack":true}`
	if content := parts[at+5]; json.Unmarshal(content, &m) != nil {
		m.unreadable = json.Unmarshal(nonFiniteToNull(content), &m) != nil
	}
	return m, true
}

// nonFiniteToNull turns NaN and the infinities, which Python writes into JSON, into null.
func nonFiniteToNull(text []byte) []byte {
	words := [][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}
	out := make([]byte, 0, len(text))
	for quoted := false; len(text) > 0; {
		size := 1
		switch {
		case text[0] == '"':
			quoted = !quoted
		case quoted && text[0] == '\\':
			size = min(2, len(text))
		case !quoted:
			if i := slices.IndexFunc(words, func(word []byte) bool { return bytes.HasPrefix(text, word) }); i >= 0 {
				out, text = append(out, "null"...), text[len(words[i]):]
				continue
			}
		}
		out, text = append(out, text[:size]...), text[size:]
	}
	return out
}

// exception keeps the head and the tail of a text that is too long.
func (m message) exception() (_ *wire.Exception, truncated bool) {
	fit := func(text string, limit int) string {
		text = stripANSI(text)
		if len(text) <= limit {
			return text
		}
		truncated = true
		const gap = "\n[...]\n"
		return strings.ToValidUTF8(text[:limit/2-len(gap)]+gap+text[len(text)-limit/2:], "")
	}
	exception := &wire.Exception{
		Name: fit(m.Ename, 256), Value: fit(m.Evalue, wire.MaxExceptionValue),
		Traceback: fit(strings.Join(m.Traceback, "\n"), 32<<10),
	}
	return exception, truncated
}

// stripANSI removes the control sequences of terminals.
func stripANSI(text string) string {
	var out strings.Builder
	for {
		before, sequence, found := strings.Cut(text, "\x1b[")
		out.WriteString(before)
		final := strings.IndexFunc(sequence, func(r rune) bool { return r >= '@' })
		if !found || final < 0 {
			return out.String()
		}
		text = sequence[final+1:]
	}
}
