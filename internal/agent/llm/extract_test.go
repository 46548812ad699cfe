package llm

import (
	"encoding/json"
	"strings"
	"testing"
)

// In these cases ~ stands for a fence's three backticks. An empty want is a reply that must be turned down.
var extractCases = []struct{ reply, want string }{
	{`{"code":"a()"}`, "a()"},
	{`{"code":"print('~ </think>')"}`, "print('~ </think>')"},
	{"~json\n{\"code\":\"a()\"}\n~\nEnjoy!", "a()"},
	{"~{\"code\":\"a()\"}~", "a()"},
	{"Use a set {1, 2}. Answer: {\"code\":\"a()\"}", "a()"},
	{"{\"code\":\"a()\"}\nThat is all.", "a()"},
	{"<think>{\"code\":\"draft()\"}</think>{\"code\":\"a()\"}", "a()"},
	{"Perhaps {\"code\":\"draft()\"}\n</think>\n{\"code\":\"a()\"}", "a()"},
	{"Sure.\n<think>\n{\"code\":\"draft()\"}\n</think>\n{\"code\":\"a()\"}", "a()"},
	{"A draft:\n~python\ndraft()\n~\n{\"code\":\"a()\"}", "a()"},

	{"I cannot help with that.", ""},
	{`{"code":"a(`, ""},
	{"{\"code\":\"a()\"}\nNo, better:\n{\"code\":\"b()\"}", ""},
	{"{\"code\":\"draft()\"}\nNo, better:\n{\"code\":\"b(", ""},
	{`You want something like {"code":"example()"}, but I will not.`, ""},
	{`{"example":{"code":"example()"}}`, ""},
	{"{\"a\": oops, \"example\":\n{\"code\":\"example()\"}\n}", ""},
	{"[\n{\"code\":\"a()\"}\n]", ""},
	{"~python\ndraft()\n~\n{\"code\": \"a(", ""},
	{"Sure.\n<think>\n{\"code\":\"draft()\"}", ""},
}

func withFences(text string) string { return strings.ReplaceAll(text, "~", "```") }

func programExtractor(t testing.TB) extractor {
	e, err := newExtractor(Schema{
		JSON: json.RawMessage(`{"type":"object","properties":{"code":{"type":"string"}},"required":["code"]}`),
	})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// textOf is a reply's text, when it streams in pieces of the given size.
func textOf(reply string, size int) string {
	a := attempt{draft: draft{stream: func(Delta) {}}}
	for ; len(reply) > size; reply = reply[size:] {
		a.addText(reply[:size])
	}
	a.addText(reply)
	return a.reply().Text
}

func TestOnlyWhatAReplyPlainlyMeansIsTaken(t *testing.T) {
	e := programExtractor(t)
	for _, c := range extractCases {
		var got struct{ Code string }
		object, err := e.extract(textOf(withFences(c.reply), 1))
		if err == nil {
			err = json.Unmarshal(object, &got)
		}
		if got.Code != withFences(c.want) || (err == nil) != (c.want != "") {
			t.Errorf("%q gave %q, %v; want %q", c.reply, got.Code, err, c.want)
		}
	}
}

func FuzzExtract(f *testing.F) {
	e := programExtractor(f)
	for _, c := range extractCases {
		f.Add(withFences(c.reply))
	}
	f.Fuzz(func(t *testing.T, reply string) {
		text := textOf(reply, len(reply))
		if split := textOf(reply, 1); split != text {
			t.Fatalf("whole, the text is %q; in pieces, %q", text, split)
		}
		var object map[string]any
		found, err := e.extract(text)
		if err == nil && (json.Unmarshal(found, &object) != nil || e.check(object) != nil) {
			t.Fatalf("took %s, which does not fit the schema", found)
		}
		// Whatever a program holds, it comes out of a proper reply unchanged.
		proper, _ := json.Marshal(map[string]string{"code": "x" + reply})
		plain := strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">").Replace(string(proper))
		if found, err := e.extract(textOf(plain, 3)); string(found) != plain {
			t.Fatalf("%s gave %s, %v", plain, found, err)
		}
	})
}
