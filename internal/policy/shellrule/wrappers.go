package shellrule

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A wrapper is a command that runs its arguments as another.
type wrapper struct {
	options  string // see lookupOption
	inert    string // options with which it runs nothing
	operands int    // how many come before the command
	assigns  bool   // it takes NAME=VALUE before the command
	opaque   bool   // it can change which program a name means, or start a shell
}

func wrapperNamed(name string) (w wrapper, ok bool) {
	switch name {
	case "builtin", "nohup", "busybox", "toybox":
	case "command":
		w = wrapper{options: "-p -v -V", inert: "-v -V"}
	case "exec":
		w.options = "-c -l -a="
	case "env":
		w = wrapper{
			options: "-i,--ignore-environment -0,--null -v,--debug -u,--unset= " +
				"-C,--chdir= -S,--split-string= -a,--argv0=", assigns: true,
		}
	case "xargs":
		w.options = `-0,--null -r,--no-run-if-empty -t,--verbose -x,--exit -p,--interactive -o,--open-tty
			-a,--arg-file= -d,--delimiter= -E= -e,--eof? -I= -i,--replace? -L= -l,--max-lines?
			-n,--max-args= -P,--max-procs= -s,--max-chars= --process-slot-var=`
	case "timeout":
		w = wrapper{
			options: "-k,--kill-after= -s,--signal= -v,--verbose -f,--foreground -p,--preserve-status", operands: 1,
		}
	case "nice":
		w.options = "-n,--adjustment= -0 -1 -2 -3 -4 -5 -6 -7 -8 -9"
	case "ionice":
		w = wrapper{options: "-c,--class= -n,--classdata= -t,--ignore -p,--pid=", inert: "-p"}
	case "setsid":
		w.options = "-c,--ctty -f,--fork -w,--wait"
	case "stdbuf":
		w.options = "-i,--input= -o,--output= -e,--error="
	case "time":
		w.options = "-f,--format= -o,--output= -a,--append -p,--portability -v,--verbose -q,--quiet"
	case "taskset":
		w = wrapper{options: "-a,--all-tasks -c,--cpu-list -p,--pid", inert: "-p", operands: 1}
	case "chrt":
		w = wrapper{
			options: "-b,--batch -f,--fifo -i,--idle -o,--other -r,--rr -p,--pid",
			inert:   "-p", operands: 1, opaque: true,
		}
	case "flock":
		w = wrapper{operands: 1,
			options: `-s,--shared -x,--exclusive -e -u,--unlock -n,--nonblock,--nb -o,--close -F,--no-fork
			-w,--timeout,--wait= -E,--conflict-exit-code= --verbose`}
	case "watch":
		w.options = "-n,--interval= -d,--differences? -t,--no-title -b,--beep " +
			"-e,--errexit -g,--chgexit -c,--color -p,--precise -x,--exec -q,--equexit="
	case "sudo", "doas":
		w = wrapper{assigns: true, inert: "-l -v",
			options: `-u,--user= -g,--group= -C,--close-from= -D,--chdir= -h,--host= -p,--prompt=
			-R,--chroot= -r,--role= -t,--type= -T,--command-timeout= -U,--other-user= -E --preserve-env? -H,--set-home
			-n,--non-interactive -S,--stdin -b,--background -k,--reset-timestamp -l,--list -v,--validate
			-A,--askpass -e,--edit -s,--shell -i,--login`}
	case "chroot":
		w = wrapper{options: "--userspec= --groups=", operands: 1, opaque: true}
	case "unshare":
		w = wrapper{
			options: "-R,--root= -w,--wd= -S,--setuid= -G,--setgid= --map-user= --map-group= --propagation=",
			opaque:  true,
		}
	case "nsenter":
		w = wrapper{options: "-t,--target= -S,--setuid= -G,--setgid=", opaque: true}
	case "strace", "ltrace":
		w = wrapper{options: "-e= -o,--output= -p= -s= -u= -E= -P= -a=", opaque: true}
	case "setpriv", "prlimit", "fakeroot", "pkexec", "parallel":
		w = wrapper{options: "--reuid= --regid= --groups= --user= -j,--jobs=", opaque: true}
	default:
		return w, false
	}
	return w, true
}

// An option is one that a wrapper or a builtin was given, under its first name.
type option struct {
	name  string
	value word
}

