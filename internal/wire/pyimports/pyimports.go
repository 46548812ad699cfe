// Package pyimports reads the imports that a Python program begins with.
//
// "import a.b" gives the name a.b, and "from a import b" gives a and a:b,
// since b may be a module too.
package pyimports

import (
	"slices"
	"strings"
)

const (
	// MaxSource is how much of a program is read.
	MaxSource = 16 << 10
	// MaxNames and maxName bound a list of imports.
	MaxNames, maxName = 32, 128

	hintPrefix = "# The program begins by importing: "
)

// Hint returns a first line for a harness, which Leading takes for the imports of the program that it runs.
func Hint(program string) string { return hintPrefix + strings.Join(Leading(program), " ") + "\n" }

// Leading returns the imports that come before any other statement, in order. It stops at whatever it is unsure of.
func Leading(source string) (names []string) {
	if len(source) >= MaxSource {
		source = source[:strings.LastIndexByte(source[:MaxSource], '\n')+1]
	}
	source = strings.ReplaceAll(strings.TrimPrefix(source, "\ufeff"), "\r\n", "\n")
	if hint, ok := strings.CutPrefix(source, hintPrefix); ok {
		line, _, _ := strings.Cut(hint, "\n")
		names, source = strings.Fields(line), ""
	}
	for source != "" {
		var words []string
		words, source = statement(source)
		imported, ok := importsOf(words)
		if !ok {
			break
		}
		for _, name := range imported {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names[:min(len(names), MaxNames)]
}

// statement returns the words and commas of the first statement. A docstring has none.
func statement(source string) (words []string, rest string) {
	const separators = " \t\n;#(),\\'\""
	for open := false; source != ""; {
		size := 1
		first := source[0]
		switch {
		case (first == '\n' || first == ';') && !open:
			return words, source[1:]
		case first == '(' && slices.Contains(words, "import"), first == ')' && open:
			open = !open
		case first == '#':
			size = strings.IndexByte(source+"\n", '\n')
		case strings.HasPrefix(source, "\\\n"):
			size = 2
		case strings.HasPrefix(source, `"""`), strings.HasPrefix(source, "'''"):
			text, _, closed := strings.Cut(source[3:], source[:3])
			if !closed || strings.HasSuffix(text, `\`) || len(words) > 1 || len(words) == 1 && words[0] != "r" {
				return []string{source[:3]}, ""
			}
			words, size = nil, len(text)+6
		case first != ' ' && first != '\t' && first != '\n':
			size = max(1, strings.IndexAny(source+" ", separators))
			words = append(words, source[:size])
		}
		source = source[size:]
	}
	return words, ""
}

func importsOf(words []string) (names []string, ok bool) {
	var from string
	switch {
	case len(words) == 0:
		return nil, true
	case words[0] == "import":
		words = words[1:]
	case len(words) > 3 && words[0] == "from" && words[2] == "import" && isModule(words[1]):
		names, from, words = []string{words[1]}, words[1]+":", words[3:]
	default:
		return nil, false
	}
	for clause := range strings.SplitSeq(strings.Join(words, " "), ",") {
		parts := strings.Fields(clause)
		switch {
		case from != "" && (len(parts) == 0 || clause == "*"):
		case (len(parts) == 1 || len(parts) == 3 && parts[1] == "as") && Valid(from+parts[0]):
			names = append(names, from+parts[0])
		default:
			return nil, false
		}
	}
	return names, true
}

// Valid reports whether Leading could give the name.
func Valid(name string) bool {
	module, attribute, isFrom := strings.Cut(name, ":")
	return len(name) <= maxName && isModule(module) && (!isFrom || isIdentifier(attribute))
}

// Top returns the top-level module of a name.
func Top(name string) string { return name[:strings.IndexAny(name+".", ".:")] }

func isModule(name string) bool {
	return !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return !isIdentifier(part) })
}

func isIdentifier(word string) bool {
	const digits, letters = "0123456789", "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return word != "" && strings.Trim(word, digits+letters) == "" && !strings.Contains(digits, word[:1])
}
