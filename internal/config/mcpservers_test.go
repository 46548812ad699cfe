package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMCPServersAreReadAsHostsWriteThem(t *testing.T) {
	isolate(t)
	write(t, "etc/c.yaml", `{"mcpServers": {"files": {"type": "stdio", "command": "npx", "args": ["-y", 1], "env": {"PORT": 80}}}}`)
	config, err := load("--config", "etc/c.yaml")
	if files := config.MCPServers["files"]; err != nil || files.Args[1] != "1" || files.Env["PORT"] != "80" || filepath.Base(files.Cwd) != "etc" {
		t.Errorf("got %+v, %v", files, err)
	}
	for entry, want := range map[string]string{
		"a: {}":                                   "c.yaml:2: mcpServers.a: needs either",
		"a: {command: x, url: 'http://x'}":        "needs either",
		"a: {command: x, headers: {A: b}}":        "no headers",
		"a: {url: 'http://x', type: sse}":         "streamable HTTP",
		"a: {url: 'x.example/hunter2'}":           "mcpServers.a.url",
		"a: {command: x, requireAproval: [tool]}": `did you mean "requireApproval"`,
		"My_CRM: {command: x}":                    "my-crm",
		"http: {command: x}":                      "built-in",
	} {
		write(t, "c.yaml", "mcpServers:\n  "+entry)
		if _, err := load("--config", "c.yaml"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
