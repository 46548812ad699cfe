package shellrule

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// run records a command, and those that it runs in turn.
// A direct one is looked up by the shell, so it may be a function.
func (r *reader) run(args []word, direct bool) {
	if len(args) == 0 || !r.addWork(len(args)+wordCost) {
		return
	}
	if r.nesting >= maxNesting {
		r.fail(errDeep)
		return
	}
	c := command{source: r.at, args: args}
	name := args[0].text
	switch {
	case !r.strict:
	case !args[0].known():
		r.doubt("the command's name is not known until it runs")
		return
	case isHarmless(name) || direct && r.functions[name]:
		c.role = exempt
	}
	if r.strict && r.nesting > 0 && !direct {
		c.source = strings.ReplaceAll(join(args[:min(len(args), 32)]).text, hole, "…")
	}
	r.commands = append(r.commands, c)

	r.nesting++
	base, rest := baseName(name), args[1:]
	switch base {
	case "bash", "rbash", "sh", "dash", "ash", "hush", "zsh", "ksh", "mksh", "fish", "csh", "tcsh":
		r.shell(base, rest)
	case "find":
		r.find(rest)
	case "su", "runuser", "script":
		r.commandOption(base, rest)
	default:
		if w, ok := wrapperNamed(base); ok {
			r.unwrap(base, w, rest)
		} else {
			r.builtin(name, rest)
		}
	}
	r.nesting--
}

// shellOptions reads the options of set or of a shell, and doubts those that change how bash reads a script.
func (r *reader) shellOptions(args []word, alsoSafe string) (letters string, rest []word) {
	const doubtOption = "this option may change how the shell reads commands"
	var seen []byte
	for len(args) > 0 {
		arg := args[0]
		if arg.text == "--" || arg.text == "-" {
			return string(seen), args[1:]
		}
		if strings.IndexAny(arg.text, "-+") != 0 {
			if !arg.known() {
				r.doubt("its arguments are not known until it runs")
			}
			break
		}
		args = args[1:]
		if strings.HasPrefix(arg.text, "--") {
			if !listed("--login --norc --noprofile --version --help", arg.text) {
				r.doubt(doubtOption)
			}
			if listed("--rcfile --init-file", arg.text) && len(args) > 0 {
				args = args[1:]
			}
			continue
		}
		seen = append(seen, arg.text[1:]...)
		if strings.Trim(arg.text[1:], "aefuvxCEo"+alsoSafe) != "" {
			r.doubt(doubtOption)
		}
		for range min(len(args), strings.Count(arg.text, "o")+strings.Count(arg.text, "O")) {
			if !listed("allexport errexit errtrace noclobber noglob nounset pipefail verbose xtrace", args[0].text) {
				r.doubt(doubtOption)
			}
			args = args[1:]
		}
	}
	return string(seen), args
}

func (r *reader) shell(name string, args []word) {
	if len(args) == 1 && listed("--version --help", args[0].text) {
		return
	}
	letters, rest := r.shellOptions(args, "clsn")
	switch {
	case strings.Contains(letters, "c"):
		if len(rest) > 2 {
			r.setPositional(rest[2:])
		}
		if len(rest) > 1 && !r.strict {
			r.assign("0", rest[1])
		}
		if len(rest) > 0 {
			r.shellScript(name, rest[0])
		}
	case len(rest) == 0 || strings.Contains(letters, "s"):
		// A command in the script could read part of it, and so change how the rest is divided.
		r.doubt("the shell reads its script from its input; pass it with -c")
		r.scriptFromInput(name)
	default:
		r.runFile(rest)
	}
}

func (r *reader) scriptFromInput(shell string) {
	script, outer := r.standardInput(), r.input
	r.runsInput = r.runsInput || strings.Contains(script, hole)
	r.input = input{}
	r.shellScript(shell, word{text: script})
	r.input = outer
}

func (r *reader) shellScript(shell string, script word) {
	switch shell {
	case "bash", "rbash":
		r.nested(script, syntax.LangBash, r.shellBody)
	case "sh", "dash", "ash", "hush":
		r.nested(script, syntax.LangBash, r.shellBody)
		if r.strict { // sh may be either, and ((id)) is a command in one of them
			r.nested(script, syntax.LangPOSIX, r.shellBody)
			if strings.Contains(script.text, "eval") || strings.Contains(script.text, "trap") {
				r.doubt("sh may read nested text differently than bash; use bash -c")
			}
		}
	default:
		r.doubt("the policy reads only the languages of bash and sh")
		r.nested(script, syntax.LangZsh, r.shellBody)
	}
}

// runFile follows a shell or source that was just recorded, and that runs the file args[0].
func (r *reader) runFile(args []word) {
	switch {
	case len(args) == 0:
	case listed("/dev/stdin /dev/fd/0 /proc/self/fd/0", args[0].text):
		r.doubt("the script comes from its input")
		r.scriptFromInput("bash")
	case !r.strict:
		r.commands = append(r.commands, command{source: r.at, args: args})
	case r.commands[len(r.commands)-1].args != nil:
		last := &r.commands[len(r.commands)-1]
		last.role, last.doubt = scriptFile, "what the file holds is not known, and no pattern names it"
	}
}

func (r *reader) find(args []word) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if !listed("-exec -execdir -ok -okdir", arg.text) {
			isValue := i > 0 && arg.single() &&
				listed("-name -iname -path -ipath -regex -newer -mtime -size -type", args[i-1].text)
			if !isValue && arg.mayBeFlag() {
				r.doubt("an argument that is not known may be -exec")
			}
			continue
		}
		start := i + 1
		for i = start; i < len(args) && args[i].text != ";" && (args[i].text != "+" || args[i-1].text != "{}"); i++ {
			if !args[i].known() {
				r.doubt("an argument that is not known may end -exec and begin another")
			}
		}
		if slices.ContainsFunc(args[start:i], func(w word) bool {
			return listed("-exec -execdir -ok -okdir", w.text)
		}) {
			r.doubt("it is unclear which -exec begins a command")
		}
		inner := substitute(args[start:i], "{}", !r.strict)
		if r.strict && i < len(args) && args[i].text == "+" {
			inner = append(inner, anyWords)
		}
		r.run(inner, false)
	}
}

// substitute makes a hole of each placeholder.
func substitute(args []word, placeholder string, isPath bool) []word {
	args = slices.Clone(args)
	for i, arg := range args {
		if placeholder != "" && strings.Contains(arg.text, placeholder) {
			args[i].text, args[i].notFlag = strings.ReplaceAll(arg.text, placeholder, hole), isPath
		}
	}
	return args
}

// commandOption reads the programs that take a script after -c, wherever that stands.
func (r *reader) commandOption(name string, args []word) {
	r.doubt(name + " starts a shell whose set-up is not known")
	found := len(r.commands)
	for i, arg := range args {
		option, value, attached := strings.Cut(arg.text, "=")
		short := strings.HasPrefix(arg.text, "-") && !strings.HasPrefix(arg.text, "--")
		long := listed("--command --session-command", option)
		switch {
		case long && attached:
			r.shellScript("sh", word{text: value})
		case (long || short && strings.HasSuffix(arg.text, "c")) && i+1 < len(args):
			r.shellScript("sh", args[i+1])
		case strings.HasPrefix(arg.text, "-c"):
			r.shellScript("sh", word{text: arg.text[2:]})
		case name == "runuser" && arg.text == "-u" && i+1 < len(args):
			r.run(skipDashes(args[i+2:]), false)
			return
		}
	}
	if len(r.commands) == found {
		r.scriptFromInput("sh")
	}
}
