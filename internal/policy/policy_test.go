package policy_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

func TestMain(m *testing.M) {
	// Before the flags are parsed, so that -rapid.seed still tries another.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// fields reads overrides as a caller writes them.
func fields(t testing.TB, text string) (overrides protocol.PolicyOverrides) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&overrides); err != nil {
		t.Fatal(err)
	}
	return overrides
}

func ceilingOf(t testing.TB, ceiling string) *policy.Catalog {
	t.Helper()
	catalog, err := policy.NewCatalog(nil, fields(t, ceiling))
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func bounded(t testing.TB, ceiling, name, overrides string) *policy.Policy {
	t.Helper()
	p, err := ceilingOf(t, ceiling).Resolve(name, fields(t, overrides))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func resolve(t testing.TB, name, overrides string) *policy.Policy {
	t.Helper()
	return bounded(t, `{}`, name, overrides)
}

// ruleOf returns the rule that decided, or nothing for a decision that allows.
func ruleOf(t testing.TB, d policy.Decision) string {
	t.Helper()
	if d.Verdict != policy.Allow && (d.Rule == "" || !strings.Contains(d.Reason, d.Rule) || d.Suggestion == "") {
		t.Errorf("%+v does not explain itself", d)
	}
	if (d.Verdict == policy.Ask) != (d.Rule == "shell.approvalRequired") &&
		!strings.Contains(d.Reason, "cannot be judged") {
		t.Errorf("%+v has the wrong verdict for its rule", d)
	}
	return d.Rule
}

func decidedBy(t *testing.T, d policy.Decision, rule string, mentions ...string) {
	t.Helper()
	if got := ruleOf(t, d); got != rule {
		t.Errorf("got %+v, want the rule %q", d, rule)
	}
	for _, mention := range mentions {
		if !strings.Contains(d.Reason, mention) {
			t.Errorf("%q does not mention %q", d.Reason, mention)
		}
	}
}

func namesField(t *testing.T, err error, code protocol.Code, field string) {
	t.Helper()
	failure, ok := errors.AsType[*protocol.Error](err)
	if !ok || failure.Code != code || failure.Details["field"] != field ||
		!strings.HasPrefix(failure.Message, field+": ") {
		t.Errorf("got %v, want %s for %s", err, code, field)
	}
}

func TestPresets(t *testing.T) {
	const blocked = "filesystem.blockedPaths"
	for name, want := range map[string][]any{
		"restrictive": {
			true, "filesystem.readOnly", "filesystem.maxFileSize", blocked, blocked, "shell.enabled",
			"shell.enabled", 30 * time.Second, 10 * time.Minute, false, "network.enabled",
		},
		"standard": {
			false, "", "", "", "", "", "shell.blockedPatterns",
			30 * time.Second, 10 * time.Minute, false, "network.enabled",
		},
		"permissive": {false, "", "", "", "", "", "", 5 * time.Minute, time.Hour, true, ""},
	} {
		p := resolve(t, name, `{}`)
		got := []any{
			p.ReadOnly(), ruleOf(t, p.Path("/workspace/a", policy.Write, false)), ruleOf(t, p.FileSize(1<<20+1)),
			ruleOf(t, p.Path("/workspace/.git/config", policy.Read, false)),
			ruleOf(t, p.Path("/tmp/a/.env", policy.Read, false)),
			ruleOf(t, p.Shell("ls", nil)), ruleOf(t, p.Argv([]string{"/bin/su"}, nil)),
			p.DefaultTimeout(), p.MaxTimeout(),
			p.NetworkEnabled(), ruleOf(t, p.Connect("example.com", 22)),
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, want)
		}
		decidedBy(t, p.FileSize(1<<20), "")
	}
}

func TestMissingPolicyDeniesEverything(t *testing.T) {
	p := policy.Missing("ci")
	_, _, lookup := p.Lookup("example.com")
	for _, d := range []policy.Decision{
		p.Shell("true", nil), p.Code("python"), p.Terminal(),
		p.Path("/tmp/a", policy.Read, false), p.Connect("example.com", 443), lookup,
	} {
		decidedBy(t, d, "policy", `"ci"`)
	}
}

func TestBadOverridesNameTheirPlace(t *testing.T) {
	bad := map[string][]any{
		"filesystem.maxFileSize":   {-1},
		"shell.timeout":            {0, 600_001},
		"shell.maxTimeout":         {-5, int64(1) << 62},
		"shell.blockedPatterns":    {make([]string, 1001)},
		"shell.allowedCommands[1]": {"", "a | b"},
		"filesystem.blockedPaths[1]": {
			"", " ", "!", "[a", `a\`, "../a", "#a", "*.{a,b}", "[[:alpha:]]",
			"a\nb", strings.Repeat("a/", 61), strings.Repeat("a", 1025),
		},
		"network.allowedDomains[1]": {
			"", "https://a.example", "a.example/x", "10.0.0.0/8", "u@a.example", "a.example:0",
			"a.example:65536", "a.example:", ":80", "a b", "a..b", "a*.example",
			".example.com", "*.", "*.1.2.3.4", "1.2.3", "0x7f.1", "010.0.0.1",
			"[fe80::1%eth0]:80", "[a.example]", strings.Repeat("a", 64),
		},
	}
	for field, values := range bad {
		for _, value := range values {
			name, isItem := strings.CutSuffix(field, "[1]")
			if isItem {
				value = []any{"fine", value}
			}
			group, name, _ := strings.Cut(name, ".")
			text, _ := json.Marshal(map[string]any{group: map[string]any{name: value}})
			t.Run(fmt.Sprintf("%.90s", text), func(t *testing.T) {
				_, err := (*policy.Catalog)(nil).Resolve("standard", fields(t, string(text)))
				namesField(t, err, protocol.CodeValidation, "policyOverrides."+field)
			})
		}
	}
}

func TestNamedPoliciesBuildOnPresetsAndAreChecked(t *testing.T) {
	online := fields(t, `{"network": {"allowedDomains": ["a.example"]}}`)
	catalog, err := policy.NewCatalog(map[string]policy.Named{"ci": {PolicyOverrides: online}},
		protocol.PolicyOverrides{})
	if err != nil {
		t.Fatal(err)
	}
	p, err := catalog.Resolve("ci", fields(t, `{"shell": {"timeout": 5}}`))
	if err != nil || p.DefaultTimeout() != 5*time.Millisecond ||
		!p.NetworkEnabled() || ruleOf(t, p.Shell("sudo ls", nil)) == "" {
		t.Errorf("it must have the standard preset, its own fields and the overrides: %v", err)
	}
	_, err = catalog.Resolve("lax", online)
	namesField(t, err, protocol.CodeValidation, "policy")
	if !strings.Contains(err.Error(), "standard, ci") {
		t.Errorf("%v does not list the policies", err)
	}
	bad := fields(t, `{"network": {"blockedDomains": ["/"]}}`)
	for field, named := range map[string]map[string]policy.Named{
		"policies.standard":                       {"standard": {}},
		"policies.a.base":                         {"a": {Base: "b"}, "b": {}},
		"policies.a.network.blockedDomains[0]":    {"a": {PolicyOverrides: bad}},
		"policyCeiling.network.blockedDomains[0]": nil,
	} {
		_, err := policy.NewCatalog(named, bad)
		namesField(t, err, protocol.CodeValidation, field)
	}
}

func TestMergeCarriesEveryField(t *testing.T) {
	var full protocol.PolicyOverrides
	for _, group := range reflect.ValueOf(&full).Elem().Fields() {
		for _, field := range group.Fields() {
			if field.Kind() == reflect.Slice {
				field.Set(reflect.MakeSlice(field.Type(), 0, 0))
			} else {
				field.Set(reflect.New(field.Type().Elem()))
			}
		}
	}
	none := (protocol.PolicyOverrides{})
	if !reflect.DeepEqual(policy.Merge(none, full), full) || !reflect.DeepEqual(policy.Merge(full, none), full) {
		t.Error("a field was lost")
	}
}

func TestCeilingBoundsEveryDecision(t *testing.T) {
	p := bounded(t, `{"filesystem": {"readOnly": true, "maxFileSize": 9, "blockedPaths": ["*.key"]},
		"shell": {"blockedPatterns": ["nc"], "approvalRequired": ["rm"], "maxTimeout": 60000}, "network": {"allowedDomains": ["*.example.com"]}}`,
		"permissive", `{"filesystem": {"blockedPaths": ["!*.key"]}, "shell": {"approvalRequired": ["nc"]}}`)
	const ceiling = "operator's ceiling"
	decidedBy(t, p.Path("/workspace/a", policy.Write, false), "filesystem.readOnly", ceiling)
	decidedBy(t, p.Path("/workspace/a.key", policy.Read, false), "filesystem.blockedPaths", ceiling)
	decidedBy(t, p.FileSize(10), "filesystem.maxFileSize", ceiling)
	decidedBy(t, p.Shell("nc", nil), "shell.blockedPatterns", ceiling)
	decidedBy(t, p.Shell("rm a", nil), "shell.approvalRequired", ceiling)
	decidedBy(t, p.Connect("example.org", 443), "network.allowedDomains", ceiling)
	decidedBy(t, p.Connect("a.example.com", 443), "")
	if !p.ReadOnly() || p.DefaultTimeout() != time.Minute || p.MaxTimeout() != time.Minute {
		t.Errorf("got %t, %s and %s", p.ReadOnly(), p.DefaultTimeout(), p.MaxTimeout())
	}
	p = bounded(t, `{"shell": {"maxTimeout": 9000000}, "network": {"enabled": true}}`, "standard", `{}`)
	if p.MaxTimeout() != 10*time.Minute || p.NetworkEnabled() {
		t.Error("a ceiling gave more than the preset does")
	}
}

func TestCeilingRefusesOnlyOverridesThatPlainlyExceedIt(t *testing.T) {
	off := ceilingOf(t,
		`{"filesystem": {"enabled": false, "readOnly": true}, "shell": `+
			`{"enabled": false}, "network": {"enabled": false}}`)
	some := ceilingOf(t,
		`{"filesystem": {"maxFileSize": 9, "allowedPaths": ["/src"]}, "shell": {"allowedCommands": ["git status", "ls"], "maxTimeout": 9},
		"network": {"allowedDomains": ["*.example.com", "b.example:443"], "blockedDomains": ["x.example.com"]}}`)
	for _, c := range []struct {
		ceiling      *policy.Catalog
		field        string
		over, within string
	}{
		{off, "filesystem.enabled", `true`, `false`},
		{off, "filesystem.readOnly", `false`, `true`},
		{off, "shell.enabled", `true`, `false`},
		{off, "network.enabled", `true`, `false`},
		{off, "network.allowedDomains", `["a.example"]`, `[]`},
		{some, "filesystem.maxFileSize", `10`, `9`},
		{some, "filesystem.allowedPaths", `["*"]`, `["*.go"]`},
		{some, "filesystem.allowedPaths[0]", `["/docs"]`, `["src/a"]`},
		{some, "shell.timeout", `10`, `9`},
		{some, "shell.maxTimeout", `10`, `9`},
		{some, "shell.allowedCommands", `["*"]`, `[]`},
		{some, "shell.allowedCommands[1]", `["ls", "git push"]`, `["ls -l", "git status"]`},
		{some, "network.allowedDomains[0]", `["*"]`, `["*.a.example.com", "*.example.com"]`},
		{some, "network.allowedDomains[0]", `["a.example.com:*"]`, `["b.example"]`},
		{some, "network.allowedDomains[0]", `["x.example.com"]`, `["A.example.com.:80"]`},
	} {
		name, _, _ := strings.Cut(c.field, "[")
		group, name, _ := strings.Cut(name, ".")
		check := func(value string) error {
			return c.ceiling.CheckCeiling(fields(t, fmt.Sprintf(`{%q: {%q: %s}}`, group, name, value)))
		}
		namesField(t, check(c.over), protocol.CodePolicyDenied, "policyOverrides."+c.field)
		if err := check(c.within); err != nil {
			t.Errorf("%s: %v", c.within, err)
		}
	}
}

func TestOnlyGivenTimeoutsBindAForegroundCommand(t *testing.T) {
	for _, c := range []struct {
		ceiling, overrides string
		asked, want        time.Duration
		rule               string
	}{
		{`{}`, `{}`, 0, 0, ""},
		{`{}`, `{}`, 2 * time.Hour, 2 * time.Hour, ""},
		{`{}`, `{"shell": {"timeout": 1000}}`, 0, time.Second, ""},
		{`{}`, `{"shell": {"timeout": 1000}}`, time.Hour, time.Hour, ""},
		{`{}`, `{"shell": {"maxTimeout": 1000}}`, time.Hour, 0, "shell.maxTimeout"},
		{`{"shell": {"maxTimeout": 3600000}}`, `{}`, 0, time.Hour, ""},
		{`{"shell": {"maxTimeout": 3600000}}`, `{}`, 2 * time.Hour, 0, "shell.maxTimeout"},
	} {
		got, decision := bounded(t, c.ceiling, "standard", c.overrides).ExecTimeout(c.asked)
		if ruleOf(t, decision) != c.rule || got != c.want {
			t.Errorf("%+v: got %s and %+v", c, got, decision)
		}
	}
}

func TestCommandsAreJudgedBlockedThenAllowedThenApproval(t *testing.T) {
	p := resolve(t, "standard",
		`{"shell": {"blockedPatterns": ["rm -r"], "allowedCommands": ["rm", "ls"], "approvalRequired": ["rm", "mv"]}}`)
	decidedBy(t, p.Shell("id; rm -fr a", nil), "shell.blockedPatterns", `"rm -r"`)
	decidedBy(t, p.Shell("mv a b", nil), "shell.allowedCommands", "mv a b")
	decidedBy(t, p.Argv([]string{"rm", "a"}, nil), "shell.approvalRequired", `"rm"`)
	decidedBy(t, p.Shell("ls", nil), "")
	decidedBy(t, resolve(t, "standard", `{"shell": {"allowedCommands": []}}`).Shell("ls", nil), "shell.allowedCommands")
	decidedBy(t, resolve(t, "permissive", `{"shell": {"allowedCommands": ["*"]}}`).Shell("echo 'open", nil), "")
	d := resolve(t, "permissive", `{"shell": {"approvalRequired": ["rm"]}}`).Shell("echo 'open", nil)
	if d.Verdict != policy.Deny || !strings.Contains(d.Reason, "quote") {
		t.Errorf("got %+v, want a denial with the syntax error", d)
	}
}

func TestCodeAndTerminalsAreRefusedWhereTheyWouldPassARuleBy(t *testing.T) {
	const allowed, blocked, approval = "shell.allowedCommands", "shell.blockedPatterns", "shell.approvalRequired"
	for shell, want := range map[string][2]string{
		`{}`:                               {"", ""},
		`{"enabled": false}`:               {"shell.enabled", "shell.enabled"},
		`{"allowedCommands": ["*"]}`:       {"", ""},
		`{"allowedCommands": ["python3"]}`: {"", allowed},
		`{"allowedCommands": ["python3 main.py"]}`: {allowed, allowed},
		`{"blockedPatterns": ["python3"]}`:         {blocked, blocked},
		`{"blockedPatterns": ["python3 -m pip"]}`:  {"", blocked},
		`{"approvalRequired": ["python3"]}`:        {approval, approval},
	} {
		p := resolve(t, "standard", `{"shell": `+shell+`}`)
		got := [2]string{ruleOf(t, p.Code("python")), ruleOf(t, p.Terminal())}
		if got != want || p.Terminal().Verdict == policy.Ask {
			t.Errorf("%s: got %q, want %q", shell, got, want)
		}
	}
}

func TestBunStandsInForNodeOnlyIfItsRulesAreNoStricter(t *testing.T) {
	for shell, want := range map[string]string{
		`{}`:                                    "node bun",
		`{"allowedCommands": ["node"]}`:         "node",
		`{"blockedPatterns": ["bun"]}`:          "node",
		`{"approvalRequired": ["bun"]}`:         "node",
		`{"approvalRequired": ["node", "bun"]}`: "node bun",
	} {
		got := resolve(t, "standard", `{"shell": `+shell+`}`).Runtimes("javascript")
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", shell, got, want)
		}
	}
}

func TestUsualRequestsAllocateAlmostNothing(t *testing.T) {
	catalog := ceilingOf(t, `{"filesystem": {"maxFileSize": 100}}`)
	var p *policy.Policy
	if n := testing.AllocsPerRun(10, func() { p, _ = catalog.Resolve("standard", protocol.PolicyOverrides{}) }); n > 3 {
		t.Errorf("Resolve allocates %v times", n)
	}
	if n := testing.AllocsPerRun(10, func() { p.FileSize(5) }); n > 0 {
		t.Errorf("FileSize allocates %v times", n)
	}
}
