package output

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/protocol"
)

func inPieces(random *rand.Rand, data []byte, most int, write func([]byte)) {
	for len(data) > 0 {
		n := min(1+random.IntN(most), len(data))
		write(data[:n])
		data = data[n:]
	}
}

func randomText(random *rand.Rand, length int, alphabet ...string) (text []byte) {
	for range length {
		text = append(text, alphabet[random.IntN(len(alphabet))]...)
	}
	return text
}

func TestLongOutputKeepsItsHeadAndTailOnCharacterBoundaries(t *testing.T) {
	const limit = 256
	note := regexp.MustCompile(`\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		text, kept := randomText(random, random.IntN(400), "a", "b", "é", "日", "🙂"), excerpt{limit: limit}
		inPieces(random, text, 300, kept.add)
		got := kept.bytes()
		if len(text) <= limit {
			if kept.truncated() || !bytes.Equal(got, text) {
				t.Fatalf("%q became %q", text, got)
			}
			continue
		}
		at := note.FindSubmatchIndex(got)
		if at == nil || !kept.truncated() || len(got) > limit || len(kept.data) > limit || !utf8.Valid(got) {
			t.Fatalf("%q became %q", text, got)
		}
		head, omitted, tail := got[:at[0]], got[at[2]:at[3]], got[at[1]:]
		if !bytes.HasPrefix(text, head) || !bytes.HasSuffix(text, tail) ||
			len(head)+len(tail) < limit-omissionRoom-2*utf8.UTFMax ||
			string(omitted) != fmt.Sprint(len(text)-len(head)-len(tail)) {
			t.Fatalf("%q became %q", text, got)
		}
	}
}

func TestStreamedOutputReadsAsCollectedHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		data := randomText(random, random.IntN(12), "a", "日", "🙂", "\xff", "\x00", "\xe6\x97")
		var text strings.Builder
		var exact []byte
		out := NewStream("op", "stdout", func(piece protocol.Output) {
			text.WriteString(piece.Data)
			raw := []byte(piece.Data)
			if piece.DataBase64 != "" {
				raw, _ = base64.StdEncoding.DecodeString(piece.DataBase64)
			}
			exact = append(exact, raw...)
		}, func(int64) {})
		inPieces(random, data, 5, func(p []byte) { _, _ = out.Write(p) })
		collected, encoded := out.finish()
		if text.String() != collected || !bytes.Equal(exact, data) ||
			!utf8.ValidString(collected) || (encoded == "") != utf8.Valid(data) {
			t.Fatalf("%q streamed as %q (%q) and was collected as %q (%q)",
				data, text.String(), exact, collected, encoded)
		}
	}
}
