//go:build linux

package sudo

import (
	"fmt"
	"strings"
)

const usage = "usage: sudo [-EHbn] [-u USER] [-g GROUP] [-D DIR] [-i | -s] [VAR=VALUE]... [COMMAND [ARG]...]"

// letters gives the letter of each long option. Those about passwords are taken and change nothing.
var letters = map[string]string{
	"user": "u", "group": "g", "chdir": "D", "preserve-env": "E", "set-home": "H", "login": "i", "shell": "s",
	"background": "b", "list": "l", "version": "V", "help": "h",
	"askpass": "A", "non-interactive": "n", "prompt": "p", "stdin": "S",
	"validate": "v", "reset-timestamp": "k", "remove-timestamp": "K",
}

const (
	withValue    = "ugDp"
	withoutValue = "EHisblVhAnSvkK"
)

// options are a parsed command line.
type options struct {
	// given holds each option's value under its letter.
	given map[byte]string
	// preserved names the variables of --preserve-env=LIST.
	preserved            []string
	assignments, command []string
}

// has reports whether any of the letters was given.
func (o options) has(letters string) bool {
	return strings.ContainsFunc(letters, func(letter rune) bool {
		_, ok := o.given[byte(letter)]
		return ok
	})
}

// parse reads options as getopt does, up to the command. Assignments may stand among them.
func parse(args []string) (options, error) {
	o := options{given: map[byte]string{}}
	for len(args) > 0 {
		arg, flag := args[0], args[0]
		if !strings.HasPrefix(arg, "-") || arg == "-" {
			if strings.Index(arg, "=") <= 0 || arg[0] == '/' {
				break
			}
			o.assignments, args = append(o.assignments, arg), args[1:]
			continue
		}
		args = args[1:]
		if arg == "--" {
			break
		}
		if long, ok := strings.CutPrefix(arg, "--"); ok {
			name, value, hasValue := strings.Cut(long, "=")
			letter := letters[name]
			switch {
			case letter == "E" && hasValue:
				o.preserved = append(o.preserved, strings.Split(value, ",")...)
				continue
			case letter == "" || hasValue && !strings.Contains(withValue, letter):
				return o, fmt.Errorf("%s is not supported\n%s", arg, usage)
			case hasValue:
				o.given[letter[0]] = value
				continue
			}
			flag = "-" + letter
		}
		for rest := flag[1:]; rest != ""; {
			letter, value := rest[0], ""
			rest = rest[1:]
			switch {
			case strings.IndexByte(withoutValue, letter) >= 0:
			case strings.IndexByte(withValue, letter) < 0:
				return o, fmt.Errorf("-%c is not supported\n%s", letter, usage)
			case rest != "":
				value, rest = rest, ""
			case len(args) > 0:
				value, args = args[0], args[1:]
			default:
				return o, fmt.Errorf("%s needs a value\n%s", arg, usage)
			}
			o.given[letter] = value
		}
	}
	o.command = args
	return o, nil
}
