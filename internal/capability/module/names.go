package module

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/protocol"
)

// CheckName says whether name may be a capability's. Those that pass are safe in a path and in source code,
// and no two of them give the same Python module.
func CheckName(name string) error {
	return protocol.SpaceOptions{Capabilities: []string{name}}.Validate()
}

const (
	pythonKeywords = " False None True and as assert async await " +
		"break class continue def del elif else except finally for" +
		" from global if import in is lambda nonlocal not or pass raise return try while with yield "
	// The last few are no keywords, but a CommonJS file cannot declare them, or import() would await them.
	javaScriptKeywords = " arguments await break case catch class " +
		"const continue debugger default delete do else enum eval" +
		" export extends false finally for function if implements import in instanceof interface let new null package" +
		" private protected public return static super switch this " +
		"throw true try typeof undefined var void while with" +
		" yield exports module require then "
	// JavaScript calls these by itself, as when it awaits or prints an object.
	javaScriptHooks = " then constructor toString toLocaleString " +
		"toJSON valueOf hasOwnProperty isPrototypeOf propertyIsEnumerable "
)

func javaScriptMethod(name string) string {
	return legalIdentifier(camelCase(name), javaScriptHooks+"call ")
}
func pythonFunction(name string) string {
	return legalIdentifier(snakeCase(name), pythonKeywords+"call ")
}

func javaScriptBinding(name string) string {
	return legalIdentifier(camelCase(name), javaScriptKeywords)
}
func pythonPackageMember(name string) string { return legalIdentifier(snakeCase(name), pythonKeywords) }

// pythonParameter keeps a name that Python takes, since errors and descriptions speak of an argument by that.
func pythonParameter(name string) string {
	// To a type checker, two leading underscores make a parameter positional.
	if !isIdentifier(name) || strings.HasPrefix(name, "__") {
		name = snakeCase(name)
	}
	return legalIdentifier(name, pythonKeywords)
}

func legalIdentifier(identifier, reserved string) string {
	switch {
	case identifier == "":
		return "unnamed"
	case isDigit(rune(identifier[0])):
		return "_" + identifier
	case strings.Contains(reserved, " "+identifier+" "):
		return identifier + "_"
	}
	return identifier
}

// identifiers converts distinct names to distinct identifiers, whatever their order. Of names that convert alike,
// one that needed no conversion stays, and each other gets a suffix that depends on nothing but itself.
func identifiers(names []string, convert func(string) string) []string {
	converted := make([]string, len(names))
	claims := map[string]int{}
	for i, name := range names {
		converted[i] = convert(name)
		claims[converted[i]]++
	}
	var alike []int
	for i, name := range names {
		if converted[i] != name && (claims[converted[i]] > 1 || len(words(name)) == 0) {
			alike = append(alike, i)
		}
	}
	slices.SortFunc(alike, func(a, b int) int { return strings.Compare(names[a], names[b]) })
	for _, i := range alike {
		sum := sha256.Sum256([]byte(names[i]))
		converted[i] = fmt.Sprintf("%s_%x", strings.TrimSuffix(converted[i], "_"), sum[:2])
		for claims[converted[i]] > 0 {
			converted[i] += "_"
		}
		claims[converted[i]]++
	}
	return converted
}

// letters are those that every supported Python and JavaScript takes in an identifier,
// and that Python's normalization of identifiers leaves alone.
var letters = [][2]rune{
	{'A', 'Z'}, {'a', 'z'},
	{0xc0, 0xd6}, {0xd8, 0xf6}, {0xf8, 0x131}, {0x134, 0x13e}, {0x141, 0x148}, {0x14a, 0x17e}, // Latin
	{0x388, 0x38a}, {0x38e, 0x3a1}, {0x3a3, 0x3ce}, {0x400, 0x45f}, // Greek, Cyrillic
	{0x3041, 0x3094}, {0x30a1, 0x30fa}, {0x30fc, 0x30fc}, {0x4e00, 0x9fa5}, {0xac00, 0xd7a3}, // kana, Han, Hangul
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isWordRune(r rune) bool {
	return isDigit(r) || slices.ContainsFunc(letters, func(span [2]rune) bool { return span[0] <= r && r <= span[1] })
}

func isIdentifier(name string) bool {
	return name != "" && !isDigit(rune(name[0])) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r != '_' && !isWordRune(r) })
}

// words splits at punctuation and at changes of case: getHTTPStatus gives get, HTTP and Status.
func words(name string) (all []string) {
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return !isWordRune(r) }) {
		runes, start := []rune(part), 0
		for i := 1; i < len(runes); i++ {
			beforeLower := i+1 < len(runes) && unicode.IsLower(runes[i+1])
			if unicode.IsUpper(runes[i]) && (!unicode.IsUpper(runes[i-1]) || beforeLower) {
				all, start = append(all, string(runes[start:i])), i
			}
		}
		all = append(all, string(runes[start:]))
	}
	return all
}

func snakeCase(name string) string { return strings.ToLower(strings.Join(words(name), "_")) }

func camelCase(name string) string {
	if first, _ := utf8.DecodeRuneInString(name); isIdentifier(name) && unicode.IsLower(first) &&
		!strings.Contains(name, "_") {
		return name
	}
	first, rest, _ := strings.Cut(snakeCase(name), "_")
	return first + pascalCase(rest)
}

func pascalCase(name string) string {
	var b strings.Builder
	for _, word := range words(name) {
		first, size := utf8.DecodeRuneInString(word)
		b.WriteRune(unicode.ToUpper(first))
		b.WriteString(strings.ToLower(word[size:]))
	}
	return b.String()
}

// typeNames hands out the names of one file's types.
type typeNames map[string]int

func (taken typeNames) claim(name string) string {
	name = legalIdentifier(name, pythonKeywords)
	if taken[name] == 0 {
		taken[name] = 1
		return name
	}
	taken[name]++
	return taken.claim(fmt.Sprintf("%s_%d", name, taken[name]))
}
