package module

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

var oddNames = []string{
	"class", "class_", "import", "None", "new", "delete", "default",
	"call", "call_", "then", "toString", "toJSON", "valueOf",
	"__proto__", "constructor", "self", "__init__", "__getattr__",
	"__debug__", "str", "int", "float", "bool", "list", "dict",
	"Any", "Literal", "TypedDict", "Promise", "Record", "CapabilityError",
	"json", "os", "builtins", "_builtins", "define", "globals",
	"others", "named", "given", "args", "tool", "arguments", "readonly", "get",
	"get-sum", "get_sum", "getSum", "GetSum", "get.sum", "get sum",
	"get_sum_" + suffix("get-sum"), "2fa", "_2fa", "", "-", "🙂", "🙃",
	"größe", "天气", "поиск", "ﬁle", "file", "ĳ", "ſ", "µ", "μ", "ς",
	"ΟΣ", "İ", "ÿ", "a\nb", `"); throw 1; ("`, "$TOOLS", "$NAME",
}

const hostileText = "*/ throw 1; /* \"\"\" ''' \\N{x} \\u12 ${x} `\x00\r\u2028\u202e\x1b[2J $TYPES $FUNCTIONS\n" +
	"# mypy: ignore-errors\n# type: ignore\n// @ts-nocheck\n@ts-expect-error \"\\"

func suffix(name string) string {
	hashed := identifiers([]string{name, "x"}, func(string) string { return "x" })[0]
	return strings.TrimPrefix(hashed, "x_")
}

func encode(value any) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// objectOf returns the schema of an object in which each of names has the same schema.
func objectOf(names []string, schema string) string {
	var properties []string
	for _, name := range names {
		properties = append(properties, string(encode(name))+":"+schema)
	}
	return `{"type":"object","properties":{` + strings.Join(properties, ",") + "}}"
}

// oddSchemas are by the name of a tool that has one for its arguments and its result.
func oddSchemas() [][2]string {
	var many, doubling []string
	for i := range 5000 {
		many = append(many, fmt.Sprint("p", i))
	}
	for i := range 60 {
		doubling = append(doubling,
			fmt.Sprintf(`"d%d":%s`, i, objectOf([]string{"a", "b", "c"}, fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1))))
	}
	text := string(encode(hostileText))
	return [][2]string{
		{
			"every-argument",
			objectOf(oddNames,
				`{"type":"array","items":{"properties":{"a":{"type":["string","number","boolean","integer","object"]}}}}`),
		},
		{
			"text",
			objectOf([]string{"choice", hostileText},
				`{"description":`+text+`,"enum":[`+text+`,"\ud800😀",true,-1,null]}`),
		},
		{"typed", objectOf([]string{"dict"}, objectOf([]string{"a"}, "true"))},
		{"天", objectOf([]string{"气"}, objectOf([]string{"a"}, "true"))},
		{"cycle", `{"type":"object","properties":{"next":{"$ref":"#"},"loop":{"$ref":"#/properties/loop"}}}`},
		{"bare", `{"type":"object"}`},
		{"yes", `true`},
		{"no", `false`},
		{"broken", `{"type":`},
		{"scalar", `{"type":"string"}`},
		{"mistyped", `{"type":[{},[]],"properties":[],"required":[{},[]],"enum":{},"items":3,"anyOf":7}`},
		{
			"mistyped-object",
			`{"type":"object","properties":{"a":[],"b":{"description":1}},"required":[{},[]],"additionalProperties":[]}`,
		},
		{"open", `{"properties":{"others":{"type":"string"}},"additionalProperties":{"type":"integer"}}`},
		{"wide", objectOf(many, `{"type":"string"}`)},
		{"deep", strings.Repeat(`{"properties":{"a":`, 3000) + "true" + strings.Repeat("}}", 3000)},
		{"doubling", `{"$ref":"#/$defs/d0","$defs":{` + strings.Join(doubling, ",") + "}}"},
	}
}

func odd() protocol.Capability {
	c := protocol.Capability{Name: "odd", Description: hostileText}
	for _, name := range oddNames {
		c.Tools = append(c.Tools, protocol.Tool{
			Name: name, OutputSchema: []byte(objectOf([]string{"a"}, `{"type":"string"}`)),
		})
	}
	for _, each := range oddSchemas() {
		c.Tools = append(c.Tools, protocol.Tool{
			Name: each[0], Description: hostileText, InputSchema: []byte(each[1]), OutputSchema: []byte(each[1]),
		})
	}
	return c
}

func crm(t *testing.T) (c protocol.Capability) {
	t.Helper()
	text, err := os.ReadFile("testdata/crm.json")
	if err == nil {
		err = json.Unmarshal(text, &c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}
