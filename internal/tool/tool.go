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
	"github.com/agent-spaces/spaces/protocol"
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

var directoryPath = parameter{
	name: "path", kind: anyText,
	description: "An absolute path, or one relative to the working directory, which is the default.",
}

// All returns the whole table.
func All() []Tool { return slices.Concat(Standard(), Browser(), ForMCP()) }

// ForMCP returns the tools that only the MCP server offers.
func ForMCP() []Tool {
	return []Tool{{
		Name:        "send_file",
		Description: "Hand a file of any type to the user, who cannot see the space's files.",
		ReadOnly:    true, Idempotent: true, run: sendFile,
		parameters: []parameter{filePath},
	}, {
		Name:        DescribeCapabilities,
		Description: "Give the signatures of the functions that code in the space can import from capabilities.",
		ReadOnly:    true, Idempotent: true, run: describeCapabilities,
		parameters: []parameter{{name: "name", kind: anyText, description: "One capability. All by default."}},
	}}
}

// Standard returns the tools that work in any space.
func Standard() []Tool {
	tools := Basic()
	// The first is execute_python. These would only distract a small model.
	tools[0].parameters = append(tools[0].parameters,
		parameter{name: "context", kind: anyText, description: "A name, to use a separate set of variables."},
		parameter{
			name: "fork_from", kind: anyText,
			description: "Begin that new context with a copy of this one's Python variables, to try something " +
				"without changing them. Files are shared. The usual context is: default",
		})
	return append(tools, Tool{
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
			directoryPath,
			{name: "recursive", kind: flag, description: "List its subdirectories too. Large ones are only counted."},
		},
	}, Tool{
		Name:        "search_files",
		Description: "Find lines in files by pattern, or files by glob. Gives path:line:text.",
		ReadOnly:    true, Idempotent: true, run: searchFiles,
		parameters: []parameter{
			{name: "pattern", kind: anyText, description: "A regular expression. Begin with (?i) to ignore case."},
			{name: "glob", kind: anyText, description: "Which files, such as *.py or src/**/*.{js,ts}."},
			directoryPath,
			{name: "all", kind: flag, description: "Include binary files, .git, .venv, node_modules and the like."},
		},
	}, Tool{
		Name:        "check_background",
		Description: "Read what a background command has printed since you last looked, or stop it.",
		Destructive: true, run: checkBackground,
		parameters: []parameter{
			{name: "id", kind: text, required: true, description: "The id that run_shell gave."},
			{name: "timeout", kind: seconds, description: "Seconds to wait for it to end."},
			{name: "stop", kind: flag, description: "Kill it."},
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
		parameters: []parameter{
			{name: "code", kind: text, required: true, description: "The source."},
			{name: "language", kind: anyText, description: "python by default, or javascript, typescript or bash."},
			{name: "timeout", kind: seconds, description: "Seconds until it is interrupted."},
		},
	}, {
		Name: "run_shell",
		Description: "Run a bash command, with no input. Returns its output and exit code. " +
			"The shell keeps its directory and variables between calls, but cd does not move the other tools.",
		Destructive: true, OpenWorld: true, run: runShell,
		parameters: []parameter{
			{name: "command", kind: text, required: true, description: "The command line."},
			{
				name: "timeout", kind: seconds,
				description: "Seconds until it is killed. In the background, seconds to wait for it to listen.",
			},
			{
				name: "background", kind: flag,
				description: "Leave it running, as a server must be. Returns its first output, ports and id.",
			},
			{name: "session", kind: anyText, description: "A name, to use a separate shell."},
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
		parameters: []parameter{
			filePath,
			{name: "start_line", kind: ordinal, description: "The first line to read, from 1."},
			{name: "end_line", kind: ordinal, description: "The last line to read."},
			{name: "start_byte", kind: ordinal, description: "Where to go on in a line that was cut."},
		},
	}}
}

// A Call is a use of a tool, with arguments that have been checked.
type Call struct {
	Tool Tool
	// The fields that a tool does not take are zero.
	Code, Command, Path, Content, OldText, NewText string
	URL, Ref, Find, Answer, Text, Key, Session     string
	Language, Context, ForkFrom                    string
	Pattern, Glob, ID, Name                        string
	Part, StartLine, EndLine, StartByte            int
	Timeout                                        time.Duration
	Background, ReplaceAll, Recursive, FullPage    bool
	All, Stop                                      bool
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
		"language": &call.Language, "context": &call.Context, "fork_from": &call.ForkFrom,
		"start_line": &call.StartLine, "end_line": &call.EndLine, "start_byte": &call.StartByte,
		"pattern": &call.Pattern, "glob": &call.Glob, "all": &call.All,
		"id": &call.ID, "stop": &call.Stop, "name": &call.Name,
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
	// RawImages leaves images as they are, for a caller that saves them. A model needs FitImages first.
	RawImages bool
	// Capabilities, if set, describes those of the space.
	Capabilities func(context.Context) []protocol.Capability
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
