// Package module turns capabilities into the JavaScript and Python modules that code in a space imports.
//
// Names, descriptions and schemas come from other people's servers. Nothing in them makes a function here fail,
// and none of their text becomes code.
package module

import (
	"embed"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	scopeDir   = "node_modules/@capabilities/"
	packageDir = "python/capabilities/"
)

//go:embed runtime
var runtimeFiles embed.FS

func runtimeFile(name string) []byte {
	content, err := runtimeFiles.ReadFile("runtime/" + name)
	if err != nil {
		panic(err)
	}
	return content
}

// Declarations returns c's functions and types: the .d.ts and .pyi files of Files.
func Declarations(c protocol.Capability) protocol.Declarations {
	s := describe(c)
	return protocol.Declarations{TypeScript: typeScriptDeclarations(s), Python: pythonStub(s)}
}

// Files returns the modules of all by relative path, under node_modules/ and python/.
// It leaves out a capability whose name fails CheckName.
func Files(all []protocol.Capability) map[string][]byte {
	// No capability's name holds an underscore, so none can take the runtime's place.
	files := map[string][]byte{
		scopeDir + "_runtime/index.cjs": runtimeFile("runtime.cjs"),
		packageDir + "__init__.py":      runtimeFile("init.py"),
		packageDir + "_runtime.py":      runtimeFile("runtime.py"),
		packageDir + "py.typed":         {},
	}
	for _, c := range all {
		if CheckName(c.Name) != nil {
			continue
		}
		s := describe(c)
		for name, content := range javaScriptPackage(s) {
			files[scopeDir+c.Name+"/"+name] = []byte(content)
		}
		files[packageDir+s.python+".py"] = []byte(pythonModule(s))
		files[packageDir+s.python+".pyi"] = []byte(pythonStub(s))
	}
	return files
}

// A moduleSpec is a capability as both languages see it.
type moduleSpec struct {
	name, description  string
	javaScript, python string
	functions          []function
}

type function struct {
	tool, description  string
	javaScript, python string
	needsApproval      bool
	// arguments is always an object.
	arguments, result *shape
}

func describe(c protocol.Capability) moduleSpec {
	s := moduleSpec{
		name: c.Name, description: printable(c.Description, maxDescription),
		javaScript: javaScriptBinding(c.Name), python: pythonPackageMember(c.Name),
	}
	var tools []string
	listed := map[string]bool{}
	for _, tool := range c.Tools {
		if listed[tool.Name] {
			continue
		}
		listed[tool.Name] = true
		tools = append(tools, tool.Name)
		arguments := readSchema(tool.InputSchema)
		if arguments.kind != kindObject {
			arguments = &shape{kind: kindObject, rest: anything}
		}
		s.functions = append(s.functions, function{
			tool: tool.Name, description: printable(tool.Description, maxDescription),
			needsApproval: tool.RequireApproval,
			arguments:     arguments, result: readSchema(tool.OutputSchema),
		})
	}
	methods, functions := identifiers(tools, javaScriptMethod), identifiers(tools, pythonFunction)
	for i := range s.functions {
		s.functions[i].javaScript, s.functions[i].python = methods[i], functions[i]
	}
	return s
}

// rejectsUnknownArguments says that a call may hold no argument but the listed ones. Most
// servers would drop a misspelled one, such as dry_run for dryRun, and go ahead.
func (f function) rejectsUnknownArguments() bool {
	return len(f.arguments.fields) > 0 && f.arguments.rest == nil
}

const approvalNote = "Each call waits for approval."

// documentation is the function's description, followed by more.
func (f function) documentation(more ...string) string {
	parts := []string{f.description}
	if f.needsApproval {
		parts = append(parts, approvalNote)
	}
	return strings.Join(slices.DeleteFunc(append(parts, more...), func(part string) bool { return part == "" }), "\n\n")
}
