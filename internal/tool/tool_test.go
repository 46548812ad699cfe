package tool_test

import (
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func TestTheSchemasAreTheContracts(t *testing.T) {
	want := map[string]string{
		"execute_python": "code", "run_shell": "command", "write_file": "path content",
		"read_file": "path", "edit_file": "path old_text new_text", "list_files": "",
		"search_files": "", "check_background": "id", "send_file": "path", "describe_capabilities": "",
		"browser_navigate": "url", "browser_read": "", "browser_click": "ref",
		"browser_type": "", "browser_screenshot": "",
	}
	for _, each := range tool.All() {
		var schema jsonschema.Schema
		err := json.Unmarshal(each.Schema(), &schema)
		if err != nil || strings.Join(schema.Required, " ") != want[each.Name] {
			t.Errorf("%s requires %v, %v", each.Name, schema.Required, err)
		}
		delete(want, each.Name)
	}
	if len(want) > 0 {
		t.Errorf("missing: %v", want)
	}
}

func TestABadCallSaysHowToMendIt(t *testing.T) {
	for _, c := range [][3]string{
		{"python", `{}`, "use one of execute_python, run_shell"},
		{"run_shell", `[]`, "one JSON object"},
		{"run_shell", `{"command": " "}`, `"command" to be a string that is not empty`},
		{"run_shell", `{"command": "ls", "cwd": "a"}`, `no argument "cwd"; it takes command, timeout, background`},
		{"run_shell", `{"command": "ls", "timeout": -1}`, "a number of seconds"},
		{"run_shell", `{"command": "ls", "timeout": "NaN"}`, "a number of seconds"},
		{"run_shell", `{"command": "ls", "background": "soon"}`, "true or false"},
		{"browser_read", `{"part": 0}`, "a whole number from 1 up"},
		{"write_file", `{"path": "a"}`, `"content" to be a string`},
	} {
		if _, err := tool.Parse(tool.All(), c[0], []byte(c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s %s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
	call, err := tool.Parse(tool.All(), "run_shell", []byte(`{"command": "ls", "timeout": "1.5", "background": null}`))
	if err != nil || call.Timeout != 1500*time.Millisecond || call.Background {
		t.Errorf("got %+v, %v", call, err)
	}
}

func TestClipKeepsBothEndsAndWholeCharacters(t *testing.T) {
	text := "start" + strings.Repeat("日", 1000) + "end"
	for limit := 60; limit < 70; limit++ {
		got := tool.Clip(text, limit)
		if len(got) > limit || !utf8.ValidString(got) ||
			!strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end") {
			t.Errorf("within %d bytes: %q", limit, got)
		}
	}
}

func TestToolsWorkInASpace(t *testing.T) {
	service, _ := sandboxtest.NewService(t, space.Options{Backend: nativetest.Backend(t)})
	var options protocol.SpaceOptions
	options.PolicyOverrides.Shell.ApprovalRequired = []string{"rm"}
	created, err := service.Scratch(t.Context(), space.Caller{}, options)
	if err != nil {
		t.Fatal(err)
	}
	runner := tool.Runner{
		Space: local.New(service, space.Caller{}).Wrap(created), MaxTimeout: time.Minute, MaxText: 2000,
	}
	png := "bytes.fromhex('" + hex.EncodeToString(encodePNG(t, noise(1))) + "')"
	for _, c := range []struct {
		name, arguments, want string
		failed                bool
		images                int
		ports                 []int
	}{
		{name: "write_file", arguments: `{"path": "d/a", "content": ""}`, want: "Wrote 0 bytes"},
		{name: "write_file", arguments: `{"path": "d/a", "content": "second"}`, want: "Wrote 6 bytes"},
		{name: "read_file", arguments: `{"path": "d/a"}`, want: "second"},
		{name: "write_file", arguments: `{"path": "d/b", "content": "x x y"}`, want: "Wrote"},
		{
			name: "edit_file", arguments: `{"path": "d/b", "old_text": "x", "new_text": ""}`,
			want: "around it, or set replace_all", failed: true,
		},
		{
			name: "edit_file", arguments: `{"path": "d/b", "old_text": "z", "new_text": ""}`,
			want: "Error: old_text was not found", failed: true,
		},
		{
			name: "edit_file", arguments: `{"path": "d/b", "old_text": "", "new_text": "a"}`,
			want: "Error: old_text: must not be empty; to replace a whole file, use write_file", failed: true,
		},
		{
			name: "edit_file", arguments: `{"path": "d/b", "old_text": " ", "new_text": "--", "replace_all": true}`,
			want: "Edited d/b",
		},
		{name: "read_file", arguments: `{"path": "d/b"}`, want: "x--x--y"},
		{name: "list_files", arguments: `{}`, want: "d/"},
		{name: "list_files", arguments: `{"recursive": true}`, want: "d/\nd/a (6 bytes)\nd/b (7 bytes)"},
		{name: "list_files", arguments: `{"path": "d/a"}`, want: "needs a directory", failed: true},
		{name: "write_file", arguments: `{"path": "/dev/shm/m.py", "content": "x = 1"}`, want: "/dev/shm/m.py"},
		{name: "edit_file", arguments: `{"path": "/dev/shm/m.py", "old_text": "1", "new_text": "2"}`, want: "Edited"},
		{name: "read_file", arguments: `{"path": "/dev/shm/m.py"}`, want: "x = 2"},
		{name: "read_file", arguments: `{"path": "../etc/passwd"}`, want: "agent:"},
		{name: "write_file", arguments: `{"path": "/etc/a", "content": ""}`, want: "read-only filesystem", failed: true},
		{name: "run_shell", arguments: `{"command": "a\u0000"}`, want: "Error: command: ", failed: true},
		{
			name: "run_shell", arguments: `{"command": "echo a; echo b >&2; exit 3", "timeout": 30000}`,
			want: "a\n[stderr]\nb\n[exit code 3]", failed: true,
		},
		{name: "run_shell", arguments: `{"command": "cd d", "session": "main"}`, want: "[exit code 0]"},
		{name: "run_shell", arguments: `{"command": "pwd; exit", "session": "main"}`, want: "/workspace/d\n"},
		{name: "run_shell", arguments: `{"command": "true", "session": "main"}`, want: "session had restarted"},
		{name: "run_shell", arguments: `{"command": "seq 100000"}`, want: "100000\n[exit code 0]"},
		{name: "run_shell", arguments: `{"command": "sleep 25", "timeout": 0.05}`, want: "timed out", failed: true},
		{name: "run_shell", arguments: `{"command": "rm d/a"}`, want: "nobody can be asked", failed: true},
		{
			name: "run_shell", arguments: `{"command": "rm d/a", "background": true}`,
			want: "nobody can be asked", failed: true,
		},
		{
			name:      "execute_python",
			arguments: `{"code": "x = 6; open('p.png', 'wb').write(` + png + `); open('raw', 'wb').write(b'\\xff')"}`,
			want:      "1",
		},
		{name: "execute_python", arguments: `{"code": "x * 7"}`, want: "42"},
		{name: "execute_python", arguments: `{"code": "1 / 0"}`, want: "ZeroDivisionError", failed: true},
		{
			name: "execute_python", arguments: `{"code": "class P:\n def _repr_png_(self): return ` + png + `\nP()"}`,
			want: "[an image]", images: 1,
		},
		{name: "read_file", arguments: `{"path": "p.png"}`, want: "[an image]", images: 1},
		{name: "read_file", arguments: `{"path": "raw"}`, want: "read it with execute_python", failed: true},
		{
			name: "run_shell", arguments: `{"command": "echo early; exit 4", "background": true, "timeout": 60}`,
			want: "early\n[it has already ended, with exit code 4]", failed: true,
		},
		{
			name: "run_shell", arguments: `{"command": "sleep 25", "background": true, "timeout": 0.05}`,
			want: "not listening",
		},
		{
			name:      "run_shell",
			arguments: `{"command": "echo early; python3 -m http.server 8123", "background": true, "timeout": 60}`,
			want:      "early\n", ports: []int{8123},
		},
	} {
		call, err := tool.Parse(tool.All(), c.name, []byte(c.arguments))
		if err != nil {
			t.Fatal(err)
		}
		got := runner.Run(t.Context(), call, space.Observer{})
		if !strings.Contains(got.Text, c.want) || len(got.Text) > runner.MaxText ||
			got.Failed != c.failed || len(got.Images) != c.images || !slices.Equal(got.Ports, c.ports) {
			t.Errorf("%s %s: got %+v, want %q", c.name, c.arguments, got, c.want)
		}
	}
}