// options reads as getopt does, up to the first operand.
func (r *reader) options(spec string, args []word) (found []option, rest []word) {
	for len(args) > 0 && len(args[0].text) > 1 && args[0].text[0] == '-' {
		arg := args[0]
		args = args[1:]
		if arg.text == "--" {
			break
		}
		r.addWork(wordCost * len(arg.text))
		for _, f := range readFlags(spec, arg.text) {
			o := option{f.name, word{text: f.value}}
			if f.takesNext && len(args) > 0 {
				o.value, args = args[0], args[1:]
			}
			if !f.known && !listed("--help --version", f.name) || !arg.known() || !o.value.single() {
				r.doubt("it has an option whose effect is not known")
			}
			found = append(found, o)
		}
	}
	return found, args
}

func (r *reader) unwrap(name string, w wrapper, args []word) {
	if w.opaque {
		r.doubt(name + " can change which program runs")
	}
	options, args := r.options(w.options, args)
	placeholder, joined := "", name == "watch"
	for _, o := range options {
		if listed(w.inert, o.name) {
			return
		}
		switch name + " " + o.name {
		case "env -S":
			r.doubt("env -S splits its argument by rules of its own")
			r.run(slices.Concat([]word{{text: name}}, r.splitString(o.value.text), args), false)
			return
		case "env -u":
			if !o.value.known() || affectsExecution(o.value.text) {
				r.doubt(doubtUnset)
			}
		case "xargs -I", "xargs -i":
			placeholder = o.value.text
			if placeholder == "" {
				placeholder = "{}"
			}
			if !o.value.known() {
				r.doubt("the text that xargs replaces is not known")
			}
		case "watch -x":
			joined = false
		case "exec -a", "env -a", "xargs --process-slot-var", "sudo -s", "sudo -i", "sudo -e", "sudo -R", "doas -s":
			r.doubt(name + " " + o.name + " can change which program runs")
		}
	}
	operands := len(args)
	args = r.skipOperands(name, w, args)
	startsShell := listed("sudo doas", name) &&
		slices.ContainsFunc(options, func(o option) bool { return listed("-s -i", o.name) })
	switch {
	case name == "sudo" && len(args) > 0 && len(args[0].text) > 1 && args[0].text[0] == '-' && len(args) < operands:
		r.run(slices.Concat([]word{{text: name}}, args), false) // its options may follow an assignment
	case len(args) == 0 && startsShell:
		r.scriptFromInput("sh")
	case name == "xargs":
		r.xargs(args, placeholder)
	case joined:
		r.shellScript("sh", join(args))
	case name == "flock" && len(args) > 1 && listed("-c --command", args[0].text):
		r.shellScript("sh", args[1])
	default:
		r.run(args, false)
	}
}

func (r *reader) skipOperands(name string, w wrapper, args []word) []word {
	if name == "env" && len(args) > 0 && args[0].text == "-" {
		args = args[1:]
	}
	for n := 0; len(args) > 0; n++ {
		variable, value, assigns := strings.Cut(args[0].text, "=")
		assigns = assigns && w.assigns
		if !assigns && n >= w.operands {
			break
		}
		if !args[0].single() || args[0].mayBeFlag() {
			r.doubt("an argument that is not known may change which command it runs")
		}
		if assigns {
			r.assign(variable, word{text: value})
		}
		args = args[1:]
	}
	return args
}

func (r *reader) xargs(args []word, placeholder string) {
	if len(args) == 0 {
		args = []word{{text: "echo"}}
	}
	if placeholder != "" {
		args = substitute(args, placeholder, false)
	}
	if placeholder == "" || r.strict { // a later -L cancels -I
		args = append(slices.Clip(args), anyWords)
	}
	r.run(args, false)
}

// splitString approximates the splitting of env -S by the shell's.
func (r *reader) splitString(text string) []word {
	text = strings.NewReplacer(`\_`, " ", hole, "${__unknown}").Replace(text)
	var words []word
	if r.addWork(4 * len(text)) {
		for w, err := range syntax.NewParser().WordsSeq(newDepthLimitedReader(text)) {
			if err == nil {
				r.within(text, func() { words = append(words, r.arguments([]*syntax.Word{w})...) })
			}
		}
	}
	return words
}
