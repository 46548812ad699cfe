package shellrule

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// someNumber is the guess at a parameter that always holds a number.
const someNumber = hole + "#"

// A variable is what a script does with a name, anywhere in it. Order is ignored,
// since loops, traps and functions make it unknowable.
type variable struct {
	values []string // the lenient reading's guesses

	text, array bool   // it may hold something other than a number; it may be an array
	function    bool   // a function has the same name
	unsetAt     string // where it is unset
	evaluatedAt string // where arithmetic reads it
	declaredAt  string // where declare gives it what may be a list in parentheses
}

func (r *reader) variable(name string) *variable {
	v := r.variables[name]
	if v == nil {
		if r.variables == nil {
			r.variables = map[string]*variable{}
		}
		v = new(variable)
		r.variables[name] = v
	}
	return v
}

// affectsExecution reports whether a variable changes what a command's name means, or has the shell or the
// loader run code.
func affectsExecution(name string) bool {
	for _, prefix := range [...]string{"BASH", "LD_", "DYLD_", "GIT_CONFIG", "GIT_SSH"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return listed(`PATH ENV HOME SHELL SHELLOPTS PS0 PS1 PS2 PS4 PROMPT_COMMAND EXECIGNORE POSIXLY_CORRECT
		MAILPATH GCONV_PATH TEXTDOMAIN TEXTDOMAINDIR PAGER EDITOR VISUAL LESSOPEN LESSCLOSE
		GIT_PAGER GIT_EDITOR GIT_EXTERNAL_DIFF GIT_EXEC_PATH GIT_ASKPASS GIT_PROXY_COMMAND SSH_ASKPASS`, name)
}

// evaluatesValue reports whether bash may evaluate what is assigned to one of its own variables.
func evaluatesValue(name string) bool {
	return listed(
		"RANDOM SRANDOM SECONDS LINENO OPTIND HISTCMD MAILCHECK DIRSTACK PIPESTATUS GROUPS FUNCNAME MAPFILE COPROC",
		name)
}

func (r *reader) checkEnv() {
	for _, name := range slices.Sorted(maps.Keys(r.env)) {
		r.at = name + "=…" // the value may be a secret
		if affectsExecution(name) || syntax.ValidName(name) || strings.Contains(name, "=") {
			r.assign(name, word{text: r.env[name]})
		}
	}
	r.at = r.source
}

// assign records that a variable may get a value.
func (r *reader) assign(name string, value word) {
	v := r.variable(name)
	if r.strict {
		number := isNumber(value.text) || value.text == hole && value.notFlag
		v.text = v.text || !number
		switch {
		case affectsExecution(name) || !number && evaluatesValue(name):
			r.doubt("setting " + shorten(name) + " can change what runs")
		case !syntax.ValidName(name):
			r.doubt("it sets a variable whose name is not plain, and bash may evaluate that name")
		}
		return
	}
	if given, ok := r.env[name]; ok && v.values == nil && len(given) <= maxValueLen {
		v.values = append(v.values, given)
	}
	text := value.text
	switch {
	case len(text) > maxValueLen:
		text = text[:maxValueLen] + hole
	case text == hole && value.notFlag:
		text = someNumber
	}
	switch {
	case slices.Contains(v.values, text):
	case len(v.values) < maxValues:
		v.values = append(v.values, text)
	default:
		v.values[maxValues-2], v.values[maxValues-1] = hole, text
	}
}

func (r *reader) assignment(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	name := a.Name.Value
	r.eachGuess(func() {
		value := r.value(a.Value)
		if a.Array != nil {
			var items []word
			for _, item := range a.Array.Elems {
				if item.Value != nil {
					items = r.fields(items, item.Value)
				}
			}
			value.text = join(items).text
		}
		if a.Append && !r.strict {
			if a.Array != nil {
				value.text = " " + value.text
			}
			value.text = r.lookup(name) + value.text
		}
		r.assign(name, value)
	})
	if a.Array != nil || a.Index != nil {
		r.variable(name).array = true
	}
}

// eachGuess calls read once for each guess at the variables that it looks up.
func (r *reader) eachGuess(read func()) {
	outerGuess, outerGuesses := r.guessNo, r.guesses
	r.guesses = 0
	r.guessNo = 0
	read()
	for n, most := 1, r.guesses; n < most && r.err == nil; n++ {
		r.guessNo = n
		read()
	}
	r.guessNo, r.guesses = outerGuess, outerGuesses
}

func (r *reader) lookup(name string) string {
	if v := r.variables[name]; v != nil && len(v.values) > 0 {
		r.guesses = max(r.guesses, len(v.values))
		return v.values[r.guessNo%len(v.values)]
	}
	if value, ok := r.env[name]; ok {
		return value
	}
	switch name {
	case "HOME":
		return "~"
	case "IFS":
		return " "
	case "SHELL", "BASH":
		return "bash"
	}
	return hole
}

// guess returns a parameter's text, and whether it yields several words even in quotes.
func (r *reader) guess(p *syntax.ParamExp) (text string, many bool) {
	if p.Param == nil {
		return hole, true
	}
	name := p.Param.Value
	if p.Length || p.Exp == nil && p.Repl == nil && !p.Excl && listed("? # $ !", name) {
		return someNumber, false
	}
	many = name == "@" || p.Excl || indexText(p.Index) == "@"
	if r.strict {
		return hole, many || p.Exp != nil && p.Exp.Word != nil && strings.Contains(r.text(p.Exp.Word), "@")
	}
	if p.Excl || p.Slice != nil || p.Repl != nil || p.Index != nil && !listed("@ *", indexText(p.Index)) {
		return hole, many
	}
	text = r.lookup(name)
	if p.Exp == nil {
		return text, many
	}
	switch p.Exp.Op {
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return text, many
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if text != hole && text != "" {
			return text, many
		}
		fallthrough
	case syntax.AlternateUnset, syntax.AlternateUnsetOrNull:
		r.guesses = max(r.guesses, 2)
		if r.guessNo%2 == 0 {
			return r.value(p.Exp.Word).text, many
		}
	}
	return hole, many
}

// guessOutput knows the output of $(echo x), and the name in that of $(which x).
func (r *reader) guessOutput(s *syntax.CmdSubst) string {
	if r.strict || len(s.Stmts) != 1 {
		return hole
	}
	return strings.TrimRight(r.output(s.Stmts[0]), "\n")
}

func (r *reader) output(s *syntax.Stmt) string {
	call, ok := s.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return hole
	}
	name := plainText(call.Args[0])
	if name == "cat" && len(call.Args) == 1 {
		return r.redirectedInput(s, hole)
	}
	if !listed("echo printf which command", name) {
		return hole
	}
	args := r.arguments(call.Args[1:])
	switch {
	case len(args) == 0:
		return hole
	case name == "command" && args[0].text != "-v":
		return hole
	case name == "which" || name == "command":
		return "/usr/bin/" + baseName(args[len(args)-1].text)
	case listed(`-n -e %s %s\n`, args[0].text):
		args = args[1:]
	}
	return strings.ReplaceAll(join(args).text, `\n`, "\n")
}

