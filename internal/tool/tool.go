// Package tool is the one table of the tools that a model gets, and carries out
// their calls in a space. A tool that fails gives a result, and never an error.
package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
)

// A Tool is one entry of the table.
type Tool struct {
	Name, Description string
	// ReadOnly says that it changes nothing, Destructive that it may destroy what
	// exists, Idempotent that a repeat changes no more, and OpenWorld that it may
	// reach beyond the space.
	ReadOnly, Destructive, Idempotent, OpenWorld bool

	parameters []parameter
	run        func(ctx context.Context, runner Runner, call Call, observer space.Observer) Result
}

var filePath = parameter{
	name: "path", kind: text, required: true,
	description: "An absolute path, or one relative to the working directory, such as notes.txt.",
}

// All returns the whole table.
func All() []Tool { return append(Standard(), Browser()...) }

// Standard returns the tools that work in any space.
func Standard() []Tool {
	return append(Basic(), Tool{
		Name: "edit_file",
		Description: "Replace a piece of a text file. " +
			"It must match exactly, white space included, and only once unless replace_all is set.",
		Destructive: true, run: editFile,
		parameters: []parameter{
			filePath,
			{name: "old_text", kind: anyText, required: true, description: "The text to find."},
			{name: "new_text", kind: anyText, required: true, description: "The text to put in its place."},
			{name: "replace_all", kind: flag, description: "Replace it wherever it stands."},
		},
	}, Tool{
		Name:        "list_files",
		Description: "List a directory, with the sizes of its files.",
		ReadOnly:    true, Idempotent: true, run: listFiles,
		parameters: []parameter{
			{
				name: "path", kind: anyText,
				description: "An absolute path, or one relative to the working directory, which is the default.",
			},
			{name: "recursive", kind: flag, description: "List its subdirectories too."},
		},
	})
}

// Basic returns the four tools that are enough for any work, and few enough for a small model.
func Basic() []Tool {
	return []Tool{{
		Name: "execute_python",
		Description: "Run Python in a lasting Jupyter kernel. Variables and imports stay between calls. " +
			"Returns what it prints, its last value and its plots.",
		Destructive: true, OpenWorld: true, run: executePython,
		parameters: []parameter{{name: "code", kind: text, required: true, description: "Python source."}},
	}, {
		Name: "run_shell",
		Description: "Run a bash command in the working directory, with no input. " +
			"Each call is a new shell, unless it names a session. Returns its output and exit code.",
		Destructive: true, OpenWorld: true, run: runShell,
		parameters: []parameter{
			{name: "command", kind: text, required: true, description: "The command line."},
			{
				name: "timeout", kind: seconds,
				description: "Seconds until it is killed. In the background, seconds to wait for it to listen.",
			},
			{
				name: "background", kind: flag,
				description: "Leave it running, as a server must be. Returns its first output and its ports.",
			},
			{
				name: "session", kind: anyText,
				description: "A name, such as main. Calls with one name share a shell, " +
					"which keeps its directory, variables and activated venv.",
			},
		},
	}, {
		Name:        "write_file",
		Description: "Write a text file, replacing it if it exists. Makes missing directories.",
		Destructive: true, Idempotent: true, run: writeFile,
		parameters: []parameter{
			filePath, {name: "content", kind: anyText, required: true, description: "The whole text."},
		},
	}, {
		Name:        "read_file",
		Description: "Read a text file, or a PNG, JPEG, GIF or WebP image.",
		ReadOnly:    true, Idempotent: true, run: readFile,
		parameters: []parameter{filePath},
	}}
}

// A Call is a use of a tool, with arguments that have been checked.
type Call struct {
	Tool Tool
	// The fields that a tool does not take are zero.
	Code, Command, Path, Content, OldText, NewText string
	URL, Ref, Find, Answer, Text, Key, Session     string
	Part                                           int
	Timeout                                        time.Duration
	Background, ReplaceAll, Recursive, FullPage    bool
}

// Parse checks a call of one of tools. Its error tells a model how to fix the call.
func Parse(tools []Tool, name string, arguments json.RawMessage) (Call, error) {
	found := slices.IndexFunc(tools, func(t Tool) bool { return t.Name == name })
	if found < 0 {
		var names []string
		for _, t := range tools {
			names = append(names, t.Name)
		}
		return Call{}, fmt.Errorf("there is no tool %.80q; use one of %s", name, strings.Join(names, ", "))
	}
	call := Call{Tool: tools[found]}
	return call, call.Tool.decode(arguments, map[string]any{
		"code": &call.Code, "command": &call.Command, "path": &call.Path,
		"content": &call.Content, "timeout": &call.Timeout, "background": &call.Background,
		"old_text": &call.OldText, "new_text": &call.NewText,
		"session": &call.Session, "replace_all": &call.ReplaceAll, "recursive": &call.Recursive,
		"url": &call.URL, "ref": &call.Ref, "find": &call.Find, "answer": &call.Answer,
		"text": &call.Text, "key": &call.Key, "part": &call.Part, "full_page": &call.FullPage,
	})
}

// A Runner runs calls in one space. Its methods may run at once.
type Runner struct {
	Space host.Space
	// Timeout is for a call that gives none. Zero means the policy's.
	Timeout time.Duration
	// MaxTimeout, unless zero, is what a longer timeout is cut down to.
	MaxTimeout time.Duration
	// MaxText bounds a result's text, in bytes. The default is 32 KiB.
	MaxText int
}

// Run runs a call, until it is done or ctx ends. Of the observer, only
// Output and Approve count. Without Approve, what needs approval is denied.
func (r Runner) Run(ctx context.Context, call Call, observer space.Observer) Result {
	if r.MaxText == 0 {
		r.MaxText = 32 << 10
	}
	result := call.Tool.run(ctx, r, call, observer)
	result.Text = Clip(result.Text, r.MaxText)
	return result
}
