package module

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/agent-spaces/spaces/internal/store/plainjson"
)

// The most characters kept of a capability's or tool's description, and of a field's.
const (
	maxDescription      = 4000
	maxFieldDescription = 500
)

// printable cuts text to limit characters, and leaves it no unprintable one but the newline.
func printable(text string, limit int) string {
	kept := make([]rune, 0, min(len(text), limit+1))
	for _, r := range text {
		switch {
		case len(kept) == limit:
			return strings.TrimSpace(string(kept)) + "…"
		case r == '\n' || unicode.IsPrint(r):
			kept = append(kept, r)
		case unicode.IsSpace(r) && r != '\r':
			kept = append(kept, ' ')
		}
	}
	return strings.TrimSpace(string(kept))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func javaScriptString(text string) string {
	quoted, _ := plainjson.Marshal(text) // Every string can be encoded.
	return string(quoted)
}

// pythonString relies on every escape of Go's being one of Python's too.
func pythonString(text string) string { return strconv.Quote(text) }

// docComment returns prose as the lines of a JSDoc comment.
func docComment(text, indent string) string {
	if text == "" {
		return ""
	}
	// The compiler obeys @ts-expect-error and its like even here.
	text = strings.NewReplacer("*/", `*\/`, "@ts-", `@\ts-`).Replace(text)
	if !strings.Contains(text, "\n") {
		return indent + "/** " + text + " */\n"
	}
	var b strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		b.WriteString(strings.TrimRight(indent+" * "+line, " ") + "\n")
	}
	return indent + "/**\n" + b.String() + indent + " */\n"
}

// docstring returns prose as a literal. Its lines are indented, as mypy obeys one that starts with "# mypy:".
func docstring(text string) string {
	lines := strings.Split(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text), "\n")
	for i, line := range lines {
		if i > 0 && line != "" {
			lines[i] = "    " + line
		}
	}
	return `"""` + strings.Join(lines, "\n") + `"""`
}
