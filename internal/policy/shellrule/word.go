package shellrule

import (
	"path"
	"slices"
	"strings"
)

// hole marks the part of a word that is not known. No real argument holds a NUL.
const hole = "\x00"

// A word is an argument after expansion.
type word struct {
	text    string
	glob    bool // it has an unquoted *, ? or [
	splits  bool // a hole in it may yield any number of words
	notFlag bool // it is a number or a path, whatever its holes hold
}

var anyWords = word{text: hole, splits: true}

func (w word) open() bool   { return strings.Contains(w.text, hole) }
func (w word) known() bool  { return !w.glob && !w.open() }
func (w word) single() bool { return !w.glob && !w.splits }

// mayBe reports whether the word could turn out to be text.
func (w word) mayBe(text string) bool {
	switch {
	case w.splits:
		return true
	case w.open():
		return wildcard(w.text, hole, text)
	case w.glob:
		ok, _ := path.Match(strings.ReplaceAll(w.text, "[!", "[^"), text)
		return ok
	}
	return w.text == text
}

// mayBeFlag reports whether an unknown word could turn out to begin with a dash.
func (w word) mayBeFlag() bool {
	return !w.known() && !w.notFlag && (w.splits || strings.IndexAny(w.text, "-*?["+hole) == 0)
}

// wildcard matches text against a pattern in which star stands for any text.
func wildcard(pattern, star, text string) bool {
	first, pattern, more := strings.Cut(pattern, star)
	if !more {
		return first == text
	}
	text, ok := strings.CutPrefix(text, first)
	for ok {
		var piece string
		piece, pattern, more = strings.Cut(pattern, star)
		if !more {
			return strings.HasSuffix(text, piece)
		}
		_, text, ok = strings.Cut(text, piece)
	}
	return false
}

func baseName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

func join(words []word) word {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return word{text: strings.Join(texts, " "), glob: slices.ContainsFunc(words, func(w word) bool { return w.glob })}
}

// listed reports whether name is in a space-separated list.
func listed(list, name string) bool {
	if !strings.Contains(list, name) {
		return false
	}
	for entry := range strings.FieldsSeq(list) {
		if entry == name {
			return true
		}
	}
	return false
}

func isNumber(text string) bool {
	digits := strings.TrimPrefix(text, "-")
	return digits != "" && strings.Trim(digits, "0123456789") == ""
}
