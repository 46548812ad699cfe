package shellrule

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// isHarmless reports whether a builtin needs no place on an allow list: it starts
// nothing, and reader.builtin doubts those of its uses that could.
func isHarmless(name string) bool {
	return listed(
		": true false cd pwd exit return break continue shift wait test "+
			"[ read set unset export local declare typeset readonly", name)
}

func (r *reader) define(name string) {
	c := command{
		source: r.at, args: []word{{text: name}}, role: definition,
		doubt: "a function takes the name of an allowed command",
	}
	if isHarmless(name) {
		c.args = nil
	}
	r.variable(name).function = true
	r.commands = append(r.commands, c)
}

const doubtUnset = "unsetting this can change what runs"

// builtin reads the builtins that run text or set variables.
func (r *reader) builtin(name string, args []word) {
	switch name {
	case "eval":
		r.eval(join(skipDashes(args)))
	case "trap":
		args = skipDashes(args)
		if len(args) > 0 && !listed("- -p -l", args[0].text) {
			r.eval(args[0])
		}
	case "alias":
		r.doubt("an alias changes what later commands mean")
		for _, arg := range args {
			if _, value, ok := strings.Cut(arg.text, "="); ok {
				r.eval(word{text: value + " " + hole})
			}
		}
	case "source", ".":
		r.runFile(skipDashes(args))
	case "export", "declare", "typeset", "local", "readonly":
		for _, arg := range args {
			r.declare(arg)
		}
	case "read":
		r.read(args)
	case "mapfile", "readarray":
		r.mapfile(args)
	case "getopts":
		if len(args) > 1 {
			r.assign(args[1].text, anyWords)
		}
		if len(args) > 0 && (!args[0].known() || args[0].text == "--") {
			r.doubt(doubtSubscript)
		}
	case "printf", "wait":
		r.assignByOption(name, args)
	case "set":
		r.set(args)
	case "unset":
		for _, arg := range args {
			if arg.text != "-v" && (!syntax.ValidName(arg.text) || affectsExecution(arg.text)) {
				r.doubt(doubtUnset)
			}
			r.variable(arg.text).unsetAt = r.at
		}
	case "test", "[":
		for i, arg := range args {
			if !arg.single() {
				r.doubt("an unquoted word in a test may be taken for a subscript, which bash evaluates; quote it")
			} else if i > 0 && !args[i-1].notFlag && args[i-1].mayBe("-v") && strings.ContainsAny(arg.text, "["+hole) {
				r.doubt(doubtSubscript)
			}
		}
	case "let", "enable", "hash", "shopt", "compgen", "complete", "bind", "fc", "jobs":
		if len(args) > 0 && !listed("-l -p -r", join(args).text) {
			r.doubt(name + " can run text or change what later commands mean")
		}
	}
}

func skipDashes(args []word) []word {
	if len(args) > 0 && args[0].text == "--" {
		return args[1:]
	}
	return args
}

func (r *reader) declaration(n *syntax.DeclClause) {
	args := []word{{text: n.Variant.Value}}
	for _, a := range n.Args {
		switch {
		case a.Name == nil:
			start := len(args)
			args = r.fields(args, a.Value)
			for _, arg := range args[start:] {
				r.declare(arg)
			}
		case a.Naked:
			args = append(args, word{text: a.Name.Value})
			r.assign(a.Name.Value, word{text: hole, notFlag: r.strict}) // local hides the outer value
		default:
			value := r.value(a.Value)
			args = append(args, word{text: a.Name.Value + "=" + value.text})
			r.assignment(a)
			r.noteDeclared(a.Name.Value, value.text)
		}
	}
	c := command{source: r.at, args: args}
	if isHarmless(n.Variant.Value) {
		c.role = exempt
	}
	r.commands = append(r.commands, c)
}

// declare reads an argument of declare, export or the like that the parser did not see as an assignment.
func (r *reader) declare(arg word) {
	name, value, _ := strings.Cut(arg.text, "=")
	switch {
	case !arg.single():
		r.doubt("the variables that it sets are not known until then")
	case strings.IndexAny(arg.text, "-+") != 0:
		r.assign(name, word{text: value})
		r.noteDeclared(name, value)
	case strings.Trim(arg.text, "-+rxgp") != "":
		r.doubt("this option makes bash evaluate a variable's value")
	}
}

func (r *reader) noteDeclared(name, value string) {
	if strings.ContainsAny(value, "("+hole) {
		r.variable(name).declaredAt = r.at
	}
}

func (r *reader) read(args []word) {
	options, names := r.options("-r -s -a= -d= -n= -N= -p= -t= -u=", args)
	for _, o := range options {
		if o.name == "-a" {
			r.assign(o.value.text, anyWords)
			r.variable(o.value.text).array = true
		}
	}
	for _, name := range names {
		r.assign(name.text, anyWords)
	}
}

func (r *reader) mapfile(args []word) {
	_, names := r.options("-t -d= -n= -O= -s= -u=", args)
	for _, name := range names {
		r.assign(name.text, anyWords)
		r.variable(name.text).array = true
	}
}

// assignByOption reads printf -v NAME and wait -p NAME.
func (r *reader) assignByOption(builtin string, args []word) {
	spec := "-v="
	if builtin == "wait" {
		spec = "-n -f -p="
	}
	options, rest := r.options(spec, args)
	for _, o := range options {
		if o.name == "-v" || o.name == "-p" {
			r.assign(o.value.text, anyWords)
		}
	}
	if len(rest) == 0 || !r.strict {
		return
	}
	if rest[0].mayBeFlag() || builtin == "printf" && (!rest[0].known() || storesCount(rest[0].text)) {
		r.doubt("its first argument may make it set a variable")
	}
}

// storesCount reports whether a printf format has %n, which assigns to a variable.
func storesCount(format string) bool {
	return slices.ContainsFunc(strings.Split(format, "%")[1:], func(verb string) bool {
		return strings.HasPrefix(strings.TrimLeft(verb, "#'-+ .*0123456789hjlLtz"), "n")
	})
}

func (r *reader) set(args []word) {
	if _, rest := r.shellOptions(args, ""); len(rest) > 0 {
		r.setPositional(rest)
	}
}

func (r *reader) setPositional(args []word) {
	if r.strict {
		return
	}
	r.assign("@", join(args))
	for i, arg := range args[:min(len(args), 9)] {
		r.assign(strconv.Itoa(i+1), arg)
	}
}
