package shellrule

import (
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A word is first flattened to bytes, in which a backslash quotes the next byte, a
// space separates two fields, and these marks have a meaning.
const (
	markQuoted = '"' // the field stays even if it is empty
	markSplits = '$' // an unknown that may yield several fields
	markNumber = '#' // an unknown number
	marks      = `"$# `
)

// fields appends the arguments that a word expands to.
func (r *reader) fields(words []word, w *syntax.Word) []word {
	if text := plainText(w); text != "" {
		return append(words, word{text: text})
	}
	flat := string(r.flatten(make([]byte, 0, 64), w.Parts, false))
	if !r.addWork(len(flat)) {
		return words
	}
	if _, _, choices := findBraces(flat); choices == nil {
		return split(words, flat)
	}
	if r.strict || len(flat) > maxBraceLen {
		return append(words, anyWords)
	}
	expanded := r.expandBraces(nil, flat)
	for _, one := range expanded {
		words = split(words, one)
	}
	if len(expanded) >= maxBraces {
		words = append(words, anyWords)
	}
	return words
}

func plainText(w *syntax.Word) string {
	if len(w.Parts) != 1 {
		return ""
	}
	switch part := w.Parts[0].(type) {
	case *syntax.Lit:
		if !strings.ContainsAny(part.Value, `\*?[{~`) {
			return part.Value
		}
	case *syntax.SglQuoted:
		if !part.Dollar {
			return part.Value
		}
	}
	return ""
}

// value expands a word where bash neither splits nor globs, as in an assignment.
func (r *reader) value(w *syntax.Word) word {
	if w == nil {
		return word{}
	}
	return r.unsplit(w.Parts, false)
}

func (r *reader) unsplit(parts []syntax.WordPart, quoted bool) word {
	outer := r.noSplit
	r.noSplit = true
	flat := r.flatten(nil, parts, quoted)
	r.noSplit = outer
	r.addWork(len(flat))
	words := split(nil, string(flat))
	return word{text: join(words).text, notFlag: len(words) == 1 && words[0].notFlag}
}

func (r *reader) flatten(flat []byte, parts []syntax.WordPart, quoted bool) []byte {
	for _, part := range parts {
		if len(flat) > maxWork/8 {
			r.fail(errLarge)
			break
		}
		switch part := part.(type) {
		case *syntax.Lit:
			flat = r.flattenLit(flat, part.Value, quoted)
		case *syntax.SglQuoted:
			text := part.Value
			if part.Dollar {
				text = r.decodeEscapes(text)
			}
			flat = escape(append(flat, markQuoted), text, marks+`\*?[{},`)
		case *syntax.DblQuoted:
			flat = r.flatten(append(flat, markQuoted), part.Parts, true)
		case *syntax.ParamExp:
			text, many := r.guess(part)
			flat = r.flattenResult(flat, text, many || !quoted)
		case *syntax.CmdSubst:
			flat = r.flattenResult(flat, r.guessOutput(part), !quoted)
		case *syntax.ArithmExp:
			flat = append(flat, markNumber)
		case *syntax.ProcSubst:
			flat = append(flat, "/dev/fd/"+hole...)
		default:
			flat = append(flat, markSplits)
		}
	}
	return flat
}

func (r *reader) flattenLit(flat []byte, text string, quoted bool) []byte {
	if !quoted && r.strict && len(flat) == 0 && len(text) > 1 && text[0] == '~' && text[1] != '/' {
		return append(flat, hole...) // ~+ and ~- read variables
	}
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("$`\"\\", text[i+1]) >= 0):
			i++
			flat = append(flat, '\\', text[i])
		case quoted || strings.IndexByte(marks+`\`, c) >= 0:
			flat = append(flat, '\\', c)
		default:
			flat = append(flat, c)
		}
	}
	return flat
}

// flattenResult appends what a variable or a substitution yields.
func (r *reader) flattenResult(flat []byte, text string, splits bool) []byte {
	switch {
	case text == someNumber:
		return append(flat, markNumber)
	case !splits || r.noSplit:
		return escape(flat, text, marks+`\*?[{},`)
	}
	for i := range len(text) {
		switch text[i] {
		case ' ', '\t', '\n':
			flat = append(flat, ' ')
		case hole[0]:
			flat = append(flat, markSplits)
		default:
			flat = escape(flat, text[i:i+1], marks+`\{},`)
		}
	}
	return flat
}

func escape(flat []byte, text, special string) []byte {
	for i := range len(text) {
		if strings.IndexByte(special, text[i]) >= 0 {
			flat = append(flat, '\\')
		}
		flat = append(flat, text[i])
	}
	return flat
}

// decodeEscapes reads the inside of $'...'.
func (r *reader) decodeEscapes(text string) string {
	if r.strict && strings.Contains(text, `\`) {
		return hole
	}
	decoded, _, err := expand.Format(&expand.Config{}, text, nil)
	if err != nil {
		return hole
	}
	decoded, _, _ = strings.Cut(decoded, "\x00")
	return decoded
}

// split appends the fields of a flattened word.
func split(words []word, flat string) []word {
	var (
		w                     word
		quoted, bracket, free bool
		text                  = make([]byte, 0, 64)
	)
	for i := 0; i <= len(flat); i++ {
		if i == len(flat) || flat[i] == ' ' {
			if len(text) > 0 || quoted {
				w.text, w.notFlag = string(text), w.notFlag && !free && len(text) == 1
				words = append(words, w)
			}
			w, text, quoted, bracket, free = word{}, text[:0], false, false, false
			continue
		}
		c := flat[i]
		switch c {
		case markQuoted:
			quoted = true
			continue
		case '\\':
			i++
			c = flat[i]
		case markSplits:
			c, w.splits, free = hole[0], true, true
		case markNumber:
			c, w.notFlag = hole[0], true
		case '*', '?':
			w.glob = true
		case '[':
			bracket = true
		}
		w.glob = w.glob || bracket && c == ']'
		text = append(text, c)
	}
	return words
}
