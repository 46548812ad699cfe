package module

import (
	"fmt"
	"strings"
)

// javaScriptPackage returns a package's files. The ES module wraps the CommonJS one, so both give the same objects.
func javaScriptPackage(s moduleSpec) map[string]string {
	var table strings.Builder
	for _, f := range s.functions {
		help := f.typeScriptSignature() + "\n\n" + f.documentation(f.argumentNotes(nil))
		var only []string
		if f.rejectsUnknownArguments() {
			for _, argument := range f.arguments.fields {
				only = append(only, javaScriptString(argument.name))
			}
		}
		fmt.Fprintf(&table, "  [%s, %s, [%s], %s],\n",
			javaScriptString(f.javaScript), javaScriptString(f.tool),
			strings.Join(only, ", "), javaScriptString(strings.TrimSpace(help)))
	}
	fill := strings.NewReplacer("$NAME", s.name, "$BINDING", s.javaScript, "$TOOLS", table.String())
	files := map[string]string{"index.d.ts": typeScriptDeclarations(s)}
	for _, name := range []string{"package.json", "index.js", "index.mjs", "index.d.mts"} {
		files[name] = fill.Replace(string(runtimeFile(name + ".in")))
	}
	return files
}

func typeScriptDeclarations(s moduleSpec) string {
	var types, methods strings.Builder
	names := typeNames{}
	declare := func(name string, of *shape) string {
		if len(of.fields) == 0 {
			return typeScriptType(of, "  ")
		}
		name = names.claim(name)
		fmt.Fprintf(&types, "export type %s = %s;\n\n", name, typeScriptType(of, ""))
		return name
	}
	for _, f := range s.functions {
		arguments := declare(pascalCase(f.javaScript)+"Arguments", f.arguments)
		result := declare(pascalCase(f.javaScript)+"Result", f.result)
		// As a method, one named "new" would declare a constructor.
		fmt.Fprintf(&methods, "%s  %s: (args%s: %s) => Promise<%s>;\n",
			docComment(f.documentation(), "  "), f.javaScript,
			optionalUnless(f.arguments.requiresField()), arguments, result)
	}
	return strings.NewReplacer(
		"$TYPES", types.String(), "$COMMENT", docComment(s.description, ""),
		"$BINDING", s.javaScript, "$METHODS", methods.String(),
	).Replace(string(runtimeFile("index.d.ts.in")))
}

func (f function) typeScriptSignature() string {
	arguments := typeScriptType(f.arguments, inline)
	if len(f.arguments.fields) == 0 && f.arguments.rest == nil {
		arguments = ""
	}
	return fmt.Sprintf("%s(%s): Promise<%s>", f.javaScript, arguments, typeScriptType(f.result, inline))
}

func optionalUnless(required bool) string {
	if required {
		return ""
	}
	return "?"
}

// inline, as an indent, asks for one line with no comments.
const inline = " "

func typeScriptType(s *shape, indent string) string {
	switch s.kind {
	case kindNull:
		return "null"
	case kindBoolean:
		return "boolean"
	case kindInteger, kindNumber:
		return "number"
	case kindString:
		return "string"
	case kindLiterals:
		var values []string
		for _, value := range s.literals {
			if text, ok := value.(string); ok {
				value = javaScriptString(text)
			}
			values = append(values, fmt.Sprint(value))
		}
		return strings.Join(values, " | ")
	case kindArray:
		if s.rest.kind == kindUnion || s.rest.kind == kindLiterals {
			return "(" + typeScriptType(s.rest, indent) + ")[]"
		}
		return typeScriptType(s.rest, indent) + "[]"
	case kindObject:
		return typeScriptObject(s, indent)
	case kindUnion:
		return s.alternatives(func(member *shape) string { return typeScriptType(member, indent) })
	}
	return "any"
}

func typeScriptObject(s *shape, indent string) string {
	switch {
	case len(s.fields) == 0 && s.rest == nil:
		return "Record<string, never>"
	case len(s.fields) == 0:
		return "Record<string, " + typeScriptType(s.rest, indent) + ">"
	}
	inner := indent + "  "
	if indent == inline {
		inner = inline
	}
	var members []string
	for _, f := range s.fields {
		key := f.name
		if !isIdentifier(key) {
			key = javaScriptString(key)
		}
		member := inner + key + optionalUnless(f.required) + ": " + typeScriptType(f.shape, inner)
		if indent != inline {
			member = docComment(f.description, inner) + member
		}
		members = append(members, member)
	}
	if s.rest != nil {
		members = append(members, inner+"[other: string]: any")
	}
	if indent == inline {
		return "{" + strings.Join(members, ",") + " }"
	}
	return "{\n" + strings.Join(members, ";\n") + ";\n" + indent + "}"
}
