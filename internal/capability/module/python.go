package module

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// pythonModule is only a table. The types are in the stub, so that an import need not load typing.
func pythonModule(s moduleSpec) string {
	var table, types strings.Builder
	stub := newStub(s)
	for _, f := range s.functions {
		stub.signature(f)
		parameters := f.pythonParameters()
		var names []string
		for i, argument := range f.arguments.fields {
			names = append(names, pythonString(parameters[i])+": "+pythonString(argument.name))
		}
		help := f.pythonSignature() + "\n\n" + f.documentation(f.argumentNotes(parameters))
		fmt.Fprintf(&table, "    (%s, %s, {%s}, %s, %s),\n", pythonString(f.python), pythonString(f.tool),
			strings.Join(names, ", "), pascalCase(fmt.Sprint(f.rejectsUnknownArguments())),
			pythonString(strings.TrimSpace(help)))
	}
	for _, name := range slices.Sorted(maps.Keys(stub.dictionaries)) {
		types.WriteString(pythonString(name) + ", ")
	}
	return strings.NewReplacer(
		"$DOC", docstring(s.description), "$NAME", s.name, "$TOOLS", table.String(), "$TYPES", types.String(),
	).Replace(string(runtimeFile("module.py.in")))
}

func pythonStub(s moduleSpec) string {
	stub := newStub(s)
	var functions strings.Builder
	for _, f := range s.functions {
		body := " ..."
		if text := f.documentation(f.argumentNotes(f.pythonParameters())); text != "" {
			body = "\n    " + docstring(text)
		}
		fmt.Fprintf(&functions, "def %s:%s\n\n", stub.signature(f), body)
	}
	return strings.NewReplacer(
		"$DOC", docstring(s.description), "$TYPES", stub.definitions.String(), "$FUNCTIONS", functions.String(),
		"$STR", stub.builtin("str"),
	).Replace(string(runtimeFile("module.pyi.in")))
}

// pythonSignature is for reading: it spells dictionaries out in place, which Python has no syntax for.
func (f function) pythonSignature() string { return new(pythonTypes).signature(f) }

func (f function) pythonParameters() []string {
	var names []string
	for _, argument := range f.arguments.fields {
		names = append(names, argument.name)
	}
	return identifiers(names, pythonParameter)
}

// argumentNotes describes the arguments a line each, under the given names or else their own.
func (f function) argumentNotes(names []string) string {
	var lines []string
	for i, argument := range f.arguments.fields {
		name := oneLine(printable(argument.name, maxFieldDescription))
		if names != nil {
			name = names[i]
		}
		if argument.description != "" {
			lines = append(lines, name+": "+oneLine(argument.description))
		}
	}
	return strings.Join(lines, "\n")
}

// pythonTypes writes annotations. Its zero value defines nothing, and writes dictionaries in place.
type pythonTypes struct {
	names        typeNames
	dictionaries map[string]bool
	definitions  strings.Builder
}

func newStub(s moduleSpec) *pythonTypes {
	p := &pythonTypes{
		names: typeNames{
			"Any": 1, "Literal": 1, "Mapping": 1, "NotRequired": 1, "TypedDict": 1, "CapabilityError": 1,
		},
		dictionaries: map[string]bool{},
	}
	for _, f := range s.functions {
		p.names[f.python] = 1
	}
	return p
}

// builtin names a built-in type, even where a tool such as "list" hides it.
func (p *pythonTypes) builtin(name string) string {
	if p.names[name] > 0 {
		return "_builtins." + name
	}
	return name
}

func (p *pythonTypes) signature(f function) string {
	prefix, names := pascalCase(f.python), f.pythonParameters()
	var parameters []string
	if len(names) > 0 {
		parameters = []string{"*"}
	}
	for i, argument := range f.arguments.fields {
		parameter := names[i] + ": " + p.annotation(argument.shape, prefix+pascalCase(argument.name))
		if !argument.required {
			parameter += " = ..."
		}
		parameters = append(parameters, parameter)
	}
	if f.arguments.rest != nil {
		others := "others"
		for slices.Contains(names, others) {
			others += "_"
		}
		parameters = append(parameters, "**"+others+": "+p.annotation(f.arguments.rest, prefix+"Value"))
	}
	return fmt.Sprintf("%s(%s) -> %s", f.python,
		strings.Join(parameters, ", "), p.annotation(f.result, prefix+"Result"))
}

// annotation writes s, and gives name to the dictionary that it is or holds.
func (p *pythonTypes) annotation(s *shape, name string) string {
	switch s.kind {
	case kindNull:
		return "None"
	case kindBoolean:
		return p.builtin("bool")
	case kindInteger:
		return p.builtin("int")
	case kindNumber:
		return p.builtin("float")
	case kindString:
		return p.builtin("str")
	case kindLiterals:
		var values []string
		for _, value := range s.literals {
			switch text := fmt.Sprint(value); value.(type) {
			case string:
				values = append(values, pythonString(text))
			case bool:
				values = append(values, pascalCase(text))
			default:
				values = append(values, text)
			}
		}
		return "Literal[" + strings.Join(values, ", ") + "]"
	case kindArray:
		return p.builtin("list") + "[" + p.annotation(s.rest, name+"Item") + "]"
	case kindObject:
		return p.dictionary(s, name)
	case kindUnion:
		return s.alternatives(func(member *shape) string { return p.annotation(member, name) })
	}
	return "Any"
}

func (p *pythonTypes) dictionary(s *shape, name string) string {
	// A TypedDict cannot have other keys.
	if len(s.fields) == 0 || s.rest != nil && p.names != nil {
		values := "Any"
		if s.rest != nil {
			values = p.annotation(s.rest, name+"Value")
		}
		return p.builtin("dict") + "[" + p.builtin("str") + ", " + values + "]"
	}
	var members []string
	for _, f := range s.fields {
		annotation := p.annotation(f.shape, name+pascalCase(f.name))
		if !f.required {
			annotation = "NotRequired[" + annotation + "]"
		}
		members = append(members, pythonString(f.name)+": "+annotation)
	}
	if p.names == nil {
		return "{" + strings.Join(members, ", ") + "}"
	}
	name = p.names.claim(name)
	p.dictionaries[name] = true
	fmt.Fprintf(&p.definitions, "%s = TypedDict(%s, {\n    %s,\n})\n\n",
		name, pythonString(name), strings.Join(members, ",\n    "))
	return name
}
