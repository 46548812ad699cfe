package module

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestCheckNameTakesOnlyWhatEveryLanguageCanImport(t *testing.T) {
	for _, name := range []string{"crm", "my-crm", "s3", "a-1", "class", strings.Repeat("a", 64)} {
		if err := CheckName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{
		"", "CRM", "my_crm", "_runtime", "1a", "-a", "a-", "a--b",
		"a/b", "..", "a.b", "é", "a\n", strings.Repeat("a", 65),
	} {
		if CheckName(name) == nil {
			t.Errorf("%q passed", name)
		}
		if files := Files([]protocol.Capability{{Name: name}}); len(files) != len(Files(nil)) {
			t.Errorf("%q has files: %v", name, slices.Collect(maps.Keys(files)))
		}
	}
}

func TestToolsAreNamedAsEachLanguageWould(t *testing.T) {
	for tool, want := range map[string]string{
		"find-lead": "findLead find_lead", "read_text_file": "readTextFile read_text_file",
		"API-post-page": "apiPostPage api_post_page",
		"getHTTPStatus": "getHTTPStatus get_http_status",
		"import":        "import import_", "call": "call_ call_", "then": "then_ then",
		"2fa": "_2fa _2fa", "__proto__": "proto proto", "größe": "größe größe", "天气": "天气 天气",
	} {
		if got := javaScriptMethod(tool) + " " + pythonFunction(tool); got != want {
			t.Errorf("%s: got %s, want %s", tool, got, want)
		}
	}
}

func TestNamesDependOnNoUnlikeToolAndOnNoOrder(t *testing.T) {
	for _, convert := range []func(string) string{javaScriptMethod, pythonFunction, pythonParameter} {
		name := func(tools ...string) map[string]string {
			named := map[string]string{}
			for i, identifier := range identifiers(tools, convert) {
				named[tools[i]] = identifier
			}
			return named
		}
		want, reversed := name(oddNames...), slices.Clone(oddNames)
		slices.Reverse(reversed)
		got := name(append(reversed, "unlike", "get/sum", "😀")...)
		for _, tool := range oddNames {
			if got[tool] != want[tool] {
				t.Errorf("%q was %s, and is %s", tool, want[tool], got[tool])
			}
			if convert(tool) == tool && got[tool] != tool {
				t.Errorf("%q lost its own name, to %s", tool, got[tool])
			}
		}
	}
}

func TestSchemasBecomeTypesOrFallBackToOpenOnes(t *testing.T) {
	for _, c := range []struct{ schema, typeScript, python string }{
		{`{"type":"object"}`, "Record<string, any>", "dict[str, Any]"},
		{`{"type":"object","additionalProperties":{"type":"integer"}}`, "Record<string, number>", "dict[str, int]"},
		{`{"anyOf":[{"type":"string"},{"type":"null"}]}`, "string | null", "str | None"},
		{`{"type":["number","integer"]}`, "number", "float | int"},
		{`{"type":"array"}`, "any[]", "list[Any]"},
		{`{"type":"array","items":{"enum":["a",1,true]}}`, `("a" | 1 | true)[]`, `list[Literal["a", 1, True]]`},
		{`{"type":"array","prefixItems":[{"type":"string"}],"items":{"type":"integer"}}`, "any[]", "list[Any]"},
		{`{"type":"number","enum":[0.5]}`, "number", "float"},
		{`{"allOf":[{"$ref":"#/$defs/a~1b%20c"}],"$defs":{"a/b c":{"const":"x"}}}`, `"x"`, `Literal["x"]`},
		{`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`, "{ a: any }", `{"a": Any}`},
		{`{"properties":{"a":true},"required":["b"]}`, "{ a?: any, [other: string]: any }", `{"a": NotRequired[Any]}`},
		{`{"$ref":"https://example.com/schema"}`, "any", "Any"},
		{`{"$ref":"#/missing/0"}`, "any", "Any"},
		{`{"anyOf":[{"type":"string"},true]}`, "any", "Any"},
		{`false`, "any", "Any"},
	} {
		s := readSchema([]byte(c.schema))
		typeScript, python := typeScriptType(s, inline), new(pythonTypes).annotation(s, "")
		if typeScript != c.typeScript || python != c.python {
			t.Errorf("%s: got %s and %s", c.schema, typeScript, python)
		}
	}
}

func TestHugeSchemasGiveSmallModules(t *testing.T) {
	for name, content := range Files([]protocol.Capability{odd()}) {
		if len(content) > 200<<10 {
			t.Errorf("%s has %d bytes", name, len(content))
		}
	}
}

func TestSignaturesShowTheImportAndEachCall(t *testing.T) {
	for language, want := range map[string]string{
		"python": `from capabilities import crm
# Leads and deals.
crm.find_lead(*, email: str, limit: int | None = ..., stage: Literal["new", "won"] = ...) -> {"id": int, "tags": NotRequired[list[str]]}
  # Finds a lead.
  # email: Their address.
crm.send_mail(*, from_: {"name": str} = ..., content_type: str = ...) -> Any
  # Each call waits for approval.
crm.list(*, ids: list[Any] = ...) -> Any
crm.ping() -> Any
`,
		"typescript": `import { crm } from '@capabilities/crm';
// Leads and deals.
crm.findLead({ email: string, limit?: number | null, stage?: "new" | "won" }): Promise<{ id: number, tags?: string[] }>
  // Finds a lead.
  // email: Their address.
crm.sendMail({ from?: { name: string }, "content-type"?: string }): Promise<any>
  // Each call waits for approval.
crm.list({ ids?: any[] }): Promise<any>
crm.ping(): Promise<any>
`,
	} {
		if got := Signatures(crm(t), language); got != want {
			t.Errorf("got:\n%s", got)
		}
	}
}

func TestBriefFitsAndKeepsWhatItCan(t *testing.T) {
	big := protocol.Capability{Name: "big"}
	for i := range 100 {
		tool := crm(t).Tools[0]
		tool.Name = fmt.Sprint("find-", i)
		big.Tools = append(big.Tools, tool)
	}
	for limit, want := range map[int]string{
		19000: "email: Their address.\n\n", 17000: "# Finds a lead.\nbig.find_99(",
		15000: "big.find_99(*", 2500: "big.find_99\n", 1100: " more)\n",
	} {
		text := Brief([]protocol.Capability{big, crm(t)}, "python", limit)
		if len(text) > limit || !strings.Contains(text, want) || !strings.Contains(text, "crm.find_lead(*, email") {
			t.Errorf("in %d bytes, want %q, got %d:\n%.600s", limit, want, len(text), text)
		}
	}
}
