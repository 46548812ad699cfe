package eval

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var examplePatterns = sync.OnceValue(func() (p struct{ atom, keyword, arrow, end *regexp.Regexp }) {
	p.atom = regexp.MustCompile(`^(?:True\b|False\b|None\b|-?(?:(?:\d+\.\d+|\.\d+)(?:e-?\d+)?|0|[1-9]\d*)\b|` +
		`"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')`)
	p.keyword = regexp.MustCompile(`^\w+\s*=\s*`)
	p.arrow = regexp.MustCompile(`^[ \t]*(?:#[ \t]*)?(?:==>|=>|->|➞|→|==|=|returns|should return)[ \t]*`)
	p.end = regexp.MustCompile(`^[ \t]*[.,]?[ \t]*(?:#.*|"""|''')?(?:\n|$)`)
	return p
})

// docstringTests turns the examples in a prompt into assertions. It takes only
// a call of the function on literals, whose result is a literal that ends its
// line: a missed example costs a little, and a misread one fails a right answer.
func docstringTests(prompt, function string) (tests []string) {
	calls := regexp.MustCompile(
		`(?m)^[ \t]*(>>>|[*-]|[Ff]or|assert)?[ \t]*(` + regexp.QuoteMeta(function) + `)[ \t]*\(`)
	for _, at := range calls.FindAllStringSubmatchIndex(prompt, -1) {
		arguments, rest, ok := cutItems(prompt[at[1]:], ')', true)
		if !ok {
			continue
		}
		isDoctest := at[2] >= 0 && prompt[at[2]:at[3]] == ">>>"
		if result, ok := statedResult(rest, isDoctest); ok {
			test := fmt.Sprintf("assert %s(%s) == %s\n", function, arguments, result)
			if !slices.Contains(tests, test) {
				tests = append(tests, test)
			}
		}
	}
	return tests
}

// statedResult reads what follows a call.
func statedResult(text string, isDoctest bool) (string, bool) {
	patterns := examplePatterns()
	if arrow := patterns.arrow.FindString(text); arrow != "" {
		text = text[len(arrow):]
	} else if end := patterns.end.FindString(text); end != "" && isDoctest {
		text = strings.TrimLeft(text[len(end):], " \t")
	} else {
		return "", false
	}
	for spelled, meant := range map[string]string{"true": "True", "false": "False"} {
		if rest, ok := strings.CutPrefix(text, spelled); ok {
			text = meant + rest
		}
	}
	result, rest, ok := cutLiteral(text)
	return result, ok && patterns.end.MatchString(rest)
}

// cutLiteral takes a Python literal from the start of text, and puts it on one line.
func cutLiteral(text string) (literal, rest string, ok bool) {
	if atom := examplePatterns().atom.FindString(text); atom != "" {
		return atom, text[len(atom):], true
	}
	for _, pair := range []string{"[]", "()", "{}"} {
		if inside, opens := strings.CutPrefix(text, pair[:1]); opens {
			items, rest, ok := cutItems(inside, pair[1], false)
			return pair[:1] + items + pair[1:], rest, ok
		}
	}
	return "", text, false
}

// cutItems takes literals up to a closing bracket. Those of a call may be named.
func cutItems(text string, closing byte, isCall bool) (items, rest string, ok bool) {
	for {
		text = strings.TrimSpace(text)
		if text != "" && text[0] == closing {
			return strings.TrimSpace(items), text[1:], true
		}
		if isCall {
			name := examplePatterns().keyword.FindString(text)
			items, text = items+name, text[len(name):]
		}
		var item string
		item, text, ok = cutLiteral(text)
		if !ok {
			return "", "", false
		}
		items, text = items+item, strings.TrimSpace(text)
		switch {
		case strings.HasPrefix(text, ","), closing == '}' && strings.HasPrefix(text, ":"):
			items, text = items+text[:1]+" ", text[1:]
		case text == "" || text[0] != closing:
			return "", "", false
		}
	}
}
