package batch_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/agent-spaces/spaces/internal/cli/batch"
	"github.com/agent-spaces/spaces/protocol"
)

func message(id string) string {
	return `{"id": "` + id + `", "operations": [{"type": "shell", "command": "echo \"}]\\\\"}]}`
}

// outline gives "line:id" for each message, and "line:!" for each bad one.
func outline(t *testing.T, input string) string {
	t.Helper()
	var items []string
	for reader := batch.NewReader(strings.NewReader(input)); ; {
		item, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(items, " ")
		}
		if err != nil {
			t.Fatal(err)
		}
		if item.Err != nil {
			item.Message.ID = "!"
		}
		items = append(items, fmt.Sprintf("%d:%s", item.Line, item.Message.ID))
	}
}

func TestMessagesAreFoundInAnyLayoutAndBadOnesStandAlone(t *testing.T) {
	a, b := message("a"), message("b")
	pretty := "{\n\"id\": \"p\",\n\"operations\": [\n{\"type\": \"message\", \"content\": \"operations\"}\n]\n}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(a + "\r\n" + b)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, c := range map[string]struct{ input, want string }{
		"nothing":             {" \n", ""},
		"lines":               {a + "\n" + b + "\n", "1:a 2:b"},
		"BOMs, CRLF and gaps": {"\ufeff" + a + " \r\n\r\n\ufeff\t" + b, "1:a 3:b"},
		"UTF-16":              {string(wide), "1:a 2:b"},
		"pretty":              {pretty + pretty, "1:p 7:p"},
		"array":               {"[\n" + a + ",\n" + pretty + "]", "2:a 3:p"},
		"compact array":       {"[" + a + "," + b + "]", "1:a 1:b"},
		"cut-off array":       {"[\n" + a + ",", "2:a 1:!"},
		"cut in a string":     {a[:9] + "\n" + b, "1:! 2:b"},
		"cut in an array":     {a + "\n" + `{"operations": [` + "\n\n" + b + "\n" + a, "1:a 2:! 4:b 5:a"},
		"closed too early":    {a + `, "stopOnError": true}` + "\n" + b, "1:! 2:b"},
		"not JSON":            {"hello\n" + b, "1:! 2:b"},
		"invalid":             {`{"operations": [{"type": "dance"}]}` + "\n" + b, "1:! 2:b"},
		"too large":           {`{"id": "` + strings.Repeat("x", protocol.MaxMessageBytes) + "\n" + b, "1:! 2:b"},
	} {
		if got := outline(t, c.input); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASyntaxErrorNamesTheLineOfTheInput(t *testing.T) {
	item, err := batch.NewReader(strings.NewReader("\n\n{\n\"operations\": [\n  oops\n]}")).Next()
	if err != nil || item.Err == nil || !strings.Contains(item.Err.Error(), "line 5") {
		t.Errorf("got %v, %v", item.Err, err)
	}
}

func TestAMessageArrivesBeforeTheInputEnds(t *testing.T) {
	in, out := io.Pipe()
	defer out.Close()
	go func() { _, _ = io.WriteString(out, message("a")+"\n") }()
	if item, err := batch.NewReader(in).Next(); err != nil || item.Message.ID != "a" {
		t.Errorf("got %+v, %v", item, err)
	}
}
