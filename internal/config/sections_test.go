package config

import (
	"encoding/json"
	"strings"
	"testing"
)

func wantJSON(t *testing.T, name string, value any, err error, want string) {
	t.Helper()
	if got, _ := json.Marshal(value); err != nil || string(got) != want {
		t.Errorf("%s: got %s, %v\nwant %s", name, got, err, want)
	}
}

func TestSectionsReadAsPeopleTypeThem(t *testing.T) {
	isolate(t)
	const text = `policies:
  ci:
    base: permissive
    filesystem: {max_file_size: 1.5 KiB, readOnly: no, blockedPaths: []}
    shell:
      allowedCommands: &few [true, git status]
      approvalRequired: *few
      timeout: 1500
      max-timeout: 2 min
policyCeiling:
  filesystem: {maxFileSize: 4096, allowedPaths: null}
network:
  hosts: {db.internal: 10.0.0.5}
  allowPrivate: [10.1.2.3/16, "fd00::1"]
`
	for name, saved := range asSaved(text) {
		write(t, "c.yaml", saved)
		got, err := load("--config", "c.yaml")
		wantJSON(t, name, got.Sections, err,
			`{"policies":{"ci":{"base":"permissive","filesystem":{"readOnly":false,"maxFileSize":1536,"blockedPaths":[]},`+
				`"shell":{"allowedCommands":["true","git status"],"approvalRequired":["true","git `+
				`status"],"timeout":1500,"maxTimeout":120000}}},`+
				`"policyCeiling":{"filesystem":{"maxFileSize":4096}},"network":{"hosts":{"db.internal":"10.0.0.5"},"allowPrivate":["10.1.0.0/16","fd00::1/128"]}}`)
	}
}

func TestAMistakeInASectionIsNamedWithItsLine(t *testing.T) {
	isolate(t)
	for text, want := range map[string]string{
		"polices: {}": `c.yaml:1: unknown key "polices"; did you mean "policies"?`,
		"policies:\n  a:\n    shell:\n      timout: 1": `c.yaml:4: unknown key ` +
			`"timout" under policies.a.shell; did you mean "timeout"?`,
		"policies:\n  a: {}\n  a: {}":                        "c.yaml:3: a is given twice under policies",
		"policies:\n  a:\n    base: lax":                     "c.yaml:3: policies.a.base",
		"volumes:\n  a: {readOnly: true}":                    "c.yaml:2: volumes.a: needs a path",
		"volumes:\n  a/b: {path: x}":                         "c.yaml:2: volumes.a/b: want a name",
		"policies: [a]":                                      `c.yaml:1: want lines of "key: value" under policies`,
		"policyCeiling:\n  shell:\n    allowedCommands:\n":   "c.yaml:3: policyCeiling.shell.allowedCommands has no value",
		"policyCeiling:\n  shell: {blockedPatterns: 'a, b'}": "c.yaml:2: policyCeiling.shell.blockedPatterns takes a list",
		"policyCeiling:\n  shell: {timeout: soon}": `c.yaml:2: policyCeiling.shell.timeout ` +
			`is "soon": want a duration`,
		"policyCeiling:\n  filesystem: {maxFileSize: -1}":                     "want a size",
		"policyCeiling:\n  filesystem:\n    blockedPaths:\n    - *.env":       "begins with * in quotes",
		"policyCeiling:\n  filesystem:\n    blockedPaths:\n    - !a.env":      "c.yaml:4: policyCeiling.filesystem.blockedPaths[0]: put a value that begins with ! in quotes",
		"policyCeiling:\n  network:\n    allowedDomains:\n    - a\n    - b c": "c.yaml:5: policyCeiling.network.allowedDomains[1]",
		"network:\n  hosts: {db: db.example}": `c.yaml:2: network.hosts.db ` +
			`is "db.example": want an IP address`,
		"network:\n  hosts:\n    db:":               "c.yaml:3: network.hosts.db has no value",
		"network:\n  hosts:\n    db:5432: 10.0.0.5": "c.yaml:3: network.hosts.db:5432: want one host name",
		"network:\n\thosts: {}":                     "spaces, not tabs",
		"network:\n  allowPrivate: [10/8]":          "want an IP address or a range",
	} {
		write(t, "c.yaml", text)
		if _, err := load("--config", "c.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAPolicyFileIsYAMLOrJSON(t *testing.T) {
	isolate(t)
	const want = `{"base":"restrictive","shell":{"enabled":true,"timeout":5000}}`
	for _, text := range []string{
		want, "{\n\t\"base\":\t\"restrictive\",\n\t\"shell\": {\"enabled\":true, \"timeout\":5000}\n}",
		"base: restrictive\nshell: {enabled: yes, timeout: 5s}",
	} {
		write(t, "p", text)
		got, err := ReadPolicy("p")
		wantJSON(t, text, got, err, want)
	}
	write(t, "p", `{"filesystem": {"blockedPaths": ["\ud83c\udfa8\/a"]}, "shell": {"blockedPatterns": ["rm\u00a0-r"]}}`)
	got, err := ReadPolicy("p")
	wantJSON(t, "escapes", got, err, `{"filesystem":{"blockedPaths":["🎨/a"]},"shell":{"blockedPatterns":["rm -r"]}}`)
	for text, want := range map[string]string{
		"# nothing":                         "p holds no policy",
		"network:\n  allowedDomains: [a b]": "p:2: network.allowedDomains[0]",
	} {
		write(t, "p", text)
		if _, err := ReadPolicy("p"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