func indexText(index syntax.ArithmExpr) string {
	if w, ok := index.(*syntax.Word); ok {
		return w.Lit()
	}
	return ""
}

// checkUses raises the doubts that depend on all that the script does with a variable. In a session it
// cannot know what other scripts do, so any variable may hold text, and none may become an array.
func (r *reader) checkUses(inSession bool) {
	for _, name := range slices.Sorted(maps.Keys(r.variables)) {
		v := r.variables[name]
		switch {
		case v.text && v.evaluatedAt != "":
			r.at = v.evaluatedAt
			r.doubt(doubtArithmetic)
		case inSession && v.evaluatedAt != "":
			r.at = v.evaluatedAt
			r.doubt("in a session any variable may hold text, which arithmetic evaluates; use numbers, or no session")
		case inSession && v.array:
			r.at = r.source
			r.doubt("in a session a later command could evaluate text through an array; use no array, or no session")
		case v.function && v.unsetAt != "":
			r.at = v.unsetAt
			r.doubt(doubtUnset)
		case v.array && v.declaredAt != "":
			r.at = v.declaredAt
			r.doubt("bash evaluates text that is declared as an array's value")
		}
	}
}

func (r *reader) loop(n *syntax.WordIter) {
	name := n.Name.Value
	if !n.InPos.IsValid() {
		r.assign(name, anyWords)
	}
	if r.strict && len(n.Items) == 1 {
		inner, opens := strings.CutPrefix(n.Items[0].Lit(), "{")
		inner, closes := strings.CutSuffix(inner, "}")
		if from, to, _ := strings.Cut(inner, ".."); opens && closes && isNumber(from) && isNumber(to) {
			r.assign(name, word{text: from})
			return
		}
	}
	for _, item := range r.arguments(n.Items) {
		r.assign(name, item)
	}
}
