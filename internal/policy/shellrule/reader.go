package shellrule

import (
	"errors"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A reader collects the commands of a script.
type reader struct {
	strict   bool
	env      map[string]string
	commands []command
	err      error

	source string // of the script being walked, which may be nested in another
	at     string // the source of the statement being walked
	input  input
	// runsInput is set once a shell reads a script that is not known in full.
	runsInput bool
	quoted    bool // within double quotes or a here-document

	variables        map[string]*variable
	functions        map[string]bool // those that are surely defined by now
	guessNo, guesses int
	noSplit          bool

	depth, nesting, work int
}

// An input is where a command's standard input comes from.
type input struct {
	redirected, pipedFrom *syntax.Stmt
	given                 string // to the whole script, by its caller
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) addWork(work int) bool {
	r.work += work + 1
	if r.work > maxWork {
		r.fail(errLarge)
	}
	return r.err == nil
}

func (r *reader) doubt(why string) {
	if r.strict {
		r.commands = append(r.commands, command{source: r.at, doubt: why})
	}
}

func (r *reader) text(n syntax.Node) string {
	end := min(int(n.End().Offset()), len(r.source))
	return r.source[min(int(n.Pos().Offset()), end):end]
}

const doubtAmbiguous = "bash may divide this text into commands differently than the policy does"

// shellBody walks the whole script of one shell.
func (r *reader) shellBody(file *syntax.File) {
	outer := r.functions
	r.functions = nil
	if r.strict && strings.Contains(r.source, returnMask) {
		r.doubt(doubtAmbiguous)
	}
	// An error makes bash drop the rest of a line, so a definition is sure only at the start of one.
	sure := true
	for _, s := range file.Stmts {
		f, defines := s.Cmd.(*syntax.FuncDecl)
		defines = defines && sure && !s.Background && f.Name != nil && syntax.ValidName(f.Name.Value)
		if defines && r.strict {
			if r.functions == nil {
				r.functions = map[string]bool{}
			}
			r.functions[f.Name.Value] = true
		}
		r.walk(s)
		sure = defines || !s.Semicolon.IsValid()
	}
	r.functions = outer
}

// nested walks a script that is held in a string. A syntax error in it fails the
// whole, unless the text is only a guess at what the shell will be given.
func (r *reader) nested(script word, lang syntax.LangVariant, body func(*syntax.File)) {
	if !script.known() && r.strict {
		r.doubt("the script that it runs is not known until then")
		return
	}
	source := strings.ReplaceAll(script.text, hole, "${__unknown}")
	if !r.addWork(4 * len(source)) {
		return
	}
	file, err := parse(source, lang)
	if err != nil &&
		(errors.Is(err, errDeep) || errors.Is(err, errComments) || script.known() && lang != syntax.LangZsh) {
		r.fail(fmt.Errorf("in the script that %q runs: %w", shorten(r.at), err))
	}
	if err != nil {
		// A broken tree cannot be walked, but bash runs the statements before the error.
		file = &syntax.File{}
		for s, err := range syntax.NewParser().StmtsSeq(newDepthLimitedReader(source)) {
			if err == nil {
				file.Stmts = append(file.Stmts, s)
			}
		}
	}
	r.within(source, func() { body(file) })
}

func (r *reader) within(source string, walk func()) {
	outer, quoted := r.source, r.quoted
	r.source, r.quoted = source, false
	walk()
	r.source, r.quoted = outer, quoted
}

// eval walks a script that runs in the current shell.
func (r *reader) eval(script word) {
	r.nested(script, syntax.LangBash, func(file *syntax.File) {
		if strings.Contains(r.source, returnMask) {
			r.doubt(doubtAmbiguous)
		}
		r.walk(file)
	})
}

// hiddenCode walks text that the parser takes literally, but in which bash runs substitutions.
func (r *reader) hiddenCode(text string) {
	if !strings.ContainsAny(text, "$`(") || !r.addWork(4*len(text)) {
		return
	}
	r.doubt(doubtAmbiguous)
	if w, err := syntax.NewParser().Document(newDepthLimitedReader(text)); err == nil && w != nil {
		r.within(text, func() { r.walk(w) })
	}
}

func (r *reader) walk(n syntax.Node) { syntax.Walk(n, r.visit) }

func (r *reader) visit(n syntax.Node) bool {
	if n == nil {
		r.depth--
		return true
	}
	if _, ok := n.(*syntax.Lit); ok || !r.addWork(0) {
		return false
	}
	r.depth++
	if r.depth > maxDepth {
		r.fail(errDeep)
	}
	descend := r.err == nil && r.enter(n)
	if !descend {
		r.depth--
	}
	return descend
}

// enter reads a node, and reports whether its children remain to be walked.
func (r *reader) enter(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.Stmt:
		r.statement(n)
		return false
	case *syntax.BinaryCmd:
		r.list(n)
		return false
	case *syntax.DblQuoted:
		r.walkQuoted(n.Parts)
		return false
	case *syntax.SglQuoted:
		if r.quoted { // as in "${x:-'$(id)'}"
			r.hiddenCode(n.Value)
		}
	case *syntax.ExtGlob:
		r.hiddenCode(n.Pattern.Value)
	case *syntax.CmdSubst:
		if r.strict && n.Backquotes && (strings.Contains(r.text(n), `\`) || strings.Count(r.text(n), "`") != 2) ||
			n.TempFile || n.ReplyVar {
			r.doubt(doubtAmbiguous)
		}
	case *syntax.Assign:
		r.arithmetic(n.Index)
	case *syntax.DeclClause:
		r.declaration(n)
	case *syntax.FuncDecl:
		if r.strict && n.Name != nil {
			r.define(n.Name.Value)
		}
	case *syntax.WordIter:
		r.loop(n)
	case *syntax.CoprocClause:
		r.doubt("a coprocess sets variables that the policy does not follow")
	case *syntax.ParamExp:
		r.parameter(n)
	default:
		r.arithmeticIn(n)
	}
	return true
}

func (r *reader) walkQuoted(parts []syntax.WordPart) {
	outer := r.quoted
	r.quoted = true
	for _, part := range parts {
		r.walk(part)
	}
	r.quoted = outer
}

// list walks a chain of &&, || and | with no recursion, as it may be very long.
func (r *reader) list(last *syntax.BinaryCmd) {
	chain := append(make([]*syntax.BinaryCmd, 0, 8), last)
	for {
		left := chain[len(chain)-1].X
		link, ok := left.Cmd.(*syntax.BinaryCmd)
		if !ok || len(left.Redirs) > 0 {
			break
		}
		chain = append(chain, link)
	}
	outer, previous := r.input, chain[len(chain)-1].X
	r.walk(previous)
	for i := len(chain) - 1; i >= 0; i-- {
		if op := chain[i].Op; op == syntax.Pipe || op == syntax.PipeAll {
			r.input = input{pipedFrom: previous}
		}
		previous = chain[i].Y
		r.walk(previous)
		r.input = outer
	}
}

func (r *reader) statement(s *syntax.Stmt) {
	at, in, quoted := r.at, r.input, r.quoted
	r.quoted = false
	switch s.Cmd.(type) {
	case *syntax.BinaryCmd:
	case nil:
		r.at = r.text(s)
	default:
		r.at = r.text(s.Cmd)
	}
	r.input.redirected = s
	if call, ok := s.Cmd.(*syntax.CallExpr); ok {
		for _, a := range call.Assigns {
			r.assignment(a)
		}
		r.eachGuess(func() { r.run(r.arguments(call.Args), true) })
	}
	if s.Cmd != nil {
		r.walk(s.Cmd)
	}
	for _, redirect := range s.Redirs {
		r.redirection(redirect)
	}
	r.at, r.input, r.quoted = at, in, quoted
}

func (r *reader) arguments(words []*syntax.Word) []word {
	noSplit := r.noSplit
	r.noSplit = false
	args := make([]word, 0, len(words))
	for _, w := range words {
		before := len(args)
		args = r.fields(args, w)
		if !r.addWork(wordCost * (len(args) - before)) {
			break
		}
	}
	r.noSplit = noSplit
	return args
}
