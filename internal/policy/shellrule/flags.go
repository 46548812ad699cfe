package shellrule

import "strings"

// A flag is one option in an argument, under its first name.
type flag struct {
	name, value                string
	known, hasValue, takesNext bool
}

// lookupOption finds an option in a spec such as "-r,-R,--recursive -t,--target= -i,--replace?".
// An entry lists the names of one option; = means that it takes a value, and ? that
// one may be attached. A long name may be abbreviated while it stays unambiguous.
func lookupOption(spec, given string) (name string, takes byte, known bool) {
	abbreviations := 0
	for entry := range strings.FieldsSeq(spec) {
		if !strings.Contains(entry, given) {
			continue
		}
		names := strings.TrimRight(entry, "=?")
		first, _, _ := strings.Cut(names, ",")
		for candidate := range strings.SplitSeq(names, ",") {
			if candidate == given {
				return first, entry[len(entry)-1], true
			}
			if len(given) > 2 && given[1] == '-' && strings.HasPrefix(candidate, given) && name != first {
				name, takes = first, entry[len(entry)-1]
				abbreviations++
			}
		}
	}
	if abbreviations == 1 {
		return name, takes, true
	}
	return given, 0, false
}

// readFlags reads an argument that begins with a dash: a long option, or a cluster of short ones.
func readFlags(spec, arg string) (flags []flag) {
	if strings.HasPrefix(arg, "--") {
		given, value, attached := strings.Cut(arg, "=")
		name, takes, known := lookupOption(spec, given)
		return []flag{{name, value, known, attached, takes == '=' && !attached}}
	}
	var seen [256]bool
	for i := 1; i < len(arg); i++ {
		if seen[arg[i]] {
			continue
		}
		seen[arg[i]] = true
		name, takes, known := lookupOption(spec, "-"+arg[i:i+1])
		if value := arg[i+1:]; takes == '=' || takes == '?' {
			return append(flags, flag{name, value, true, value != "", takes == '=' && value == ""})
		}
		flags = append(flags, flag{name: name, known: known})
	}
	return flags
}

// A tool is what is known of a program's arguments.
type tool struct {
	options  string // see lookupOption
	harmless string // options that an allow list lets stand before a subcommand
	files    bool   // its operands are alike, and it has no subcommands
	words    bool   // a flag with one dash is a word, not a cluster
}

// toolNamed takes a program's name, or that with a subcommand.
func toolNamed(name string) tool {
	const recursive, force, verbose = "-r,-R,--recursive ", "-f,--force ", "-v,--verbose "
	switch name {
	case "rm":
		return tool{
			files:   true,
			options: recursive + force + verbose + "-d,--dir -i,--interactive --no-preserve-root --preserve-root",
		}
	case "cp", "mv", "ln":
		return tool{
			files: true,
			options: recursive + force + verbose +
				"-a,--archive -s,--symbolic,--symbolic-link -n,--no-clobber -i,--interactive",
		}
	case "chmod", "chown", "chgrp":
		return tool{files: true, options: verbose + "-R,--recursive -f,--silent,--quiet --reference="}
	case "ls":
		return tool{files: true, options: "-a,--all -R,--recursive -r,--reverse -I,--ignore="}
	case "grep":
		return tool{files: true, options: recursive + "-i,--ignore-case -e,--regexp= -f,--file="}
	case "sed":
		return tool{files: true, options: "-i,--in-place? -n,--quiet,--silent -e,--expression= -f,--file="}
	case "cat", "head", "tail", "tee", "touch", "mkdir", "rmdir",
		"shred", "truncate", "dd", "kill", "pkill", "killall", "wc":
		return tool{files: true}
	case "curl":
		return tool{options: `-X,--request= -d,--data= -H,--header= -o,--output= -T,--upload-file= -F,--form= -u,--user=
			-k,--insecure -L,--location -s,--silent -O,--remote-name`}
	case "git":
		return tool{harmless: "-C -P", options: `-C= -c= --git-dir= --work-tree= --namespace= --config-env= --exec-path?
			-P,--no-pager -p,--paginate --bare --no-optional-locks --literal-pathspecs`}
	case "git push":
		return tool{
			harmless: "-u -q -v",
			options: force + verbose +
				"--force-with-lease? -d,--delete -n,--dry-run -u,--set-upstream -q,--quiet -o,--push-option=",
		}
	case "git commit":
		return tool{options: "-m,--message= -F,--file= -a,--all -n,--no-verify --amend"}
	case "git clean":
		return tool{options: force + "-n,--dry-run -e,--exclude="}
	case "git reset":
		return tool{options: "--hard --soft --mixed --merge --keep"}
	case "git branch", "git checkout", "git tag":
		return tool{options: force + "-d,--delete"}
	case "npm", "pnpm", "npm install", "pnpm install":
		return tool{options: "-g,--global -D,--save-dev -C,--prefix= --registry="}
	case "pip install", "pip3 install":
		return tool{options: "-r,--requirement= -e,--editable= -U,--upgrade -i,--index-url="}
	case "kubectl":
		return tool{harmless: "-n", options: "-n,--namespace= --context= --kubeconfig="}
	case "find", "go", "java", "gcc", "g++", "cc", "clang", "terraform", "openssl", "ffmpeg":
		return tool{words: true}
	}
	return tool{}
}

// A token is a flag, a flag's value or an operand.
type token struct {
	word
	kind tokenKind
	// flag is the one that a value belongs to, or the unknown one that an operand may belong to.
	flag string
	// harmless marks a flag, or its value, that its tool lists as harmless.
	harmless bool
}

type tokenKind uint8

const (
	operandToken tokenKind = iota
	flagToken
	valueToken
)

func (t token) isOperand() bool { return t.kind == operandToken }

// tokenize puts a program's arguments in one form, however they were spelt.
func tokenize(name string, args []word) []token {
	t := toolNamed(name)
	tokens := make([]token, 0, len(args)+2)
	ended, subcommand, owner := false, false, ""
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg.text == "--" && !ended {
			ended, owner = true, ""
			continue
		}
		if ended || len(arg.text) < 2 || arg.text[0] != '-' || arg.splits || !arg.known() && !attachesValue(arg.text) {
			arg.notFlag = arg.notFlag || ended
			tokens = append(tokens, token{word: arg, flag: owner})
			if !subcommand && !t.files {
				if sub := toolNamed(name + " " + arg.text); sub.options != "" || name == "git" {
					t = sub
				}
			}
			subcommand, owner = true, ""
			continue
		}
		text := arg.text
		if t.words {
			text = "--" + strings.TrimLeft(text, "-")
		}
		for _, f := range readFlags(t.options, text) {
			harmless := listed(t.harmless, f.name)
			tokens = append(tokens, token{word: word{text: f.name}, kind: flagToken, harmless: harmless})
			owner = ""
			switch {
			case f.hasValue:
				tokens = append(tokens, token{word{text: f.value, glob: arg.glob}, valueToken, f.name, harmless})
			case f.takesNext && i+1 < len(args):
				i++
				tokens = append(tokens, token{args[i], valueToken, f.name, harmless})
			case !f.known:
				owner = f.name
			}
		}
	}
	return tokens
}

// attachesValue reports whether an argument is --name=value with a known name.
func attachesValue(arg string) bool {
	name, _, ok := strings.Cut(arg, "=")
	return ok && strings.HasPrefix(name, "--") && !strings.ContainsAny(name, "*?["+hole)
}
