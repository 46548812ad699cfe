package shellrule

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// The bounds on reading one script, nested scripts included.
const (
	maxFrames   = 4000     // of the parser's stack
	maxDepth    = 1000     // of the syntax tree
	maxNesting  = 32       // of wrappers and scripts in strings
	maxReparses = 16       // for comments that end in a backslash
	maxKeys     = 32       // unquoted array keys that are not arithmetic
	maxWork     = 32 << 20 // in bytes handled
	wordCost    = 24       // what a word adds to the work, beyond its text
	maxBraces   = 256      // words from one brace expansion; the rest are unknown
	maxBraceLen = 4096     // of a word whose braces are expanded
	maxValues   = 16       // guesses at one variable; the rest are unknown
	maxValueLen = 4096     // of a guess
)

var (
	errDeep     = errors.New("the command is nested too deeply to be judged; put it in a file or split it up")
	errComments = errors.New("too many comments end in a backslash for the command to be judged; remove them")
	errLarge    = errors.New("the command expands to too much to be judged; put it in a file or split it up")
)

// returnMask stands in for a carriage return, which the parser takes for a space and bash for a letter.
const returnMask = "\x01"

var parsers = sync.Pool{New: func() any { return syntax.NewParser(syntax.KeepComments(true)) }}

// parse reads a script as bash would. The parser lets a backslash at the end of a
// comment continue the command, and bash does not, so each of those is blanked in turn.
func parse(script string, lang syntax.LangVariant) (*syntax.File, error) {
	keys := 0
	for range maxReparses {
		file, err := parseOnce(script, lang)
		for ; keys < maxKeys && maskKey(&script, err); keys++ {
			file, err = parseOnce(script, lang)
		}
		if err != nil || !strings.Contains(script, "\\\n") || !strings.Contains(script, "#") {
			return file, err
		}
		at, err := continuedComment(file, script)
		if at < 0 || err != nil {
			return file, err
		}
		script = script[:at] + " " + script[at+1:]
	}
	return nil, errComments
}

// maskKey reports whether err lies in a plain array key, as in ${sizes[a.txt]}, which the parser
// takes for arithmetic. It puts a variable there that may not be a number, so an allow list doubts it.
func maskKey(script *string, err error) bool {
	var position syntax.Pos
	if failure, ok := errors.AsType[syntax.ParseError](err); ok {
		position = failure.Pos
	} else if failure, ok := errors.AsType[syntax.LangError](err); ok {
		position = failure.Pos
	} else {
		return false
	}
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@$ "
	at := min(int(position.Offset()), len(*script))
	before, after := strings.TrimRight((*script)[:at], plain), strings.TrimLeft((*script)[at:], plain)
	if !strings.HasSuffix(before, "[") || strings.HasSuffix(before, "[[") || !strings.HasPrefix(after, "]") {
		return false
	}
	*script = before + strings.Repeat("K", len(*script)-len(before)-len(after)) + after
	return true
}

// continuedComment returns the offset of the first backslash that ends a comment within a command, or -1.
func continuedComment(file *syntax.File, script string) (at int, err error) {
	var starts []int
	depth := 0
	syntax.Walk(file, func(n syntax.Node) bool {
		if c, ok := n.(*syntax.Comment); ok {
			starts = append(starts, min(int(c.Hash.Offset()), len(script)))
		}
		switch {
		case n == nil:
			depth--
		case depth >= maxFrames:
			err = errDeep
			return false
		default:
			depth++
		}
		return true
	})
	slices.Sort(starts)
	lastEnd := 0
	for _, start := range starts {
		end := start + strings.IndexByte(script[start:], '\n') + 1
		before := strings.TrimRight(script[:start], " \t")
		alone := len(before) == lastEnd || strings.HasSuffix(before, "\n") && !strings.HasSuffix(before, "\\\n")
		if !alone && strings.HasSuffix(script[start:end], "\\\n") {
			return end - 2, err
		}
		lastEnd = end
	}
	return -1, err
}

func parseOnce(script string, lang syntax.LangVariant) (*syntax.File, error) {
	parser := parsers.Get().(*syntax.Parser)
	syntax.Variant(lang)(parser)
	file, err := parser.Parse(newDepthLimitedReader(script), "")
	if len(script) < 1<<14 { // a parser keeps its last tree alive
		parsers.Put(parser)
	}
	return file, err
}

// A depthLimitedReader hands a script to the parser, and fails once the parser has recursed too
// far. The parser has no such bound itself, and a stack overflow ends the process.
type depthLimitedReader struct {
	text       strings.Reader
	sinceCheck int
}

func newDepthLimitedReader(script string) *depthLimitedReader {
	f := new(depthLimitedReader)
	f.text.Reset(strings.ReplaceAll(script, "\r", returnMask))
	return f
}

func (f *depthLimitedReader) Read(p []byte) (int, error) {
	const checkEvery = 1024
	if f.sinceCheck >= checkEvery {
		f.sinceCheck = 0
		if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
			return 0, errDeep
		}
	}
	n, err := f.text.Read(p[:min(len(p), checkEvery)])
	f.sinceCheck += n
	return n, err
}
