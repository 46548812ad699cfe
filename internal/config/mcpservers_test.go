package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestMCPServersAreReadAsHostsWriteThem(t *testing.T) {
	isolate(t)
	write(t, "etc/c.yaml",
		`{"mcpServers": {"files": {"type": "stdio", "command": "npx", "args": ["-y", 1], "env": {"PORT": 80}}}}`)
	config, err := load("--config", "etc/c.yaml")
	files := config.MCPServers["files"]
	if err != nil || files.Args[1] != "1" || files.Env["PORT"] != "80" || filepath.Base(files.Cwd) != "etc" {
		t.Errorf("got %+v, %v", files, err)
	}
	write(t, "c.yaml", `{"mcpServers": {
		"GitHub": {"command": "x", "env": {"EMPTY": ""}, "disabled": false, "autoApprove": [], "timeout": 60, "transportType": "stdio"},
		"my_server": {"command": "x", "alwaysAllow": ["a"], "description": "Mine", "trust": true},
		"brave.search": {"type": "streamableHttp", "url": "https://example.com/mcp"},
		"@acme/Docs 2": {"command": "x"},
		"github": {"disabled": true, "type": "sse"}}}`)
	config, err = load("--config", "c.yaml")
	if names := slices.Sorted(maps.Keys(config.MCPServers)); err != nil ||
		strings.Join(names, " ") != "acme-docs-2 brave-search github my-server" {
		t.Errorf("got %v, %v", names, err)
	}
	for entry, want := range map[string]string{
		"a: {}":                                   "c.yaml:2: mcpServers.a: needs either",
		"a: {command: x, url: 'http://x'}":        "needs either",
		"a: {command: x, headers: {A: b}}":        "no headers",
		"a: {url: 'http://x', type: sse}":         "streamable HTTP",
		"a: {url: 'x.example/hunter2'}":           "mcpServers.a.url",
		"a: {command: x, requireAproval: [tool]}": `did you mean "requireApproval"`,
		"a: {command: x, excludeTools: [rm]}":     `unknown key "excludeTools"`,
		"1password: {command: x}":                 "begins with a letter",
		"café: {command: x}":                      "ASCII",
		"{a.b: {command: x}, A_B: {command: x}}":  "mcpServers.a.b: would be the capability a-b, as A_B is",
		"HTTP: {command: x}":                      "built-in",
	} {
		write(t, "c.yaml", "mcpServers:\n  "+entry)
		_, err := load("--config", "c.yaml")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
